"""Checks the CUDA back end on a real GPU: tests, compute-sanitizer, then benchmarks.

It runs offline from a bare checkout, and gives up on whatever has not ended after 8 minutes.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TOTAL_SECONDS = 470  # Leaves ten seconds of the eight minutes for starting and reporting.
PYTEST_ARGUMENTS = ("-q", "-m", "cuda", "-p", "no:cacheprovider")

# CuPy's pool carves arrays out of large blocks, within which memcheck sees no overrun.
PYTEST_WITHOUT_POOL = (
    "import sys, cupy, pytest; cupy.cuda.set_allocator(None); sys.exit(pytest.main(sys.argv[1:]))"
)


class Stage(NamedTuple):
    name: str
    command: list[str]
    reserved_seconds: int  # Earlier stages are stopped in time to leave this much.


def describe_gpu() -> str:
    """Return the GPU's name and the versions, or exit with the reason why there is none."""
    try:
        import cupy
    except ImportError as error:
        sys.exit(f'gpu-check needs CuPy ({error}). Install it: pip install "raggedpc[cuda13]"')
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
        Stage(tool, [sanitizer, "--tool", tool, "--error-exitcode", "1", *pytest], 50)
        for tool in ("memcheck", "racecheck")
    ]


def hardware_twin(test: str) -> str:
    function, bracket, parameters = test.partition("[")
    return function + bracket + parameters.replace("emulated", "cuda", 1)


def run(stage: Stage, seconds: float) -> str:
    print(f"\n== {stage.name} ==", flush=True)
    process = subprocess.Popen(stage.command, cwd=ROOT, start_new_session=True)
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return "FAILED: out of time"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # A sanitizer's child would outlive it.
            process.wait()
    return "passed" if status == 0 else f"FAILED: exit status {status}"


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
    stages = [
        Stage("tests", [sys.executable, "-m", "pytest", *PYTEST_ARGUMENTS], 0),
        *(sanitizer_stages(sanitizer) if sanitizer else []),
        Stage("benchmarks", [sys.executable, "-m", "benchmarks.gpu"], 90),
    ]
    outcomes = run_all(stages, deadline)

    print(f"\n== {gpu} ==")
    for name, outcome in outcomes.items():
        print(f"{name}: {outcome}")
    if not sanitizer:
        print("memcheck, racecheck: NOT RUN, as compute-sanitizer was not found")
    return int(any(outcome != "passed" for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
