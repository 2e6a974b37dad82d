"""How long a call waits: for the compiler, or for a twin that answers in its place."""

import contextlib
import contextvars
import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

SETTING = "RAGGEDPC_BACKGROUND_COMPILE"
_SILENT_SECONDS = 2.0
_NOTICE = (
    "raggedpc is compiling its CPU kernels, once for this installation. Calls are slow until that "
    "is done; `raggedpc compile` does it in advance."
)

has_stand_in = contextvars.ContextVar("raggedpc_has_stand_in", default=False)
"""Whether a kernel that is not in the cache may raise `NotCompiledError`."""
_deadline = contextvars.ContextVar("raggedpc_twin_deadline", default=math.inf)
_waited, _has_told = 0.0, False


class NotCompiledError(Exception):
    def __init__(self, kernel: Any, signature: Any) -> None:
        super().__init__(kernel, signature)
        self.kernel, self.signature = kernel, signature


class TooLateError(Exception):
    """No `TimeoutError`, which a user's signal handler may raise, and which must reach the user."""


def may_compile_in_background() -> bool:
    return os.environ.get(SETTING, "").strip().lower() not in ("0", "false", "no", "off")


@contextlib.contextmanager
def twin_for_at_most(seconds: float) -> Iterator[None]:
    token = _deadline.set(time.thread_time() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def give_up_if_late() -> None:
    """For a twin's long loops. It raises only where compiled code can take over."""
    deadline = _deadline.get()
    if deadline < math.inf and time.thread_time() > deadline:
        raise TooLateError


@contextlib.contextmanager
def explained_wait() -> Iterator[None]:
    """Once such blocks add up to two seconds, tell whoever is watching why."""
    global _waited
    is_watched = "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()
    if _has_told or not is_watched:
        yield
        return
    timer = threading.Timer(_SILENT_SECONDS - _waited, _tell)
    timer.daemon, start, before = True, time.monotonic(), _waited
    with contextlib.suppress(RuntimeError):  # out of threads, or the interpreter is exiting
        timer.start()
    try:
        yield
    finally:
        timer.cancel()
        _waited = before + time.monotonic() - start


def consider_told() -> None:
    global _has_told
    _has_told = True


def _tell() -> None:
    if not _has_told:
        consider_told()
        print(_NOTICE, file=sys.stderr, flush=True)
