"""Runs of fixed-size binary records."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from raggedpc._io.scan import Array, runs
from raggedpc._io.storage import size_of

# Bounds the copy that writing makes, and keeps it in the cache.
_WRITE_ROWS = 16384


def bytes_left(stream: BinaryIO) -> int:
    return size_of(stream) - stream.tell()


def check_fits(count: int, size: int, available: int, what: str = "points") -> None:
    """Refuse a count that the file is too short for, before anything is allocated for it."""
    if count * size > available:
        raise ValueError(
            f"the header claims {count:,} {what}, which need {count * size:,} bytes, but only "
            f"{max(available, 0):,} follow; the file is truncated or its header is wrong"
        )


def check_no_more(stream: BinaryIO, count: int, size: int, end: int | None = None) -> None:
    """Refuse a count so low that it would lose points. Zeros after the records are padding."""
    start = stream.tell()
    spare = (bytes_left(stream) if end is None else end - start) // size - count
    if spare > 0:
        stream.seek(count * size, os.SEEK_CUR)
        if any(stream.read(size)):
            raise ValueError(f"the header claims {count:,} points, but {spare:,} more follow")
        stream.seek(start)


def record_dtype(types: Sequence[DTypeLike]) -> np.dtype[Any]:
    """A packed record of these types. Its fields are numbered, as a file's names may repeat."""
    return np.dtype([(f"f{column}", dtype) for column, dtype in enumerate(types)])


def record_columns(records: Array) -> list[Array]:
    return [records[name] for name in records.dtype.names or ()]


def read_records(
    stream: BinaryIO, dtype: np.dtype[Any], count: int, max_points: int | None
) -> Iterator[Array]:
    """The next `count` records, at most `max_points` at a time."""
    check_fits(count, dtype.itemsize, bytes_left(stream))
    for run in runs(count, max_points):
        data = np.empty((run.stop - run.start) * dtype.itemsize, np.uint8)
        if stream.readinto(data) != len(data):  # type: ignore[attr-defined]
            raise ValueError("the file shrank while it was read")
        yield np.frombuffer(data, dtype)


def packed_dtype(columns: Mapping[str, Array]) -> np.dtype[Any]:
    """The little-endian record that `write_records` makes of these columns."""
    return np.dtype(
        [(name, part.dtype.newbyteorder("<"), part.shape[1:]) for name, part in columns.items()]
    )


def write_records(stream: BinaryIO, columns: Mapping[str, Array]) -> None:
    dtype = packed_dtype(columns)
    for run in runs(len(columns["x"]), _WRITE_ROWS):
        records = np.empty(run.stop - run.start, dtype)
        for name, column in columns.items():
            records[name] = column[run]
        stream.write(records.tobytes())
