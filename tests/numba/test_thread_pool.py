"""Sharing jobs between threads, when something goes wrong."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from raggedpc._backends.numba.runtime.threads import for_each

PATIENCE = 60


@pytest.mark.parametrize(("in_caller", "error"), [(True, KeyboardInterrupt), (False, MemoryError)])
def test_an_error_or_an_interrupt_stops_the_jobs(in_caller, error):
    caller, both, started = threading.current_thread(), threading.Barrier(2), []

    def task(item):
        started.append(item)
        if item < 2:
            both.wait(PATIENCE)
        if (threading.current_thread() is caller) == in_caller:
            raise error
        threading.Event().wait(0.01)

    with pytest.raises(error):
        for_each(task, range(500), 2)
    assert len(started) < 500


def test_a_pool_that_can_start_no_thread_may_still_run_a_job(monkeypatch):
    """It queues the call before it fails, and a thread that comes free then takes it."""
    submit, caller = ThreadPoolExecutor.submit, threading.current_thread()
    both, finished = threading.Barrier(2), []

    def queue_and_fail(*arguments):
        submit(*arguments)
        raise RuntimeError("can't start new thread")

    def task(item):
        both.wait(PATIENCE)
        if threading.current_thread() is not caller:
            threading.Event().wait(0.1)
        finished.append(item)

    monkeypatch.setattr(ThreadPoolExecutor, "submit", queue_and_fail)
    for_each(task, range(2), 2)
    assert sorted(finished) == [0, 1]


def test_all_threads_treat_denormals_as_the_caller_does():
    torch = pytest.importorskip("torch", reason="needs PyTorch")

    def flushing():
        both, seen = threading.Barrier(2), []

        def task(_):
            both.wait(PATIENCE)
            seen.append(sys.float_info.min / 2 == 0)

        for_each(task, range(2), 2)
        return seen

    assert flushing() == [False, False]
    torch.set_flush_denormal(True)
    try:
        assert flushing() == [True, True]
    finally:
        torch.set_flush_denormal(False)
    assert flushing() == [False, False]
