"""`make gpu-check` reports failure when it could not check."""

import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "tools" / "gpu_check.py"
gpu_check = runpy.run_path(str(SCRIPT))


def test_without_a_gpu_it_fails_and_says_why():
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [sys.executable, SCRIPT], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(("Without a GPU", "gpu-check needs CuPy"))


def test_stages_go_on_after_a_failure_and_keep_their_time():
    def stage(name, code, reserved_seconds):
        return gpu_check["Stage"](name, [sys.executable, "-c", code], reserved_seconds)

    stages = [
        stage("hangs", "import time; time.sleep(300)", 0),
        stage("fails", "raise SystemExit(3)", 100),
        stage("passes", "pass", 100),
    ]
    assert gpu_check["run_all"](stages, time.monotonic() + 200) == {
        "hangs": "FAILED: out of time",
        "fails": "FAILED: exit status 3",
        "passes": "passed",
    }


def test_hardware_twin_changes_only_the_back_end():
    twin = gpu_check["hardware_twin"]("tests/test_a.py::test_emulated[emulated-float32]")
    assert twin == "tests/test_a.py::test_emulated[cuda-float32]"
