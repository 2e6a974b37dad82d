"""NumPy's .npy: an `(N, columns)` array, or a structured one. Nothing is unpickled."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from raggedpc._io import fields, records
from raggedpc._io.scan import Scan, Source, Summary, runs
from raggedpc._io.storage import Location, local_copy


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    with local_copy(source.path) as path:
        array = _map(path)
        layout = fields.picked_layout(_names(array, source), source)
        for run in runs(len(array), max_points):
            # Mapping again for each run lets go of the pages that were read before.
            rows = np.asarray(_map(path) if run.start else array)[run]
            yield fields.assemble(layout, records.record_columns(rows) or list(rows.T))


def summarize(source: Source) -> Summary:
    with local_copy(source.path) as path:
        return Summary((len(_map(path)),))


def write(stream: BinaryIO, path: Location, scan: Scan) -> None:
    for name in scan.attributes:
        if name in ("x", "y", "z", fields.SKIPPED, ""):
            raise fields.cannot_hold(name, "that name has another meaning")
    fields.warn_of_lost_metadata(scan, path)
    array = scan.points
    if scan.attributes:
        columns = {**dict(zip("xyz", scan.points.T, strict=True)), **scan.attributes}
        array = np.empty(len(scan), records.packed_dtype(columns))
        for name, column in columns.items():
            array[name] = column
    np.save(stream, array, allow_pickle=False)


def _map(path: Path) -> np.memmap[Any, Any]:
    """The array, mapped: that checks the header against the file's size and allocates nothing."""
    try:
        with np.errstate(over="ignore"):
            array: np.memmap[Any, Any] = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise ValueError(
            f"the file is truncated, its header is wrong, or it is no .npy of numbers ({error})"
        ) from error
    if array.ndim != (1 if array.dtype.names else 2):
        raise ValueError(
            f"the array must be (N, columns) of real numbers, or structured with x, y and z, got "
            f"{array.dtype} of shape {array.shape}"
        )
    return array


def _names(array: np.memmap[Any, Any], source: Source) -> tuple[str, ...]:
    if array.dtype.names:
        return tuple(array.dtype.names)
    return fields.unnamed_columns(array.shape[1], source)
