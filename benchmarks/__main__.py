"""Run the CPU benchmarks: python -m benchmarks [OPERATION ...]."""

from __future__ import annotations

import os
import pkgutil
import time
from pathlib import Path

import click

from benchmarks.harness import tables
from benchmarks.harness.publish import publish
from benchmarks.harness.records import SECTIONS, Results, describe_machine
from benchmarks.harness.worker import ROOT, Settings, run_isolated

_FOLDER = ROOT / "benchmarks"
_NAMES = [
    module.name
    for module in pkgutil.iter_modules([str(_FOLDER)])
    if not (module.ispkg or module.name.startswith("_") or module.name == "gpu")
]
_ONLY_BY_NAME = ("distributed", "survey")  # They take minutes, and gigabytes of disk
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.argument("operations", nargs=-1, type=click.Choice(_NAMES), metavar="[OPERATION]...")
@click.option("-s", "--section", "sections", multiple=True, type=click.Choice(SECTIONS))
@click.option("--threads", default=_CORES, type=click.IntRange(1), help="For us and the peers.")
@click.option("--cpu-time", is_flag=True, help="One thread and CPU time, for a busy machine.")
@click.option("--budget", default=0.4, type=click.FloatRange(1e-3), help="Seconds of repeats.")
@click.option("--timeout", default=300.0, help="Seconds after which an operation is stopped.")
@click.option("--strict", is_flag=True, help="Also exit with 1 if a target is missed.")
@click.option("--save", is_flag=True, help="Merge the results into the results file.")
@click.option("--results", "file", default=_FOLDER / "results.json", type=_FILE)
@click.option("--publish", "publishing", is_flag=True, help="Only write docs/benchmarks.md.")
def main(
    operations: tuple[str, ...],
    sections: tuple[str, ...],
    threads: int,
    cpu_time: bool,
    budget: float,
    timeout: float,
    strict: bool,
    save: bool,
    file: Path,
    publishing: bool,
) -> None:
    """Time raggedpc beside its peers: by default every operation and every section."""
    if publishing:
        if not file.exists():
            raise click.UsageError(f"there is no {file}: run with --save first")
        publish(Results.load(file), ROOT / "docs" / "benchmarks.md")
        return
    threads = 1 if cpu_time else threads
    settings = Settings(list(sections or SECTIONS), threads, cpu_time, budget, timeout)
    machine = describe_machine(threads, "CPU time" if cpu_time else "wall time")
    if save and file.exists() and not Results.load(file).is_comparable(machine):
        click.echo(f"{file} is from another machine, clock or thread count, and will be replaced.")
    click.echo(f"{machine['cpu']}; threads: {threads}; {machine['clock']}\n")
    results = Results(machine, {})
    for name in operations or [name for name in _NAMES if name not in _ONLY_BY_NAME]:
        start = time.perf_counter()
        records = results.benchmarks[name] = run_isolated(name, settings)
        click.echo(f"# {name} ({time.perf_counter() - start:.0f} s)\n")
        click.echo(tables.with_headings(tables.details(records)), nl=False)
        if save:
            results.merge_into(file, settings.sections)
    shortfalls = tables.shortfalls(results.records)
    click.echo("# Summary\n\n" + tables.with_headings(tables.summary(results.records) | shortfalls))
    if "Failed" in shortfalls or (strict and shortfalls):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
