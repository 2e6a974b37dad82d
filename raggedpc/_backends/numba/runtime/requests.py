"""Asking one helper process to fill the cache.

A request is a file beside the cache that names a kernel and its types, and holds none of the user's
data. Any number of processes write them, and whoever finds no helper at work starts one.
"""

import contextlib
import hashlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numba

from raggedpc._backends.numba.runtime.caching import Cache

_HELPER = "raggedpc._cli.compile_helper"
# A helper that was started this recently has not taken its lock yet.
_STARTING_SECONDS = 10.0


class Request(NamedTuple):
    module: str
    kernel: str
    signature: Any
    primitive: str
    dtype: str


def ask(kernel: Any, signature: Any, primitive: str, dtype: str) -> bool:
    """Whether a helper will compile this kernel, and then the others of its primitive."""
    request = Request(kernel.__module__, kernel.__qualname__, signature, primitive, dtype)
    key = hashlib.sha256(repr(request[:3]).encode()).hexdigest()[:32]
    # Where Python is frozen or embedded, its executable is another program.
    if not Path(sys.executable or "").name.lower().startswith("python"):
        return False
    try:
        folder = _folder()
        if not (file := folder / f"{key}.request").exists():
            partial = folder / f"{os.getpid()}-{threading.get_ident()}.partial"
            partial.write_bytes(pickle.dumps(request))
            partial.replace(file)
        with contextlib.suppress(filelock.Timeout), _lock(folder).acquire(timeout=0):
            _start_helper(folder / "starting")
    except (OSError, RuntimeError):
        return False
    return True


def serve() -> Iterator[Request]:
    """For the helper: each request, oldest first, until none is left."""
    folder = _folder()
    # One that is written as the lock is let go would find no helper, and start none.
    while any(folder.glob("*.request")):
        with _lock(folder).acquire(timeout=_STARTING_SECONDS):
            (folder / "starting").unlink(missing_ok=True)
            while files := sorted(folder.glob("*.request"), key=os.path.getmtime):
                data = files[0].read_bytes()
                files[0].unlink()
                with contextlib.suppress(Exception):  # It may be of another release.
                    yield pickle.loads(data)
    (folder / "starting").unlink(missing_ok=True)


def _folder() -> Path:
    folder = Path(Cache(ask).cache_path, "requests")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _lock(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / "helper.lock")


def _start_helper(stamp: Path) -> None:
    if stamp.exists() and abs(time.time() - stamp.stat().st_mtime) < _STARTING_SECONDS:
        return
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    if numba.config.CACHE_DIR:
        environment["NUMBA_CACHE_DIR"] = os.path.abspath(numba.config.CACHE_DIR)
    helper = subprocess.Popen(
        [sys.executable, "-P", "-m", _HELPER],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0 if os.name == "posix" else None,  # Ctrl-C is meant for the caller.
    )
    stamp.touch()
    threading.Thread(target=helper.wait, name="raggedpc-compile", daemon=True).start()
