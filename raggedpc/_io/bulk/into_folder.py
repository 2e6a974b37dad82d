"""An output file for each input file."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from raggedpc._basics.validation import as_choice, as_flag
from raggedpc._io.bulk.jobs import Function, Job, Outcome, Staged, failure, require_writer, running
from raggedpc._io.bulk.naming import distinct, jobs_in_folder
from raggedpc._io.bulk.resume_records import ResumeRecord
from raggedpc._io.bulk.staging import staging_in
from raggedpc._io.dataset import Dataset, sources_of
from raggedpc._io.formats import WRITE_SUFFIXES
from raggedpc._io.paths import Paths
from raggedpc._io.storage import Location, PathLike, Url, as_location, exists, map_overlapped

Listener = Callable[[Outcome], object]
Runner = Callable[[Sequence[Job], Location], AbstractContextManager[Iterator[tuple[Job, Staged]]]]
"""Given jobs and a staging folder, as `running`: each job with its result."""

# A refusal lists this many outputs.
_OUTPUTS_NAMED = 3


def process_files(
    function: Function,
    inputs: Dataset | Paths,
    output: PathLike,
    *,
    suffix: str = ".parquet",
    recipe: Any = None,
    relative_to: PathLike | None = None,
    overwrite: bool = False,
    executor: Executor | None = None,
    on_outcome: Listener | None = None,
) -> list[Outcome]:
    """Write `function` of each input file's clouds into the folder `output`.

    A file that fails is an outcome, not an exception. The outcomes are in input order. A URL with
    storage options is given as `as_location(url, storage_options)`.

    Parameters
    ----------
    recipe : JSON value, optional
        What identifies `function`. An output that was made with the same recipe, from an input
        that has not changed, is skipped. None matches no output.
    relative_to : path, optional
        Keep each input's subfolders below this folder. By default only its name counts.
    overwrite : bool
        Whether to replace the other outputs that exist. If not, they raise before any work.
    executor : concurrent.futures.Executor, optional
        Runs the files. Its workers must see the same paths. By default they run here, in turn.
    on_outcome : callable, optional
        Called with each outcome as soon as it is known, maybe on another thread.
    """
    folder, jobs = plan_folder(
        inputs, output, as_choice(suffix, "suffix", WRITE_SUFFIXES), relative_to
    )
    run = partial(running, function, executor=executor)
    return complete(run, jobs, folder, recipe, as_flag(overwrite, "overwrite"), on_outcome)


def plan_folder(
    inputs: Dataset | Paths, output: PathLike, suffix: str | None, relative_to: PathLike | None
) -> tuple[Location, list[Job]]:
    """The folder, and a job for each input. Without a suffix, each keeps its format."""
    folder = as_folder(output)
    base = None if relative_to is None else as_location(relative_to)
    if suffix is not None:
        as_choice(suffix, "suffix", WRITE_SUFFIXES)
    jobs = jobs_in_folder(distinct(sources_of(inputs)), folder, suffix, base)
    for each in {job.output.suffix for job in jobs}:
        require_writer(each)
    return folder, jobs


def as_folder(output: PathLike) -> Location:
    folder = as_location(output).absolute()
    if isinstance(folder, Url):
        folder.require_write_access()
    if exists(folder) and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file; the output must be a folder")
    return folder


def complete(
    run: Runner,
    jobs: Sequence[Job],
    folder: Location,
    recipe: Any,
    overwrite: bool,
    on_outcome: Listener | None,
) -> list[Outcome]:
    """Run the jobs whose outputs, all within `folder`, are not up to date."""

    def look(job: Job) -> tuple[ResumeRecord, Outcome | str | None]:
        record = ResumeRecord(job, folder, recipe)
        return record, record.check() if exists(job.output) else None

    files = [folder, *(job.source.path for job in jobs)]
    records, existing = {}, {}
    for job, (record, state) in zip(jobs, map_overlapped(look, jobs, files), strict=True):
        records[job], existing[job] = record, state
    stale = {job.output: why for job, why in existing.items() if isinstance(why, str)}
    if stale and not overwrite:
        raise FileExistsError(_refusal(stale))
    outcomes: dict[Job, Outcome] = {}
    one_at_a_time = threading.Lock()

    def settle(job: Job, outcome: Outcome) -> None:
        outcomes[job] = outcome
        if on_outcome is not None:
            with one_at_a_time:
                on_outcome(outcome)

    def finish(result: tuple[Job, Staged]) -> None:
        job, (outcome, staged) = result
        if staged is not None:
            try:
                records[job].publish(outcome, staged, overwrite=overwrite)
            except OSError as error:
                outcome = failure(job, error)
        settle(job, outcome)

    for job, state in existing.items():
        if isinstance(state, Outcome):
            settle(job, state)
    pending = [job for job in jobs if job not in outcomes]
    folder.mkdir(parents=True, exist_ok=True)
    with staging_in(folder) as staging, run(pending, staging) as results:
        map_overlapped(finish, results, [folder])
    return [outcomes[job] for job in jobs]


def _refusal(stale: Mapping[Location, str]) -> str:
    lines = [f"{output} {why}" for output, why in list(stale.items())[:_OUTPUTS_NAMED]]
    if len(stale) > _OUTPUTS_NAMED:
        lines.append(f"and {len(stale) - _OUTPUTS_NAMED} more")
    return "\n  ".join(
        [
            "some outputs exist and are not up to date, so nothing was done; write to another "
            "folder, or pass overwrite=True to replace them:",
            *lines,
        ]
    )
