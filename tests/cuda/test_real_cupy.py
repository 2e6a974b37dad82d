"""Starts the tests in which the real CuPy runs on the host, which no process can undo."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests import ptx

RUNS = {
    "every operation and kernel": "tests.ptx.selection",
    "limits": "pytest -q --ptx tests/cuda/test_limits.py",
    "planted faults": "pytest -q --ptx tests/cuda/test_ptx_faults.py",
    "operators": "pytest -q --ptx -m cuda tests/torch/test_operators.py",
    "demo": "pytest -q --ptx -m ptx tests/cli/test_demo.py",
}


@pytest.mark.parametrize("command", RUNS.values(), ids=RUNS.keys())
def test_on_the_host(command):
    if reason := ptx.unavailable_reason():
        pytest.skip(reason)
    if "tests/torch" in command:
        pytest.importorskip("torch")
    result = subprocess.run(
        [sys.executable, "-m", *command.split()],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
