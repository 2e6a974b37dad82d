"""Which CPU back end runs, and on how many threads."""

import contextlib
import contextvars
import os
import sys
from collections.abc import Iterator

from raggedpc._basics.container import cpu_quota
from raggedpc._basics.validation import as_choice, as_integer

_cpu_backend = contextvars.ContextVar[str | None]("raggedpc_cpu_backend", default=None)
_num_threads: int | None = None


@contextlib.contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Choose the back end for data on the CPU, within a `with` block and in this thread.

    Data on a GPU always runs on CUDA.

    Parameters
    ----------
    name : {"numba", "numpy"}
        Compiled code, or the plain NumPy twins that define the results. The default is compiled
        code too, but lets a twin answer while it is being compiled.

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


def chosen_backend() -> str | None:
    """The name given to the `use_backend` that is in force, if any is."""
    return _cpu_backend.get()


def cpu_backend() -> str:
    return chosen_backend() or "numba"


def set_num_threads(n: int | None) -> None:
    """Set how many threads the CPU path uses in this process. Results do not depend on it.

    Parameters
    ----------
    n : int or None
        At least 1. None restores the default: the least of the cores that this process may use,
        its container's CPU quota, `OMP_NUM_THREADS`, and in a DataLoader's worker PyTorch's
        own number of threads.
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
    return int(min(filter(None, (cores or 1, cpu_quota(), allowed, _threads_of_loader_worker()))))


def _threads_of_loader_worker() -> int | None:
    """A DataLoader's workers share the cores, so PyTorch gives each one thread."""
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return sys.modules["torch"].get_num_threads() if worker_info and worker_info() else None
