"""Which CPU back end runs, and on how many threads."""

import contextlib
import contextvars
import os
from collections.abc import Iterator

from raggedpc._basics.validation import as_choice, as_integer

_cpu_backend = contextvars.ContextVar("raggedpc_cpu_backend", default="numba")
_num_threads: int | None = None


@contextlib.contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Choose the back end for data on the CPU, within a `with` block and in this thread.

    Data on a GPU always runs on CUDA.

    Parameters
    ----------
    name : {"numba", "numpy"}
        The compiled default, or the plain NumPy twins that define the results.

    Examples
    --------
    >>> import raggedpc
    >>> pc = raggedpc.RaggedPointCloud([[0, 0, 0], [1, 0, 0]])
    >>> with raggedpc.use_backend("numpy"):
    ...     pc.count_neighbors(1.0)
    array([2, 2])
    """
    token = _cpu_backend.set(as_choice(name, "name", ("numba", "numpy")))
    try:
        yield
    finally:
        _cpu_backend.reset(token)


def cpu_backend() -> str:
    return _cpu_backend.get()


def set_num_threads(n: int | None) -> None:
    """Set how many threads the CPU path uses in this process. Results do not depend on it.

    Parameters
    ----------
    n : int or None
        At least 1. None restores the default: the cores that this process may use, or
        `OMP_NUM_THREADS` if that is lower.
    """
    global _num_threads
    _num_threads = None if n is None else as_integer(n, "n", minimum=1)


def get_num_threads() -> int:
    """How many threads the CPU path uses. See `set_num_threads`."""
    if _num_threads is not None:
        return _num_threads
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    allowed = int(outermost) if outermost.isdecimal() else 0
    return min(cores or 1, allowed or cores or 1)
