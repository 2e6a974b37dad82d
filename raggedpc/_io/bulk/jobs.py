"""Reading, transforming and staging one file, here or on an executor's workers."""

from __future__ import annotations

import io
import itertools
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from raggedpc._basics.errors import USER_ERRORS
from raggedpc._basics.warning_log import recorded_warnings
from raggedpc._cloud.cloud import RaggedPointCloud
from raggedpc._io.bulk.staging import require_visible
from raggedpc._io.reading import read_sources
from raggedpc._io.scan import Source
from raggedpc._io.storage import Location, new_file
from raggedpc._io.writing import write_to

Function = Callable[[RaggedPointCloud], RaggedPointCloud]

# Enough to keep a large cluster busy, without a future for each of a million files.
_MOST_SUBMITTED = 2048


@dataclass(frozen=True)
class Job:
    source: Source
    output: Location


@dataclass(frozen=True)
class Outcome:
    """What became of one input file. A skipped file has the counts of the run that wrote it."""

    source: Location
    output: Location
    status: Literal["written", "skipped", "failed"]
    points_in: int | None = None
    points_out: int | None = None
    error: str | None = None
    traceback: str | None = None
    warnings: tuple[str, ...] = ()


Staged = tuple[Outcome, Location | None]
"""An outcome, and the staged file that awaits publishing unless the job failed."""


def failure(job: Job, error: BaseException) -> Outcome:
    trace = "".join(traceback.format_exception(error))
    return Outcome(job.source.path, job.output, "failed", error=describe(error), traceback=trace)


def describe(error: BaseException) -> str:
    if isinstance(error, USER_ERRORS) and str(error):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def require_writer(suffix: str) -> None:
    """Raise for a missing extra once, and not after the work on each file."""
    point = RaggedPointCloud(np.zeros((1, 3), np.float32))
    with recorded_warnings():
        write_to(io.BytesIO(), Path(f"probe{suffix}"), point)


def staged_name(staging: Location) -> Location:
    return staging / f"{uuid.uuid4().hex}.partial"


def stage(pc: RaggedPointCloud, output: Location, staging: Location) -> Location:
    """Write what `output` is to hold under a new name in `staging`."""
    staged = staged_name(staging)
    with new_file(staged, output) as stream:
        write_to(stream, output, pc)
    return staged


def run_job(function: Function, job: Job, staging: Location) -> Staged:
    def work() -> tuple[Location, int, int]:
        clouds = read_sources([(job.source, None)])
        result = function(clouds)
        if not isinstance(result, RaggedPointCloud):
            raise TypeError(f"function must return a RaggedPointCloud, got {type(result).__name__}")
        return stage(result, job.output, staging), clouds.num_points, result.num_points

    return attempt(job, staging, work)


def attempt(job: Job, staging: Location, work: Callable[[], tuple[Location, int, int]]) -> Staged:
    """`work` stages the job's output, and gives its name and the counts of points in and out."""
    try:
        require_visible(staging)
        with recorded_warnings() as warnings:
            staged, points_in, points_out = work()
    except Exception as error:
        return failure(job, error), None
    counts = (points_in, points_out)
    messages = tuple(map(str, warnings))
    return Outcome(job.source.path, job.output, "written", *counts, warnings=messages), staged


@contextmanager
def running(
    function: Function, jobs: Sequence[Job], staging: Location, executor: futures.Executor | None
) -> Iterator[Iterator[tuple[Job, Staged]]]:
    """Each job with its result, as they finish. Leaving the block cancels the rest."""
    if executor is None:
        yield ((job, run_job(function, job, staging)) for job in jobs)
        return
    submitted: dict[futures.Future[Staged], Job] = {}

    def finished() -> Iterator[tuple[Job, Staged]]:
        waiting = iter(jobs)
        while True:
            for job in itertools.islice(waiting, _MOST_SUBMITTED - len(submitted)):
                submitted[executor.submit(run_job, function, job, staging)] = job
            if not submitted:
                return
            for future in futures.wait(submitted, return_when=futures.FIRST_COMPLETED).done:
                job = submitted.pop(future)
                try:
                    result = future.result()
                except Exception as error:  # As when the file kills each worker that takes it.
                    result = failure(job, error), None
                yield job, result

    try:
        yield finished()
    finally:
        for future in submitted:
            future.cancel()
