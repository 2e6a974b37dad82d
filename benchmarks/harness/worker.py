"""Runs one benchmark in a process of its own, so that no peer's threads or heap outlive it."""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import raggedpc
from benchmarks.harness.bench import Bench
from benchmarks.harness.records import Record
from benchmarks.harness.timing import Timer
from raggedpc._basics.patience import SETTING

ROOT = Path(__file__).resolve().parents[2]
_THREAD_VARIABLES = [f"{pool}_NUM_THREADS" for pool in ("OMP", "OPENBLAS", "MKL", "PARLAY")]


@dataclass(frozen=True)
class Settings:
    sections: list[str]
    threads: int
    cpu_time: bool
    budget: float
    timeout: float


def run_isolated(name: str, settings: Settings) -> list[Record]:
    """Return a benchmark's records. After a crash or a timeout, those so far and an error."""
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(settings.threads))
    environment[SETTING] = "0"  # A twin must not be timed in place of compiled code.
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "records.jsonl"
        log.touch()
        command = [sys.executable, "-m", __name__, name, json.dumps(asdict(settings)), str(log)]
        failure = []
        try:
            subprocess.run(command, cwd=ROOT, env=environment, timeout=settings.timeout, check=True)
        except subprocess.CalledProcessError as error:
            failure = [Record("error", name, "the run", note=f"exit status {error.returncode}")]
        except subprocess.TimeoutExpired:
            failure = [Record("error", name, "the run", note=f"over {settings.timeout:g} s")]
        return [Record(**json.loads(line)) for line in log.read_text().splitlines()] + failure


def _run_here(name: str, settings: Settings, log: Path) -> None:
    raggedpc.set_num_threads(settings.threads)
    timer = Timer(time.process_time if settings.cpu_time else time.perf_counter, settings.budget)
    with log.open("w") as lines:

        def report(record: Record) -> None:
            print(json.dumps(asdict(record)), file=lines, flush=True)

        bench = Bench(name, settings.threads, settings.sections, timer, report)
        importlib.import_module(f"benchmarks.{name}").run(bench)


if __name__ == "__main__":
    _run_here(sys.argv[1], Settings(**json.loads(sys.argv[2])), Path(sys.argv[3]))
