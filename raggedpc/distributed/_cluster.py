"""Reaching a Dask cluster, and a call as it travels there."""

from __future__ import annotations

import logging
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Generic, TypeVar

from raggedpc import RaggedPointCloud
from raggedpc._basics.errors import require
from raggedpc._basics.settings import chosen_backend, get_num_threads, use_backend
from raggedpc._basics.validation import as_integer
from raggedpc._basics.warning_log import recorded_warnings

Function = Callable[[RaggedPointCloud], RaggedPointCloud]
Result = TypeVar("Result")

_LOOPBACK = "127.0.0.1"
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# With this, glibc maps fresh pages for every large array, which doubles the cost of a tile. It is
# meant for workers that hold data between tasks, and these hold none.
_TRIM_SETTING = "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_"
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


class Task(Generic[Result]):
    """A call under its caller's back end. Dask does not search an object like this for keys."""

    def __init__(self, call: Callable[[], Result]) -> None:
        self._call, self._backend = call, chosen_backend()

    def run(self) -> Result:
        with use_backend(self._backend) if self._backend else nullcontext():
            return self._call()

    def run_with_warnings(self) -> tuple[Result, list[Warning]]:
        with recorded_warnings() as warnings:
            return self.run(), warnings
