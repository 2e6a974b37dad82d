"""A Dask client as an executor of independent files."""

from __future__ import annotations

from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from typing import Any

from raggedpc._basics.errors import require
from raggedpc.distributed._cluster import Task


class FileExecutor(futures.Executor):
    """Like `client.get_executor()`, but a call that kills workers takes no other down with it.

    Dask gives up on every task that was assigned to several dying workers, even one that only
    waited there. Those tasks get another try here, one at a time, after all the rest.
    """

    def __init__(self, client: Any) -> None:
        self._dask = client.get_executor(pure=False)
        self._killed = require("distributed", "dask").KilledWorker
        self._first_tries: set[futures.Future[Any]] = set()
        self._alone = futures.ThreadPoolExecutor(1)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> futures.Future[Any]:
        task = Task(partial(fn, *args, **kwargs))
        outcome: futures.Future[Any] = futures.Future()
        first = self._dask.submit(Task.run, task)
        self._first_tries.add(first)
        first.add_done_callback(partial(self._after_first_try, task, outcome))
        _cancel_with(outcome, first)
        return outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._alone.shutdown(wait, cancel_futures=cancel_futures)

    def _after_first_try(
        self, task: Task[Any], outcome: futures.Future[Any], first: futures.Future[Any]
    ) -> None:
        self._first_tries.discard(first)
        if not first.cancelled() and isinstance(first.exception(), self._killed):
            self._alone.submit(self._try_alone, task, outcome)
        else:
            _settle(outcome, first)

    def _try_alone(self, task: Task[Any], outcome: futures.Future[Any]) -> None:
        while busy := [first for first in self._first_tries.copy() if not first.done()]:
            with suppress(futures.CancelledError):
                busy[0].exception()
        if outcome.cancelled():
            return
        second: futures.Future[Any] = futures.Future()
        try:
            second = self._dask.submit(Task.run, task)
        except Exception as error:  # The client has closed meanwhile.
            second.set_exception(error)
        _cancel_with(outcome, second)
        _settle(outcome, second)


def _cancel_with(outcome: futures.Future[Any], attempt: futures.Future[Any]) -> None:
    outcome.add_done_callback(lambda _: attempt.cancel())


def _settle(outcome: futures.Future[Any], attempt: futures.Future[Any]) -> None:
    """Wait for the attempt, and give its result or error to an outcome that is still wanted."""
    with suppress(futures.InvalidStateError):
        try:
            result = attempt.result()
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(result)
