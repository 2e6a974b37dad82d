"""Checks the CUDA back end on a GPU: a smoke test, benchmarks, all tests, then compute-sanitizer.

It runs offline from a bare checkout, and gives up on whatever has not ended after 8 minutes. The
record that it leaves is brought up to date after each timing and each stage.
"""

import argparse
import contextlib
import datetime
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TOTAL_SECONDS = 470  # Leaves ten seconds of the eight minutes for starting and reporting.
# A file that cannot be imported fails the stage, and must not keep the other tests from running.
PYTEST_ARGUMENTS = ("-q", "-m", "cuda", "-p", "no:cacheprovider", "--continue-on-collection-errors")
# The tests compile several hundred kernels, which a process does on one core.
MAX_TEST_PROCESSES = 8
SMOKE_TESTS = [
    f"tests/cuda/test_operations.py::test_the_answer_is_the_cpu_s[RaggedPointCloud.{name}]"
    for name in (
        *("radius_search", "knn", "poisson_sample"),
        *("farthest_point_sample", "roi_pool", "voxel_downsample"),
    )
]
# On the host, the share of the tests and of the benchmarks' points is one in this many.
HOST_SCALE = 128

# Libraries probe the driver with calls that may fail, and their kernels' hazards are not ours.
SANITIZER_OPTIONS = {
    "memcheck": ["--report-api-errors=no"],
    "racecheck": [f"--kernel-name-exclude=kns={name}" for name in ("cupy_", "3cub", "6thrust")],
}

# CuPy's pool carves arrays out of large blocks, within which memcheck sees no overrun.
PYTEST_WITHOUT_POOL = (
    "import sys, cupy, pytest; cupy.cuda.set_allocator(None); sys.exit(pytest.main(sys.argv[1:]))"
)


class Stage(NamedTuple):
    name: str
    commands: list[list[str]]  # They run side by side.
    reserved_seconds: int  # Earlier stages are stopped in time to leave this much.
    max_seconds: int = TOTAL_SECONDS


