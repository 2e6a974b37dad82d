"""Running the tasks of a survey, on a cluster or in this process."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from raggedpc._basics.errors import require
from raggedpc._basics.progress import progress
from raggedpc._io.scan import warn
from raggedpc.distributed._cluster import Task
from raggedpc.distributed._journal import Journal

Result = TypeVar("Result")
OnDone = Callable[[int], None]
Answer = tuple[Any, list[Any]]
"""A call's result, and its warnings."""

# How many large results may wait for the caller, who takes them one at a time.
_RESULTS_AHEAD = 4


class Workers:
    """Runs calls, shows their progress, and gives their results, errors and warnings to the caller.

    Without a client they run here, in turn. Dask runs a call again if its worker dies, so a call
    must be safe to repeat. `on_done` gets the position of each call whose result has arrived, and
    whose inputs are no longer needed.
    """

    def __init__(self, client: Any, journal: Journal | None = None) -> None:
        self._client, self._journal = client, journal
        self._warned: set[str] = set()
        self._runs = itertools.count()
        self.heading = ""
        """What the progress bars say before the name of their stage."""
        self.count: int = 1 if client is None else max(sum(client.nthreads().values()), 1)
        """How many calls can run at once, or could at first, since the tiles follow from it."""
        if journal is not None:
            self.count = journal.answers.get("count", self.count)
            journal.add("count", self.count)

    def run(
        self, stage: str, calls: Iterable[Callable[[], Result]], on_done: OnDone | None = None
    ) -> list[Result]:
        """The small results of all calls, in order. The first error stops the rest.

        A call whose result is in the journal is not made again.
        """
        name, waiting, results = f"{next(self._runs)}-{stage}", dict(enumerate(calls)), {}
        known = self._journal.answers if self._journal else {}
        with self._progress(stage, len(waiting)) as bar:

            def take(position: int, answer: Answer) -> None:
                results[position] = self._take(answer, position, on_done)
                bar.update()

            for position in [each for each in waiting if f"{name}-{each}" in known]:
                take(position, known.pop(f"{name}-{position}"))
                del waiting[position]
            with closing(self._as_completed(stage, waiting)) as answers:
                for position, (result, warnings) in answers:
                    if self._journal:
                        self._journal.add(f"{name}-{position}", (result, [*map(str, warnings)]))
                    take(position, (result, warnings))
        return [results[position] for position in range(len(results))]

    def each(
        self, stage: str, calls: Iterable[Callable[[], Result]]
    ) -> Generator[Result, None, None]:
        """The small results of all calls, as they come. Closing it stops the rest."""
        waiting = dict(enumerate(calls))
        with (
            self._progress(stage, len(waiting)) as bar,
            closing(self._as_completed(stage, waiting)) as answers,
        ):
            for position, answer in answers:
                yield self._take(answer, position, None)
                bar.update()

    def stream(
        self, stage: str, calls: Iterable[Callable[[], Result]], on_done: OnDone | None = None
    ) -> Iterator[Result]:
        """The large results of all calls, in order, with only a few in memory at once."""
        tasks = [Task(call) for call in calls]
        with self._progress(stage, len(tasks)) as bar:
            for position, answer in enumerate(self._in_order(stage, tasks)):
                yield self._take(answer, position, on_done)
                bar.update()

    def _as_completed(
        self, stage: str, calls: Mapping[int, Callable[[], Any]]
    ) -> Generator[tuple[int, Answer], None, None]:
        tasks = [Task(call) for call in calls.values()]
        if self._client is None:
            yield from zip(calls, map(Task.run_with_warnings, tasks), strict=True)
            return
        futures = dict(zip(self._submit(stage, tasks), calls, strict=True))
        with _releasing(futures):
            dask = require("distributed", "dask")
            for future in dask.as_completed(futures, loop=self._client.loop):
                yield futures[future], _answer_of(future)

    def _in_order(self, stage: str, tasks: Iterable[Task[Any]]) -> Iterator[Answer]:
        if self._client is None:
            yield from map(Task.run_with_warnings, tasks)
            return
        futures: deque[Any] = deque()
        waiting = iter(tasks)
        with _releasing(futures):
            while True:
                more = itertools.islice(waiting, _RESULTS_AHEAD - len(futures))
                futures.extend(self._submit(stage, list(more)))
                if not futures:
                    return
                yield _answer_of(futures.popleft())

    def _submit(self, stage: str, tasks: list[Task[Any]]) -> list[Any]:
        key = f"raggedpc-{stage}"
        return list(self._client.map(Task.run_with_warnings, tasks, key=key, pure=False))

    def _take(self, answer: Answer, position: int, on_done: OnDone | None) -> Any:
        result, warnings = answer
        for warning in warnings:
            if str(warning) not in self._warned:
                self._warned.add(str(warning))
                warn(warning)
        if on_done is not None:
            on_done(position)
        return result

    def _progress(self, stage: str, total: int) -> Any:
        return progress(total, f"{self.heading} {stage}".strip(), unit="task")


def _answer_of(future: Any) -> Answer:
    answer: Answer = future.result()
    future.release()  # Or Dask would run the call again if the worker with its result died.
    return answer


@contextmanager
def _releasing(futures: Iterable[Any]) -> Iterator[None]:
    """Let no task outlive the block, though a traceback may keep its future alive."""
    try:
        yield
    except require("distributed", "dask").KilledWorker as error:
        error.add_note("If the workers ran out of memory, give a smaller tile_size.")
        raise
    finally:
        for future in futures:
            future.release()
