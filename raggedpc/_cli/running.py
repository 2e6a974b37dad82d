"""A pipeline over many files, for ``convert`` and ``process``."""

from __future__ import annotations

import functools
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import click

import raggedpc
from raggedpc._cli import report
from raggedpc._cli.steps import Pipeline
from raggedpc._io import READ_SUFFIXES, WRITE_SUFFIXES, Outcome, process_files, process_into_file
from raggedpc._io.storage import Location, PathLike, StorageOptions, Url, as_location

_STATUSES = ("written", "skipped", "failed")


def run(
    pipeline: Pipeline,
    *,
    inputs: Sequence[str],
    output: str,
    file_format: str | None,
    relative_to: PathLike | None,
    overwrite: bool,
    columns: list[str] | None,
    attributes: list[str] | None,
    bounds: list[list[float]] | None,
    workers: int | None,
    scheduler: str | None,
    storage_options: StorageOptions,
    as_json: bool,
) -> None:
    if scheduler == "":
        raise click.UsageError("--scheduler is empty; give an address such as tcp://host:8786")
    if workers and scheduler:
        raise click.UsageError("--workers starts a cluster and --scheduler joins one; give one")
    if not output:
        raise click.UsageError("--output is empty; give . for the current folder")
    with report.errors_with_flags():
        target = as_location(output, storage_options, name="--output")
        process = _destination(target, output.endswith(("/", os.sep)), file_format, relative_to)
        dataset = raggedpc.open_dataset(
            inputs,
            columns=columns,
            attributes=attributes,
            bounds=bounds,
            storage_options=storage_options,
        )
        with (
            _executor(workers, scheduler) as executor,
            report.progress(len({*dataset.paths})) as bar,
        ):
            outcomes = process(
                pipeline,
                dataset,
                target,
                recipe=[str(step) for step in pipeline.steps],
                overwrite=overwrite,
                executor=executor,
                on_outcome=lambda outcome: bar.update(),
            )
    totals = {status: sum(each.status == status for each in outcomes) for status in _STATUSES}
    totals["points_in"] = sum(each.points_in or 0 for each in outcomes)
    totals["points_out"] = sum(each.points_out or 0 for each in outcomes)
    summary = (
        "{written:,} written, {skipped:,} up to date, {failed:,} failed; "
        "{points_in:,} points in, {points_out:,} out"
    )
    report.finish([_entry(each) for each in outcomes], totals, [summary.format(**totals)], as_json)


def _destination(
    output: Location, ends_in_slash: bool, file_format: str | None, relative_to: PathLike | None
) -> Any:
    """`process_files` or `process_into_file`, by what `output` names."""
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
        suffix = f".{file_format or 'parquet'}"
        return functools.partial(process_files, suffix=suffix, relative_to=relative_to)
    if relative_to or file_format not in (None, suffix[1:]):
        raise click.UsageError(
            f"--format and --relative-to are for a folder, but --output is the file {output}"
        )
    return process_into_file


@contextmanager
def _executor(workers: int | None, scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None and workers in (None, 1):
        yield None
        return
    from raggedpc.distributed._cluster import connect
    from raggedpc.distributed._executor import FileExecutor

    with connect(scheduler, workers=workers) as client, FileExecutor(client) as executor:
        if scheduler is None:
            client.run(_ignore_interrupts)
        yield executor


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
