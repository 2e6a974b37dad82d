"""Checks the CUDA back end on a real GPU: tests, compute-sanitizer, then benchmarks.

It runs offline from a bare checkout, and gives up on whatever has not ended after 8 minutes.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TOTAL_SECONDS = 470  # Leaves ten seconds of the eight minutes for starting and reporting.
PYTEST_ARGUMENTS = ("-q", "-m", "cuda", "-p", "no:cacheprovider")
# The tests compile several hundred kernels, which a process does on one core.
MAX_TEST_PROCESSES = 8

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


def describe_gpu() -> str:
    """Return the GPU's name and the versions, or exit with the reason why there is none."""
    try:
        import cupy
    except ImportError as error:
        sys.exit(f'gpu-check needs CuPy ({error}). Install it: pip install ".[cuda13]"')
    try:
        properties = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    except RuntimeError as error:
        sys.exit(
            f"gpu-check needs an NVIDIA GPU and found none ({error}). Nothing was checked.\n"
            "Without a GPU, `make test` compiles the kernels and runs them on an emulator."
        )
    return (
        f"{properties['name'].decode()}, sm_{properties['major']}{properties['minor']}, "
        f"CuPy {cupy.__version__}, CUDA driver {cupy.cuda.runtime.driverGetVersion()}"
    )


def find_sanitizer() -> str | None:
    toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    return shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)


def sanitizer_stages(sanitizer: str) -> list[Stage]:
    """Run the hardware twins of the few emulated tests that together launch every kernel."""
    selection = (ROOT / "tests" / "sanitized_tests.txt").read_text().splitlines()
    tests = [hardware_twin(test) for test in selection]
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
            log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            processes.append(start(command, log))
            stack.callback(finish, processes[-1], log)
        try:
            statuses = [process.wait(deadline - time.monotonic()) for process in processes]
        except subprocess.TimeoutExpired:
            return "FAILED: out of time"
    return next((f"FAILED: exit status {status}" for status in statuses if status), "passed")


def start(command: list[str], log: IO[str]) -> subprocess.Popen[bytes]:
    environment = {**os.environ, "PYTHONUNBUFFERED": "1"}  # A stopped stage keeps its output.
    return subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True
    )


def finish(process: subprocess.Popen[bytes], log: IO[str]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)  # A sanitizer's child would outlive it.
        process.wait()
    log.seek(0)
    print(log.read(), flush=True)


def run_all(stages: list[Stage], deadline: float) -> dict[str, str]:
    outcomes = {}
    for position, stage in enumerate(stages):
        reserved = sum(later.reserved_seconds for later in stages[position + 1 :])
        outcomes[stage.name] = run(stage, deadline - time.monotonic() - reserved)
    return outcomes


def main() -> int:
    deadline = time.monotonic() + TOTAL_SECONDS
    gpu = describe_gpu()
    sanitizer = find_sanitizer()
    processes = min(len(os.sched_getaffinity(0)), MAX_TEST_PROCESSES)
    stages = [
        Stage("tests", shared_pytest(processes, *PYTEST_ARGUMENTS), 0),
        *(sanitizer_stages(sanitizer) if sanitizer else []),
        Stage("benchmarks", [[sys.executable, "-m", "benchmarks.gpu"]], 90),
    ]
    outcomes = run_all(stages, deadline)

    print(f"\n== {gpu} ==")
    for name, outcome in outcomes.items():
        print(f"{name}: {outcome}")
    if not sanitizer:
        print("memcheck, racecheck: NOT RUN, as compute-sanitizer was not found")
    return int(any(outcome != "passed" for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(run_share(*sys.argv[2:]) if sys.argv[1:2] == ["--share"] else main())
