"""NumPy's .npy: `(N, columns)`, a structured array, or clouds of one size, `(B, N, columns)`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from raggedpc._io import fields, records
from raggedpc._io.formats.arrays import named
from raggedpc._io.formats.arrays.stored_npy import StoredNpy, npy_errors
from raggedpc._io.scan import Scan, Source, Summary, runs
from raggedpc._io.storage import Location, local_copy, size_of


def read(source: Source, max_points: int | None) -> Iterator[Scan]:
    return read_clouds(source, None, max_points)


def read_clouds(
    source: Source, clouds: Sequence[int] | None, max_points: int | None = None
) -> Iterator[Scan]:
    with _stored(source) as array:
        if array.dtype.hasobject or len(array.shape) != (1 if array.dtype.names else 2):
            yield from named.read_clouds({"points": array}, source, clouds)
            return
    names = array.dtype.names or fields.unnamed_columns(array.shape[1], source)
    with local_copy(source.path) as path:
        for run in runs(array.shape[0], max_points):
            # Mapping again for each run lets go of the pages that were read before.
            rows = _map(path)[run]
            layout = fields.picked_layout(rows.dtype.names or names, source)
            yield fields.assemble(layout, records.record_columns(rows) or list(rows.T))


def summarize(source: Source) -> Summary:
    with _stored(source) as array:
        return named.summarize({"points": array})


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


@contextmanager
def _stored(source: Source) -> Iterator[StoredNpy]:
    with source.path.open("rb") as stream:
        yield StoredNpy(stream, size_of(stream))


def _map(path: Path) -> np.ndarray[Any, Any]:
    with npy_errors(), np.errstate(over="ignore"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
