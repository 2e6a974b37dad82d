"""Running serial kernels on a pool of threads that survives a fork."""

import contextlib
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from raggedpc._basics.devices import Array
from raggedpc._basics.settings import get_num_threads

# Waking a thread takes tens of microseconds: about as long as this many simple steps.
MIN_WORK_PER_THREAD = 32_768
# More spans than threads even out spans of unequal cost.
_SPANS_PER_THREAD = 4
# The pool starts threads only as they are needed.
_MAX_POOL_SIZE = 1024

_Item = TypeVar("_Item")
_pool: ThreadPoolExecutor


def threads_for(work: int) -> int:
    """How many threads are worth waking for `work` simple steps, of a few nanoseconds each."""
    if work < 2 * MIN_WORK_PER_THREAD:
        return 1
    return min(get_num_threads(), work // MIN_WORK_PER_THREAD)


def run_workers(worker: Callable[[], Any], threads: int) -> None:
    """Call `worker` in this thread and in up to `threads - 1` others.

    Workers take their jobs from a shared supply, so any one of them can finish the whole task:
    one that has not started by then is cancelled.
    """
    others: list[Future[Any]] = []
    with contextlib.suppress(RuntimeError):  # the interpreter is exiting, and starts no threads
        others.extend(_pool.submit(worker) for _ in range(threads - 1))
    try:
        worker()
    finally:
        errors = [other.exception() for other in others if not other.cancel()]
    for error in errors:
        if error is not None:
            raise error


def for_each(task: Callable[[_Item], Any], items: Sequence[_Item], threads: int) -> None:
    """Call `task(item)` once for each item, in any order."""
    tickets = itertools.count()

    def worker() -> None:
        while (ticket := next(tickets)) < len(items):
            task(items[ticket])

    run_workers(worker, min(threads, len(items)))


def for_spans(task: Callable[[int, int], Any], count: int, work: int) -> None:
    """Call `task(start, stop)` over spans that cover range(count), at a total cost of `work`."""
    threads = threads_for(work)
    if threads == 1:
        task(0, count)
        return
    spans = threads * _SPANS_PER_THREAD
    _run_spans(task, [count * span // spans for span in range(spans + 1)], threads)


def for_row_spans(task: Callable[[int, int], Any], row_splits: Array, work: int) -> None:
    """As `for_spans`, over rows, with about as many values in each span."""
    rows = len(row_splits) - 1
    threads = threads_for(work)
    if threads == 1:
        task(0, rows)
        return
    shares = np.linspace(0, row_splits[-1], threads * _SPANS_PER_THREAD + 1)[1:-1].astype(np.int64)
    _run_spans(task, [0, *np.searchsorted(row_splits, shares).tolist(), rows], threads)


def _run_spans(task: Callable[[int, int], Any], bounds: list[int], threads: int) -> None:
    spans = [(start, stop) for start, stop in itertools.pairwise(bounds) if start < stop]
    for_each(lambda span: task(*span), spans, threads)


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MAX_POOL_SIZE, thread_name_prefix="raggedpc")


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)  # the parent's threads do not exist in a child
