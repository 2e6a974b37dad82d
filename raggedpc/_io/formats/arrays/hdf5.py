"""HDF5, as ModelNet40, ScanObjectNN and ShapeNetPart are shipped."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from raggedpc._basics.errors import require
from raggedpc._io.formats.arrays import named
from raggedpc._io.scan import Array, Scan, Source, Summary
from raggedpc._io.storage import size_of


def summarize(source: Source) -> Summary:
    with _arrays(source, counts_chunks=True) as arrays:
        return named.summarize(arrays)


def read_clouds(source: Source, clouds: Sequence[int] | None) -> Iterator[Scan]:
    # Whoever asks for some clouds has had the summary, and counting grows with the file.
    with _arrays(source, counts_chunks=clouds is None) as arrays:
        yield from named.read_clouds(arrays, source, clouds)


class _Dataset:
    def __init__(self, dataset: Any, is_text: bool) -> None:
        self._dataset, self._is_text = dataset, is_text
        self.shape: tuple[int, ...] = dataset.shape
        self.dtype: np.dtype[Any] = np.dtypes.StringDType() if is_text else dataset.dtype
        self.packed_rows = dataset.chunks[0] if dataset.compression else None

    def read(self, rows: slice | None) -> Array:
        key = () if rows is None else rows
        if self._is_text:
            return np.asarray(self._dataset.asstr("utf-8", "replace")[key], object).astype(str)
        return np.asarray(self._dataset[key])


@contextmanager
def _arrays(source: Source, *, counts_chunks: bool) -> Iterator[dict[str, _Dataset]]:
    h5py = require("h5py", "io")
    arrays: dict[str, _Dataset] = {}

    def add(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            _require_inside(name, item, size_of(stream) if counts_chunks else None)
            arrays[name] = _Dataset(item, h5py.check_string_dtype(item.dtype) is not None)

    try:
        with source.path.open("rb") as stream, h5py.File(stream, "r") as file:
            file.visititems(add)  # It follows no link to another file.
            yield arrays
    except (OSError, KeyError, RuntimeError, TypeError, OverflowError) as error:
        if getattr(error, "filename", None):
            raise
        raise ValueError(f"the file is truncated, damaged or not HDF5 ({error})") from error


def _require_inside(name: str, dataset: Any, file_size: int | None) -> None:
    """HDF5 would read other files, and make up the values that were never written."""
    if dataset.is_virtual or dataset.external:
        raise ValueError(f"the values of {name!r} are in other files; copy them into this one")
    if file_size is None:
        return
    if dataset.chunks:
        axes = zip(dataset.shape, dataset.chunks, strict=True)
        is_whole = dataset.id.get_num_chunks() >= math.prod(-(-n // step) for n, step in axes)
    else:
        is_whole = math.prod(dataset.shape) <= dataset.id.get_storage_size() <= file_size
    if not is_whole:
        raise ValueError(
            f"{name!r} claims the shape {dataset.shape}, but the file does not hold all its values"
        )
