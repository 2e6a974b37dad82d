"""Writing a batch to a file, whole or in chunks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from raggedpc._basics.strings import fixed_widths
from raggedpc._basics.validation import as_flag
from raggedpc._cloud.cloud import RaggedPointCloud
from raggedpc._io.file_per_cloud import folder_suffix, write_folder
from raggedpc._io.formats import STREAM_SUFFIXES, WRITE_SUFFIXES, format_of, stores_batches
from raggedpc._io.scan import Array, Batch, Scan, naming
from raggedpc._io.storage import Location, PathLike, StorageOptions, as_location, atomic_write


def write(
    path: PathLike,
    pc: RaggedPointCloud,
    *,
    format: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Write a batch to one file, or to a folder with a file per cloud. No file appears in part.

    The extension picks the format. .parquet holds any batch with all its attributes and metadata.
    .las, .laz, .ply, .pcd, .bin, .npy, .csv, .tsv, .txt, .asc, .xyz and .pts hold one cloud.
    Metadata that the format has no place for, such as a CRS in PLY, gives a warning.

    Parameters
    ----------
    path : str or Path
        In a folder that exists, or a URL.
    pc : RaggedPointCloud
        On any device.
    format : str, optional
        An extension, such as "laz". `path` is then a folder, which is made if need be. Each file
        is named after its cloud's `source` if all of those differ, and else they are numbered.
    overwrite : bool
        Whether to replace a file that exists.
    storage_options : dict, optional
        For a URL: the arguments of its fsspec file system, such as `{"anon": True}`.

    Raises
    ------
    FileExistsError
        If `path` exists and `overwrite` is False.
    ValueError
        If the format cannot hold the clouds or one of their attributes. Nothing is written.

    Examples
    --------
    >>> import pathlib, tempfile, raggedpc
    >>> pc = raggedpc.RaggedPointCloud.from_list([[[0, 0, 0], [1, 0, 0]], []])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     raggedpc.write(pathlib.Path(folder, "batch.parquet"), pc)
    ...     raggedpc.read(folder).counts.tolist()
    [2, 0]
    """
    target, overwrite = as_location(path, storage_options), as_flag(overwrite, "overwrite")
    pc = _on_host(pc, "pc")
    with naming(target):
        suffix = folder_suffix(path, target, format)
        if suffix is None:
            _format_for(target, pc)
    if suffix is None:
        with atomic_write(target, overwrite=overwrite) as stream:
            write_to(stream, target, pc)
    else:
        write_folder(target, suffix, pc, write_to, overwrite=overwrite)


def write_to(stream: BinaryIO, target: Location, pc: RaggedPointCloud) -> None:
    """Write the bytes of `target`, which gives the format and the name in messages."""
    pc = pc.to("cpu")
    with naming(target):
        module = _format_for(target, pc)
        attributes = fixed_widths(pc.attributes)
        if stores_batches(target):
            rows = Scan(pc.points, attributes)
            module.write_batch(stream, Batch(rows, pc.row_splits, pc.metadata))
        else:
            module.write(stream, target, Scan(pc.points, attributes, pc.metadata[0]))


def _format_for(target: Location, pc: RaggedPointCloud) -> Any:
    module = format_of(target, WRITE_SUFFIXES)
    if len(pc) != 1 and not stores_batches(target):
        raise ValueError(
            f"this format holds one cloud, but the batch has {len(pc)}; write .parquet, or a "
            f"file per cloud with write(folder, pc, format={target.suffix[1:].lower()!r})"
        )
    return module


@contextmanager
def chunks_to(
    stream: BinaryIO, target: Location, bounds: ArrayLike | None
) -> Iterator[Callable[[RaggedPointCloud], None]]:
    """A function that appends a chunk, a batch of one cloud, to the one cloud of `target`.

    Its bytes, Parquet, LAS or LAZ, go to `stream`. The first chunk gives the metadata, and all must
    have its attributes and dtypes. No chunk at all gives an empty cloud. `bounds`, a `(2, 3)` box
    around all points, lets LAS choose a fine scale where the metadata has none; without it that is
    0.001.
    """
    box = None if bounds is None else np.asarray(bounds, np.float64).reshape(2, 3)
    chunks = _ChunkWriter(format_of(target, STREAM_SUFFIXES).Writer, stream, target, box)
    try:
        yield chunks.append
        chunks.close()
    except BaseException:
        chunks.abandon()
        raise


class _ChunkWriter:
    """Opens a format's writer at the first chunk with points, whose values choose LAS fields."""

    def __init__(self, make: Any, stream: BinaryIO, path: Location, bounds: Array | None) -> None:
        self._open = lambda template: make(stream, path, template, bounds)
        self._path = path
        self._first: Scan | None = None
        self._writer: Any = None

    def append(self, chunk: RaggedPointCloud) -> None:
        chunk = _on_host(chunk, "a chunk")
        with naming(self._path):
            if len(chunk) != 1:
                raise ValueError(f"a chunk must have one cloud, got {len(chunk)}")
            scan = Scan(chunk.points, chunk.attributes, chunk.metadata[0])
            if self._first is None:
                self._first = scan.take(np.arange(0))
            if _types(scan) != _types(self._first):
                raise ValueError(
                    f"a chunk must be like the first, {_types(self._first)}, got {_types(scan)}"
                )
            if len(scan):
                if self._writer is None:
                    metadata = self._first.metadata or scan.metadata
                    self._writer = self._open(Scan(scan.points, scan.attributes, metadata))
                self._writer.append(scan)

    def close(self) -> None:
        with naming(self._path):
            if self._writer is None:
                empty = Scan(np.empty((0, 3)), {}) if self._first is None else self._first
                self._writer = self._open(empty)
                self._writer.append(empty)
            self._writer.close()

    def abandon(self) -> None:
        if self._writer is not None:
            self._writer.abandon()


def _types(scan: Scan) -> dict[str, str]:
    arrays = {"points": scan.points, **scan.attributes}
    return {
        name: f"{values.dtype}{list(values.shape[1:]) or ''}" for name, values in arrays.items()
    }


def _on_host(pc: RaggedPointCloud, name: str) -> RaggedPointCloud:
    if not isinstance(pc, RaggedPointCloud):
        raise TypeError(
            f"{name} must be a RaggedPointCloud, got {type(pc).__name__}; wrap an array with "
            "raggedpc.RaggedPointCloud(points)"
        )
    pc = pc.to("cpu")
    # Arrays that were edited out of step would give a file with other points than the batch's.
    pc._ragged._checked_splits()
    pc._checked_attributes()
    return pc
