"""Rows that wait on disk between two stages, so that no worker has to hold or keep them.

Every attempt at a task writes a file with a new name, and only the attempt that finishes tells
anyone that name. So a task that is cut short or runs twice does no harm.
"""

from __future__ import annotations

import math
import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from raggedpc._io.bulk.staging import staging_in
from raggedpc._io.scan import Scan

_POINTS = "points"  # no attribute can have this name
_SHARED = "the caller and all workers must see the inputs and the scratch folder at the same paths"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A new hidden folder in `parent`, removed when the block ends or else by the next run."""
    with staging_in(parent.absolute()) as staging:
        folder = staging / "scratch"
        folder.mkdir()
        try:
            yield folder
        finally:
            # After an error tasks may still run. Under another name, they cannot add files to it.
            with suppress(OSError):
                folder.rename(staging / "closed")


class Column(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Piece:
    """Some rows in a scratch file, column after column."""

    path: str
    offset: int
    count: int
    columns: tuple[Column, ...]

    def read(self) -> Scan:
        arrays = {}
        with open(self.path, "rb") as stream:
            stream.seek(self.offset)
            for name, dtype, shape in self.columns:
                data = np.empty(self.count * math.prod(shape) * dtype.itemsize, np.uint8)
                if stream.readinto(data.data) != len(data):
                    raise OSError(f"the scratch file {self.path} is cut short")
                arrays[name] = data.view(dtype).reshape(self.count, *shape)
        return Scan(arrays.pop(_POINTS), arrays)


class PieceWriter:
    """Appends pieces to one new scratch file, which is created with the first."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise FileNotFoundError(f"a worker cannot find {folder}; {_SHARED}")
        self._path = str(folder / uuid.uuid4().hex)
        self._stream: BinaryIO | None = None

    def __enter__(self) -> PieceWriter:
        return self

    def __exit__(self, *error: object) -> None:
        if self._stream is not None:
            self._stream.close()

    def add(self, rows: Scan) -> Piece:
        if self._stream is None:
            self._stream = open(self._path, "xb")  # noqa: SIM115
        arrays = {_POINTS: rows.points, **rows.attributes}
        offset = self._stream.tell()
        for values in arrays.values():
            self._stream.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        columns = tuple(Column(name, a.dtype, a.shape[1:]) for name, a in arrays.items())
        return Piece(self._path, offset, len(rows), columns)


def store(rows: Scan, folder: Path) -> Piece:
    """Write rows to a file of their own."""
    with PieceWriter(folder) as scratch:
        return scratch.add(rows)


def discarding(inputs: Iterable[Iterable[Piece]]) -> Callable[[int], None]:
    """Given each task's input: what to call as one ends, to delete the files that none needs."""
    files = [{piece.path for piece in pieces} for pieces in inputs]
    readers = Counter(path for paths in files for path in paths)

    def on_done(task: int) -> None:
        for path in files[task]:
            readers[path] -= 1
            if readers[path] == 0:
                with suppress(OSError):  # It goes with its folder then.
                    os.unlink(path)

    return on_done
