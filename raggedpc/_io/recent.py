"""What was lately decoded of a file, so that taking its clouds one by one decodes it once."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from cachetools import LRUCache

from raggedpc._io.storage import Location

MOST_BYTES = 256 << 20
_SECOND = 10**9
# How far a file's time may lag, where the file system keeps fractions of a second and where not.
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND

Value = TypeVar("Value")
_entries: LRUCache[Hashable, tuple[Any, int]] = LRUCache(MOST_BYTES, lambda entry: entry[1])
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Recent:
    """The kept parts of a file as it is now. Without a file, nothing is kept."""

    def __init__(self, location: Location | None) -> None:
        self._version = None if location is None else _version_of(location)

    @property
    def keeps(self) -> bool:
        return self._version is not None

    def get(
        self, part: Hashable, decode: Callable[[], Value], size_of: Callable[[Value], int]
    ) -> Value:
        """`decode()`, or what it gave before. Callers share the value, and must not change it."""
        if not self.keeps:
            return decode()
        key = (self._version, part)
        with _lock:
            entry = _entries.get(key)
        if entry is None:
            value = decode()
            # An entry counts for a page at least, which bounds their number too.
            entry = value, max(size_of(value), 4096)
            if entry[1] <= _entries.maxsize:
                with _lock:
                    _entries[key] = entry
        kept: Value = entry[0]
        return kept


def _version_of(location: Location) -> Hashable | None:
    """What changes when the file does, or None if a change could go unseen."""
    if not isinstance(location, Path):
        remote = location.stat()
        return None if remote.tag is None else (location, remote)
    status = location.stat()
    tick = _FINE_TICK if status.st_mtime_ns % _SECOND else _COARSE_TICK
    if abs(time.time_ns() - status.st_mtime_ns) < tick:
        return None
    return location, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
