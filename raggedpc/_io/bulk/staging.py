"""A hidden folder for unfinished files, which a later run removes if this one is killed."""

from __future__ import annotations

import re
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from raggedpc._io.storage import Location, Url, new_file, remove_tree

_PREFIX, _SUFFIX = ".raggedpc-", ".staging"
_REMOTE_NAME = re.compile(rf"{re.escape(_PREFIX)}(\d+)-([0-9a-f]+){re.escape(_SUFFIX)}")
# An object store has no empty folders.
_MARKER = "started"
# Nothing tells whether another machine's run is alive, so its folder is spared for this long.
_ABANDONED_AFTER_SECONDS = 7 * 24 * 3600
INTERRUPTIONS = (KeyboardInterrupt, SystemExit, ConnectionError, CancelledError)
"""After these, the same run may well succeed. Dask cancels its tasks when the scheduler is lost."""


def staging_in(folder: Location, key: str | None = None) -> AbstractContextManager[Location]:
    """A folder within `folder`, locked while this process lives, as runs may share `folder`.

    With a `key` of hex digits it outlasts an interruption, and the next run with that key gets it.
    """
    return _local_staging(folder, key) if isinstance(folder, Path) else _remote_staging(folder, key)


def require_visible(staging: Location) -> None:
    """For a worker: raise unless it sees the caller's folder, and that run is not over."""
    if not (staging.is_dir() if isinstance(staging, Path) else (staging / _MARKER).is_file()):
        raise FileNotFoundError(
            f"a worker cannot find {staging}; the caller and all workers must reach the inputs, "
            "the output and the scratch folder under the same paths or URLs"
        )


@contextmanager
def _local_staging(folder: Path, key: str | None) -> Iterator[Path]:
    staging = folder / f"{_PREFIX}{key or uuid.uuid4().hex}{_SUFFIX}"
    for other in {*folder.glob(f"{_PREFIX}*{_SUFFIX}")} - {staging}:
        _remove_unless_locked(other)
    with _owning(staging, lasting=key is not None):
        staging.mkdir(exist_ok=True)
        yield staging


@contextmanager
def _remote_staging(folder: Url, key: str | None) -> Iterator[Url]:
    others: dict[Url, bool] = {}
    with suppress(FileNotFoundError):
        others = folder.children()
    staging = folder / f"{_PREFIX}{int(time.time())}-{key or uuid.uuid4().hex}{_SUFFIX}"
    for other in others:
        if name := _REMOTE_NAME.fullmatch(other.name):
            is_old = time.time() - int(name[1]) > _ABANDONED_AFTER_SECONDS
            if name[2] == key and not is_old:
                staging = other
            elif is_old or _lock_file(other).exists():
                _remove_unless_locked(other)
    with _owning(staging, lasting=key is not None):
        with new_file(staging / _MARKER, folder):
            pass
        yield staging


def _remove_unless_locked(staging: Location) -> None:
    with suppress(OSError), _owning(staging):  # A live run's lock raises a TimeoutError.
        pass


def _lock_file(staging: Location) -> Path:
    local = staging if isinstance(staging, Path) else Path(tempfile.gettempdir(), staging.name)
    return local.with_suffix(".lock")


@contextmanager
def _owning(staging: Location, *, lasting: bool = False) -> Iterator[None]:
    import filelock  # Here, as it loads asyncio, which reading a file should not wait for.

    lock_file = _lock_file(staging)
    lock = filelock.FileLock(lock_file, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise TimeoutError(f"the same run is still at work in {staging}; wait for it") from None
    is_kept = False
    try:
        yield
    except INTERRUPTIONS:
        is_kept = lasting
        raise
    finally:
        is_gone = not is_kept and remove_tree(staging)
        lock.release()
        if is_gone or isinstance(staging, Path):
            lock_file.unlink(missing_ok=True)
        else:
            lock_file.touch()  # By this the next run here knows that the folder is abandoned.
