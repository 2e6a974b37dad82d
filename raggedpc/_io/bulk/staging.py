"""A hidden folder for unfinished files, which the next run removes if this one is killed."""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX, _SUFFIX = ".raggedpc-", ".staging"


@contextmanager
def staging_in(folder: Path) -> Iterator[Path]:
    """A new folder within `folder`, locked while this process lives, as runs may share `folder`."""
    for other in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError), _owning(other):  # A live run's lock raises a TimeoutError.
            pass
    staging = folder / f"{_PREFIX}{uuid.uuid4().hex}{_SUFFIX}"
    with _owning(staging):
        staging.mkdir()
        yield staging


@contextmanager
def _owning(staging: Path) -> Iterator[None]:
    import filelock  # Here, as it loads asyncio, which reading a file should not wait for.

    lock_file = staging.with_suffix(".lock")
    lock = filelock.FileLock(lock_file, timeout=0)
    lock.acquire()
    try:
        yield
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        lock.release()
        lock_file.unlink(missing_ok=True)
