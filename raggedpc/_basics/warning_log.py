"""Recording one thread's warnings, so that a worker can hand them to its caller."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any

_lock = threading.Lock()
_logs: dict[int, list[Warning]] = {}
_recording = contextlib.ExitStack()


@contextlib.contextmanager
def recorded_warnings() -> Iterator[list[Warning]]:
    """Collect the warnings of this thread in a list. Other threads' are shown as usual.

    `warnings.catch_warnings` swaps the state of the whole process, and restores the wrong one if
    threads overlap. Here the first thread in swaps it, and the last one out restores it.
    """
    thread, log = threading.get_ident(), list[Warning]()
    with _lock:
        if not _logs:
            _start_recording()
        outer = _logs.get(thread)
        _logs[thread] = log
    try:
        yield log
    finally:
        with _lock:
            if outer is None:
                del _logs[thread]
            else:
                _logs[thread] = outer
            if not _logs:
                _recording.close()


def _start_recording() -> None:
    _recording.enter_context(warnings.catch_warnings())
    warnings.simplefilter("always", UserWarning)
    show = warnings.showwarning

    def record(message: Any, *args: Any, **kwargs: Any) -> None:
        log = _logs.get(threading.get_ident())
        if log is None:
            show(message, *args, **kwargs)
        else:
            log.append(message)

    warnings.showwarning = record
