"""Rows that wait in files between two stages, so that no worker has to hold or keep them.

Every attempt at a task writes a file with a new name, and only the attempt that finishes tells
anyone that name. So a task that is cut short or runs twice does no harm.
"""

from __future__ import annotations

import io
import math
import uuid
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from raggedpc._io.bulk.staging import INTERRUPTIONS, require_visible, staging_in
from raggedpc._io.scan import Scan
from raggedpc._io.storage import Location, Url, map_overlapped, new_file, open_range

_POINTS = "points"  # no attribute can have this name


@contextmanager
def scratch_folder(parent: Location, key: str | None = None) -> Iterator[Location]:
    """A hidden folder in `parent`, removed when the block ends or else by a later run.

    With a `key`, it is the one that an interrupted run with that key has left, if there is one.
    """
    with staging_in(parent.absolute(), key) as staging:
        if isinstance(staging, Url):
            yield staging
            return
        folder = staging / "scratch"
        folder.mkdir(exist_ok=True)
        is_kept = False
        try:
            yield folder
        except INTERRUPTIONS:
            is_kept = key is not None
            raise
        finally:
            # After an error tasks may still run. Under another name, they cannot add files to it.
            if not is_kept:
                with suppress(OSError):
                    folder.rename(staging / "closed")


class Column(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Piece:
    """Some rows in a scratch file, column after column."""

    path: Location
    offset: int
    count: int
    columns: tuple[Column, ...]

    def read(self, names: Container[str] | None = None) -> Scan:
        """The points, with all attributes or those of these names."""
        arrays = {}
        sizes = [self.count * math.prod(shape) * dtype.itemsize for _, dtype, shape in self.columns]
        with open_range(self.path, self.offset, sum(sizes)) as stream:
            for (name, dtype, shape), size in zip(self.columns, sizes, strict=True):
                if name != _POINTS and names is not None and name not in names:
                    stream.seek(size, io.SEEK_CUR)
                    continue
                data = np.empty(size, np.uint8)
                if stream.readinto(data.data) != size:
                    raise OSError(f"the scratch file {self.path} is cut short")
                arrays[name] = data.view(dtype).reshape(self.count, *shape)
        return Scan(arrays.pop(_POINTS), arrays)


class PieceWriter:
    """Appends pieces to one new scratch file, which can be read once the block has ended."""

    def __init__(self, folder: Location) -> None:
        require_visible(folder)
        self._path = folder / uuid.uuid4().hex
        self._closing = ExitStack()
        self._stream: BinaryIO | None = None
        self._columns: tuple[Column, ...] = ()

    def __enter__(self) -> PieceWriter:
        return self

    def __exit__(self, *error: Any) -> None:
        self._closing.__exit__(*error)

    def add(self, rows: Scan) -> Piece:
        if self._stream is None:
            self._stream = self._closing.enter_context(new_file(self._path, sync=False))
        arrays = {_POINTS: rows.points, **rows.attributes}
        offset = self._stream.tell()
        for values in arrays.values():
            self._stream.write(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        columns = tuple(Column(name, a.dtype, a.shape[1:]) for name, a in arrays.items())
        if columns != self._columns:  # Pieces share them, as the caller may hold millions.
            self._columns = columns
        return Piece(self._path, offset, len(rows), self._columns)


def read_each(pieces: Sequence[Piece]) -> list[Scan]:
    return map_overlapped(Piece.read, pieces, [piece.path for piece in pieces[:1]])


def store(rows: Scan, folder: Location) -> Piece:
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
                    path.unlink(missing_ok=True)

    return on_done
