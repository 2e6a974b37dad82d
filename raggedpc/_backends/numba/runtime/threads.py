"""Running serial kernels on a pool of threads that survives a fork."""

import contextlib
import functools
import itertools
import os
import sys
from collections import deque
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
_Jobs = deque[Callable[[], Any]]


def threads_for(work: int) -> int:
    """How many threads are worth waking for `work` simple steps, of a few nanoseconds each."""
    if work < 2 * MIN_WORK_PER_THREAD:
        return 1
    return min(get_num_threads(), work // MIN_WORK_PER_THREAD)


def for_each(task: Callable[[_Item], Any], items: Sequence[_Item], threads: int) -> None:
    """Call `task(item)` once for each item, in any order. After an error or Ctrl-C, none starts.

    This thread can do them all, so it waits only for the other threads that have begun.
    """
    jobs: _Jobs = deque(functools.partial(task, item) for item in items)
    # Our own futures: a pool that cannot start a thread returns none, but may still run the call.
    others: list[Future[None]] = [Future() for _ in range(min(threads, len(jobs)) - 1)]
    flushes = _flushes_denormals()
    try:
        with contextlib.suppress(RuntimeError):  # out of threads, or the interpreter is exiting
            for other in others:
                _pool(flushes).submit(_help, jobs, flushes, other)
        _work(jobs)
    finally:
        jobs.clear()
        errors = [other.exception() for other in others if not other.cancel()]
    for error in errors:
        if error is not None:
            raise error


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


def _work(jobs: _Jobs) -> None:
    while jobs:
        try:
            job = jobs.popleft()
        except IndexError:  # another thread took the last one
            return
        job()


def _help(jobs: _Jobs, flushes: bool, outcome: Future[None]) -> None:
    # A row that is counted with denormals and filled without them would not fit.
    if flushes != _flushes_denormals() or not outcome.set_running_or_notify_cancel():
        return
    try:
        _work(jobs)
    except BaseException as error:
        jobs.clear()
        outcome.set_exception(error)
    else:
        outcome.set_result(None)


def _flushes_denormals() -> bool:
    """A setting of each thread, which `torch.set_flush_denormal` and some libraries change."""
    return sys.float_info.min / 2 == 0


@functools.cache
def _pool(flushes: bool) -> ThreadPoolExecutor:
    """One for each setting, since a POSIX thread takes it from the thread that starts it."""
    return ThreadPoolExecutor(_MAX_POOL_SIZE, thread_name_prefix="raggedpc")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        after_in_child=_pool.cache_clear
    )  # a child has none of its parent's threads