class Share:
    """A pytest plugin that keeps one of several runs of neighbouring tests, which share kernels."""

    def __init__(self, number: int, count: int) -> None:
        self.number, self.count = number, count

    def pytest_collection_finish(self, session: Any) -> None:
        start, stop = (len(session.items) * (self.number + end) // self.count for end in (0, 1))
        session.items[:] = session.items[start:stop]


def run_share(number: str, count: str, *arguments: str) -> int:
    import pytest

    return pytest.main(list(arguments), plugins=[Share(int(number), int(count))])


def shared_pytest(count: int, *arguments: str) -> list[list[str]]:
    script = [sys.executable, str(Path(__file__).resolve()), "--share"]
    return [[*script, str(number), str(count), *arguments] for number in range(count)]


def describe_machine(on_host: bool) -> dict[str, Any]:
    """Return the head of the record, or exit with the reason why there is no GPU."""
    if on_host:
        sys.path.insert(0, str(ROOT))
        from tests import ptx

        if reason := ptx.unavailable_reason():
            sys.exit(reason)
        ptx.install()
    try:
        import cupy
    except ImportError as error:
        sys.exit(f'gpu-check needs CuPy ({error}). Install it: pip install ".[cuda13]"')
    try:
        properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    except RuntimeError as error:
        sys.exit(
            f"gpu-check needs an NVIDIA GPU and found none ({error}). Nothing was checked.\n"
            "Without a GPU, `make test` compiles the kernels and runs them on the host."
        )
    import numpy

    return {
        "device": properties["name"].decode(),
        "is_gpu": not on_host,
        "compiled_for": f"sm_{properties['major']}{properties['minor']}",
        "date": datetime.date.today().isoformat(),
        "commit": commit(),
        "versions": {
            "CUDA driver": None if on_host else str(cupy.cuda.runtime.driverGetVersion()),
            "NVRTC": ".".join(map(str, cupy.cuda.nvrtc.getVersion())),
            "CuPy": cupy.__version__,
            "NumPy": numpy.__version__,
            "Python": platform.python_version(),
        },
    }


def commit() -> str | None:
    """It ends in "-dirty" if files were changed. A copy without git's history has none."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        return subprocess.check_output(command, cwd=ROOT, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def find_sanitizer() -> str | None:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)


def tests_of_every_kernel() -> list[str]:
    """The hardware twins of the few emulated tests that together launch every kernel."""
    selection = (ROOT / "tests" / "sanitized_tests.txt").read_text().splitlines()
    return [hardware_twin(test) for test in selection]


def sanitizer_stages(sanitizer: str) -> list[Stage]:
    tests = tests_of_every_kernel()
    pytest = [sys.executable, "-c", PYTEST_WITHOUT_POOL, *PYTEST_ARGUMENTS, *tests]
    return [
        Stage(tool, [[sanitizer, f"--tool={tool}", "--error-exitcode=1", *options, *pytest]], 50)
        for tool, options in SANITIZER_OPTIONS.items()
    ]


def hardware_twin(test: str) -> str:
    function, bracket, parameters = test.partition("[")
    return function + bracket + parameters.replace("emulated", "cuda", 1)


def run(stage: Stage, seconds: float) -> str:
    print(f"\n== {stage.name} ==", flush=True)
    deadline = time.monotonic() + seconds
    with contextlib.ExitStack() as stack:
        processes = []
        for command in stage.commands:
            log = None  # A lone command prints as it goes. Several would garble each other.
            if len(stage.commands) > 1:
                log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            processes.append(start(command, log))
            stack.callback(finish, processes[-1], log)
        try:
            statuses = [process.wait(deadline - time.monotonic()) for process in processes]
        except subprocess.TimeoutExpired:
            return "FAILED: out of time"
    return next((f"FAILED: exit status {status}" for status in statuses if status), "passed")


def start(command: list[str], log: IO[str] | None) -> subprocess.Popen[bytes]:
    environment = {**os.environ, "PYTHONUNBUFFERED": "1"}  # A stopped stage keeps its output.
    return subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True
    )


def finish(process: subprocess.Popen[bytes], log: IO[str] | None) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)  # A sanitizer's child would outlive it.
        process.wait()
    if log:
        log.seek(0)
        print(log.read(), flush=True)


def run_all(stages: list[Stage], deadline: float) -> Iterator[tuple[str, str]]:
    for position, stage in enumerate(stages):
        reserved = sum(later.reserved_seconds for later in stages[position + 1 :])
        yield stage.name, run(stage, min(stage.max_seconds, deadline - time.monotonic() - reserved))


def plan(record: Path, on_host: bool) -> list[Stage]:
    processes = min(len(os.sched_getaffinity(0)), MAX_TEST_PROCESSES)
    pytest = [*PYTEST_ARGUMENTS, *(["--ptx"] if on_host else [])]
    smoke = shared_pytest(min(processes, len(SMOKE_TESTS)), *pytest, *SMOKE_TESTS)
    benchmark = ["benchmarks.gpu", "--record", str(record)]
    tests = shared_pytest(processes, *pytest)
    if on_host:
        benchmark = ["tests.ptx", *benchmark, "--scale", str(HOST_SCALE)]
        tests = shared_pytest(HOST_SCALE, *pytest)[:1]
    sanitizer = None if on_host else find_sanitizer()
    patience = 3 if on_host else 1  # There each kernel is also built with g++.
    return [
        Stage("smoke test", smoke, 0, max_seconds=60 * patience),
        Stage("benchmarks", [[sys.executable, "-m", *benchmark]], 0, max_seconds=150 * patience),
        Stage(f"1 in {HOST_SCALE} tests" if on_host else "tests", tests, 0),
        *(sanitizer_stages(sanitizer) if sanitizer else []),
    ]


def update_record(path: Path, **fields: Any) -> None:
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(earlier | fields, indent=2, allow_nan=False) + "\n")


def main() -> int:
    deadline = time.monotonic() + TOTAL_SECONDS
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--record", type=Path, default=ROOT / "build" / "gpu-check.json")
    parser.add_argument(
        "--host", action="store_true", help="rehearse without a GPU: scaled down, and not timed"
    )
    options = parser.parse_args()
    machine, record = describe_machine(options.host), options.record.resolve()
    stages = plan(record, options.host)
    outcomes = {stage.name: "NOT RUN" for stage in stages}
    for tool in SANITIZER_OPTIONS:
        outcomes.setdefault(tool, "NOT RUN, as it needs compute-sanitizer and a GPU")
    record.parent.mkdir(parents=True, exist_ok=True)
    record.unlink(missing_ok=True)
    update_record(record, **machine, stages=outcomes, benchmarks=[])
    for name, outcome in run_all(stages, deadline):
        outcomes[name] = outcome
        update_record(record, stages=outcomes)

    print(f"\n== {machine['device']}, CuPy {machine['versions']['CuPy']} ==")
    for name, outcome in outcomes.items():
        print(f"{name}: {outcome}")
    print(f"The manual's table: python -m benchmarks.gpu --page {record}")
    return int(any(outcomes[stage.name] != "passed" for stage in stages))


if __name__ == "__main__":
    sys.exit(run_share(*sys.argv[2:]) if sys.argv[1:2] == ["--share"] else main())
