"""Running serial kernels on a pool of threads that survives a fork."""

import contextlib
import contextvars
import functools
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from raggedpc._basics.devices import Array
from raggedpc._basics.settings import get_num_threads

# Waking a thread takes tens of microseconds: about as long as this many simple steps.
MIN_WORK_PER_THREAD = 32_768
# More spans than threads even out spans of unequal cost.
_SPANS_PER_THREAD = 4
# Starting a span in Python costs a few percent of this.
_LEAST_EVEN_WORK = 1 << 19
# About a tenth of a second. Ctrl-C takes effect between spans.
_MAX_WORK_PER_SPAN = 1 << 25
# The pool starts threads only as they are needed.
_MAX_POOL_SIZE = 1024

_Item = TypeVar("_Item")
_Jobs = deque[Callable[[], Any]]
_Errors = list[BaseException]


class _Running(threading.local):
    errors: _Errors | None = None
    """Those of the outermost `for_each` that this thread works for, from all its threads."""


class _Stopped(BaseException):
    """Ends a job because another has failed. It never leaves `for_each`."""


_running = _Running()


def threads_for(work: int) -> int:
    """How many threads are worth waking for `work` simple steps, of a few nanoseconds each."""
    if work < 2 * MIN_WORK_PER_THREAD:
        return 1
    return min(get_num_threads(), work // MIN_WORK_PER_THREAD)


def for_each(task: Callable[[_Item], Any], items: Sequence[_Item], threads: int) -> None:
    """Call `task(item)` once for each item, in any order.

    After an error or Ctrl-C no job starts, and those under way stop at their `allow_interrupt`.
    This thread can do them all, so it waits only for the other threads that have begun.
    """
    jobs: _Jobs = deque(functools.partial(task, item) for item in items)
    # Our own futures: a pool that cannot start a thread returns none, but may still run the call.
    others: list[Future[None]] = [Future() for _ in range(min(threads, len(jobs)) - 1)]
    outer, flushes = _running.errors, _flushes_denormals()
    errors = [] if outer is None else outer
    try:
        _running.errors = errors
        with contextlib.suppress(RuntimeError):  # out of threads, or the interpreter is exiting
            for other in others:
                _pool(flushes).submit(
                    contextvars.copy_context().run, _help, jobs, errors, flushes, other
                )
        _work(jobs)
        _join(others)
    except BaseException as error:
        errors.append(error)
        _join(others)
    finally:
        _running.errors = outer
        jobs.clear()
    if errors:
        try:
            raise errors[0]
        finally:
            if outer is None:  # Their tracebacks lead back here, and would keep the arrays alive.
                errors.clear()


def stop_if_failed() -> None:
    """Kernels call this through `allow_interrupt`. Like any Python code, it handles signals."""
    if _running.errors:
        raise _Stopped


def for_spans(task: Callable[[int, int], Any], count: int, work: int) -> None:
    """Call `task(start, stop)` over spans that cover range(count), at a total cost of `work`."""
    threads, spans = _plan_spans(count, work)
    if spans == 1:
        task(0, count)
        return
    _run_spans(task, [count * span // spans for span in range(spans + 1)], threads)


def for_row_spans(
    task: Callable[[int, int], Any], row_splits: Array, work: int, *, is_even: bool = False
) -> None:
    """As `for_spans`, over rows, with about as many values in each span.

    `is_even` says that all values cost the same, so that small work needs one span for a thread.
    """
    rows = len(row_splits) - 1
    threads, spans = _plan_spans(rows, work)
    if is_even:
        spans = min(spans, threads * (work // (threads * _LEAST_EVEN_WORK) + 1))
    if spans == 1:
        task(0, rows)
        return
    shares = [int(row_splits[-1]) * span // spans for span in range(1, spans)]
    _run_spans(task, [0, *row_splits.searchsorted(shares).tolist(), rows], threads)


def _plan_spans(count: int, work: int) -> tuple[int, int]:
    """The number of threads, and of spans."""
    threads = threads_for(work)
    shared = threads * _SPANS_PER_THREAD if threads > 1 else 1
    return threads, max(shared, min(work // _MAX_WORK_PER_SPAN, count))


def _run_spans(task: Callable[[int, int], Any], bounds: list[int], threads: int) -> None:
    spans = [(start, stop) for start, stop in itertools.pairwise(bounds) if start < stop]
    for_each(lambda span: task(*span), spans, threads)


def _work(jobs: _Jobs) -> None:
    while jobs:
        stop_if_failed()
        try:
            job = jobs.popleft()
        except IndexError:  # another thread took the last one
            return
        job()


def _help(jobs: _Jobs, errors: _Errors, flushes: bool, outcome: Future[None]) -> None:
    # A row that is counted with denormals and filled without them would not fit.
    if flushes != _flushes_denormals() or not outcome.set_running_or_notify_cancel():
        return
    try:
        _running.errors = errors
        _work(jobs)
    except BaseException as error:
        errors.append(error)
    finally:
        _running.errors = None
        outcome.set_result(None)


def _join(others: list[Future[None]]) -> None:
    for other in others:
        if not other.cancel():
            other.result()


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
