"""A remote file as a seekable stream."""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_LEAST_FETCH_BYTES = 1 << 14
_MOST_FETCH_BYTES = 1 << 25


class Download(io.BufferedIOBase):
    """Reads ahead by as much as it has read since the last jump.

    So a header or a few nodes cost few bytes, and a whole file costs few requests. Leaving its
    `with` block raises a failure to fetch again, since parsers report that as a damaged file.
    """

    def __init__(self, file: Any, guarded: Callable[[Callable[[], Any]], Any]) -> None:
        self._file, self._guarded = file, guarded
        self._failure: BaseException | None = None
        self._block = memoryview(b"")
        self._position = self._block_start = self._run_start = 0
        self.size: int = getattr(file, "size", None) or guarded(self._measure)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self.close()
        if self._failure not in (None, error) and isinstance(error, Exception | None):
            raise self._failure from None

    def close(self) -> None:
        super().close()
        with suppress(Exception):  # Nothing is lost with a file that was only read.
            self._file.close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = int(offset) + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = max(self.size - self._position, 0)
        data = bytearray(left if size is None or size < 0 else min(size, left))
        self.readinto(data)
        return bytes(data)

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)

    def readinto(self, buffer: Any) -> int:
        start, room = self._position, memoryview(buffer).cast("B")
        while len(room) and self._position < self.size:
            if not 0 <= self._position - self._block_start < len(self._block):
                self._fetch(len(room))
            piece = self._block[self._position - self._block_start :][: len(room)]
            room[: len(piece)] = piece
            room = room[len(piece) :]
            self._position += len(piece)
        return self._position - start

    def _measure(self) -> int:
        self._file.seek(0, os.SEEK_END)
        return int(self._file.tell())

    def _fetch(self, wanted: int) -> None:
        start = self._position
        if start != self._block_start + len(self._block):
            self._run_start = start
        ahead = max(wanted, start - self._run_start, _LEAST_FETCH_BYTES)
        count = min(ahead, _MOST_FETCH_BYTES, self.size - start)

        def fetch() -> bytes:
            self._file.seek(start)
            data: bytes = self._file.read(count)
            if len(data) != count:
                raise EOFError(f"{len(data):,} of {count:,} bytes arrived")
            return data

        try:
            self._block, self._block_start = memoryview(self._guarded(fetch)), start
        except BaseException as error:
            self._failure = error
            raise
