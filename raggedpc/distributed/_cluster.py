"""Reaching a Dask cluster, and running tasks on it."""

from __future__ import annotations

import itertools
import logging
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from raggedpc import RaggedPointCloud
from raggedpc._basics.errors import require
from raggedpc._basics.settings import cpu_backend, get_num_threads, use_backend
from raggedpc._basics.validation import as_integer
from raggedpc._basics.warning_log import recorded_warnings
from raggedpc._io.scan import warn

Function = Callable[[RaggedPointCloud], RaggedPointCloud]
Result = TypeVar("Result")
OnDone = Callable[[int], None]

_LOOPBACK = "127.0.0.1"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# With this, glibc maps fresh pages for every large array, which doubles the cost of a tile. It is
# meant for workers that hold data between tasks, and these hold none.
_TRIM_SETTING = "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_"
# How many large results may wait for the caller, who takes them one at a time.
_RESULTS_AHEAD = 4
_SECONDS_BETWEEN_CHECKS = 1.0


def check_function(function: Any) -> None:
    if not callable(function):
        raise TypeError(
            "function must take a RaggedPointCloud and return one, got "
            f"{type(function).__name__}, which cannot be called"
        )
    try:
        require("cloudpickle", "dask").dumps(function)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"function must be picklable to reach the workers, but is not ({error}); open files "
            "and connections inside it"
        ) from error


def _check_client(client: Any) -> None:
    dask = require("distributed", "dask")
    if not (client is None or isinstance(client, str | dask.Client)):
        raise TypeError(
            "client must be a dask.distributed.Client, a scheduler's address such as "
            f"'tcp://host:8786', or None for a local cluster, got {type(client).__name__}"
        )
    if isinstance(client, dask.Client) and (client.asynchronous or client.status == "closed"):
        raise ValueError(f"client must be open and not asynchronous, got {client!r}")
    if client == "":
        raise ValueError("client is an empty address; pass None for a local cluster")


@contextmanager
def connect(client: Any = None, *, workers: int | None = None) -> Iterator[Any]:
    """A Dask client: the one given, one for an address, or one for a new local cluster.

    Only what is opened here is closed afterwards. A local cluster has `workers` processes, by
    default one per thread that raggedpc may use.
    """
    _check_client(client)
    dask = require("distributed", "dask")
    if isinstance(client, dask.Client):
        yield client
    elif client is not None:
        with dask.Client(client, set_as_default=False) as connected:
            yield connected
    else:
        count = get_num_threads() if workers is None else as_integer(workers, "workers", minimum=1)
        with _local_cluster(count) as cluster, dask.Client(cluster, set_as_default=False) as own:
            yield own


@contextmanager
def _local_cluster(workers: int) -> Iterator[Any]:
    """Worker processes that run one task at a time, share the cores, and listen on loopback."""
    threads = str(max(get_num_threads() // workers, 1))
    with _environment_restored(), require("dask.config", "dask").set({_TRIM_SETTING: None}):
        try:
            cluster = require("distributed", "dask").LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=require("distributed.system", "dask").MEMORY_LIMIT // workers,
                env=dict.fromkeys(_THREAD_VARIABLES, threads),
                host=_LOOPBACK,
                dashboard_address=None,
                # Without a dashboard, the scheduler still serves a few pages, by default on 8787.
                scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
                silence_logs=logging.CRITICAL,  # A task's error is raised in the caller instead.
            )
        except RuntimeError as error:
            raise RuntimeError(
                f"the local workers did not start ({error}); they import the script that starts "
                'them, so it must be a file, with its work under `if __name__ == "__main__":`'
            ) from error
        with cluster, _kept_at_size(cluster, workers):
            yield cluster


@contextmanager
def _kept_at_size(cluster: Any, workers: int) -> Iterator[None]:
    """Dask gives up on a dead worker whose restart is slow or fails. With none left, calls hang."""
    done = threading.Event()

    def replace_lost_workers() -> None:
        while not done.wait(_SECONDS_BETWEEN_CHECKS):
            cluster.scale(workers)

    watcher = threading.Thread(target=replace_lost_workers, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Dask sets OMP_NUM_THREADS=1 in the process that starts workers, which would slow it after."""
    names = require("dask.config", "dask").get("distributed.nanny.pre-spawn-environ")
    before = {name: os.environ.get(name) for name in (*names, "PYTHONHASHSEED")}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class Workers:
    """Runs calls on a cluster, and gives their results, errors and warnings to the caller.

    Dask runs a call again if its worker dies, so a call must be safe to repeat. `on_done` gets the
    position of each call whose result has arrived, and whose inputs are no longer needed.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._warned: set[str] = set()

    @property
    def count(self) -> int:
        """How many calls can run at once."""
        return max(sum(self._client.nthreads().values()), 1)

    def run(
        self, stage: str, calls: Iterable[Callable[[], Result]], on_done: OnDone | None = None
    ) -> list[Result]:
        """The small results of all calls, in order. The first error stops the rest."""
        futures = {future: position for position, future in enumerate(self._submit(stage, calls))}
        results = {}
        with self._releasing(futures):
            for future in require("distributed", "dask").as_completed(
                futures, loop=self._client.loop
            ):
                results[futures[future]] = self._take(future, futures[future], on_done)
        return [results[position] for position in range(len(results))]

    def stream(
        self, stage: str, calls: Iterable[Callable[[], Result]], on_done: OnDone | None = None
    ) -> Iterator[Result]:
        """The large results of all calls, in order, with only a few in memory at once."""
        futures: deque[Any] = deque()
        waiting = iter(calls)
        with self._releasing(futures):
            for position in itertools.count():
                more = itertools.islice(waiting, _RESULTS_AHEAD - len(futures))
                futures.extend(self._submit(stage, more))
                if not futures:
                    return
                yield self._take(futures.popleft(), position, on_done)

    def _submit(self, stage: str, calls: Iterable[Callable[[], Any]]) -> list[Any]:
        tasks = [Task(call) for call in calls]
        key = f"raggedpc-{stage}"
        return list(self._client.map(Task.run_with_warnings, tasks, key=key, pure=False))

    def _take(self, future: Any, position: int, on_done: OnDone | None) -> Any:
        result, warnings = future.result()
        future.release()  # Or Dask would run the call again if the worker with its result died.
        for warning in warnings:
            if str(warning) not in self._warned:
                self._warned.add(str(warning))
                warn(warning)
        if on_done is not None:
            on_done(position)
        return result

    @contextmanager
    def _releasing(self, futures: Iterable[Any]) -> Iterator[None]:
        """Let no task outlive the block, though a traceback may keep its future alive."""
        try:
            yield
        except require("distributed", "dask").KilledWorker as error:
            error.add_note("If the workers ran out of memory, give a smaller tile_size.")
            raise
        finally:
            for future in futures:
                future.release()


class Task(Generic[Result]):
    """A call under its caller's back end. Dask does not search an object like this for keys."""

    def __init__(self, call: Callable[[], Result]) -> None:
        self._call, self._backend = call, cpu_backend()

    def run(self) -> Result:
        with use_backend(self._backend):
            return self._call()

    def run_with_warnings(self) -> tuple[Result, list[Warning]]:
        with recorded_warnings() as warnings:
            return self.run(), warnings
