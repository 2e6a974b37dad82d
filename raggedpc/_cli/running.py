"""What the commands that write files share: their output, their cluster and their report."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import click

import raggedpc
from raggedpc._basics.errors import require
from raggedpc._basics.progress import progress
from raggedpc._basics.warning_log import recorded_warnings
from raggedpc._cli import report
from raggedpc._cli.steps import Pipeline
from raggedpc._io import (
    READ_SUFFIXES,
    WRITE_SUFFIXES,
    Dataset,
    Outcome,
    process_files,
    process_into_file,
)
from raggedpc._io.storage import Location, PathLike, StorageOptions, Url, as_location

_STATUSES = ("written", "skipped", "failed")


@dataclass(frozen=True)
class Request:
    dataset: Dataset
    output: Location
    is_folder: bool
    suffix: str | None
    relative_to: PathLike | None
    overwrite: bool
    scratch: Location | None
    cluster: Callable[[], AbstractContextManager[Any]]
    """Opens a Dask client, or gives None to work in this process."""


class Done(NamedTuple):
    outcomes: list[Outcome]
    points_in: int | None = None  # where it is not the sum over the outcomes


def run(
    work: Callable[[Request], Done],
    *,
    inputs: Sequence[str],
    output: str,
    overwrite: bool,
    columns: list[str] | None,
    attributes: list[str] | None,
    bounds: list[list[float]] | None,
    workers: int | None,
    scheduler: str | None,
    storage_options: StorageOptions,
    as_json: bool,
    file_format: str | None = None,
    relative_to: PathLike | None = None,
    scratch: PathLike | None = None,
) -> None:
    if scheduler == "":
        raise click.UsageError("--scheduler is empty; give an address such as tcp://host:8786")
    if workers and scheduler:
        raise click.UsageError("--workers starts a cluster and --scheduler joins one; give one")
    if not output:
        raise click.UsageError("--output is empty; give . for the current folder")
    with report.errors_with_flags():
        target = as_location(output, storage_options, name="--output")
        is_folder = _is_folder(target, output.endswith(("/", os.sep)), file_format, relative_to)
        dataset = raggedpc.open_dataset(
            inputs,
            columns=columns,
            attributes=attributes,
            bounds=bounds,
            storage_options=storage_options,
        )
        request = Request(
            dataset,
            target,
            is_folder,
            file_format and f".{file_format}",
            relative_to,
            overwrite,
            None if scratch is None else as_location(scratch, storage_options, name="--scratch"),
            partial(_cluster, workers, scheduler),
        )
        with recorded_warnings() as warnings:
            outcomes, points_in = work(request)
    if outcomes:  # What concerns a survey as a whole stands with its first file.
        outcomes[0] = replace(outcomes[0], warnings=(*map(str, warnings), *outcomes[0].warnings))
    totals = {status: sum(each.status == status for each in outcomes) for status in _STATUSES}
    totals["points_in"] = points_in or sum(each.points_in or 0 for each in outcomes)
    totals["points_out"] = sum(each.points_out or 0 for each in outcomes)
    summary = (
        "{written:,} written, {skipped:,} up to date, {failed:,} failed; "
        "{points_in:,} points in, {points_out:,} out"
    )
    report.finish([_entry(each) for each in outcomes], totals, [summary.format(**totals)], as_json)


def each_file(pipeline: Pipeline, request: Request) -> Done:
    """Take each input through the steps alone."""
    process: Any = process_into_file
    if request.is_folder:
        suffix = request.suffix or ".parquet"
        process = partial(process_files, suffix=suffix, relative_to=request.relative_to)
    with (
        request.cluster() as client,
        _executor(client) as executor,
        progress(len({*request.dataset.paths})) as bar,
    ):
        outcomes = process(
            pipeline,
            request.dataset,
            request.output,
            recipe=[str(step) for step in pipeline.steps],
            overwrite=request.overwrite,
            executor=executor,
            on_outcome=lambda outcome: bar.update(),
        )
    return Done(outcomes)


def _is_folder(
    output: Location, ends_in_slash: bool, file_format: str | None, relative_to: PathLike | None
) -> bool:
    suffix = output.suffix.lower()
    if isinstance(output, Url):
        output.require_write_access()
    is_folder = ends_in_slash or output.is_dir()
    # Extensions that people expect, which must not quietly become a folder of Parquet files.
    if not is_folder and suffix[1:2].isalpha() and suffix not in WRITE_SUFFIXES:
        reads = ", which is only read" if suffix in READ_SUFFIXES else ""
        raise click.UsageError(
            f"--output ends in {suffix}{reads}; use one of {', '.join(WRITE_SUFFIXES)} for a "
            "file, or end it in / for a folder"
        )
    if is_folder or suffix not in WRITE_SUFFIXES:
        return True
    if relative_to or file_format not in (None, suffix[1:]):
        raise click.UsageError(
            f"--format and --relative-to are for a folder, but --output is the file {output}"
        )
    return False


@contextmanager
def _cluster(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    if scheduler is None and workers in (None, 1):
        yield None
        return
    from raggedpc.distributed._cluster import connect

    with connect(scheduler, workers=workers) as client:
        if scheduler is None:
            client.run(_ignore_interrupts)
        try:
            yield client
        except require("distributed", "dask").KilledWorker as error:
            raise click.ClickException(
                "a task keeps killing its workers; if they run out of memory, use fewer, or give "
                "a smaller --tile-size"
            ) from error
        except CancelledError as error:
            raise click.ClickException("the cluster was lost; run this again to go on") from error


def _executor(client: Any) -> AbstractContextManager[Executor | None]:
    if client is None:
        return nullcontext()
    from raggedpc.distributed._executor import FileExecutor

    return FileExecutor(client)


def _ignore_interrupts() -> None:
    """Ctrl-C reaches the workers too, and each would print a traceback. We stop them anyway."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _entry(outcome: Outcome) -> report.Entry:
    return {
        "path": str(outcome.source),
        "output": str(outcome.output),
        "status": outcome.status,
        "points_in": outcome.points_in,
        "points_out": outcome.points_out,
        **report.problems(outcome.source, outcome.error, outcome.warnings),
    }
