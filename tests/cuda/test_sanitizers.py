"""Conformance tests that together launch every kernel pass under AddressSanitizer and UBSan."""

import subprocess
import sys

import pytest

from tests.emulator import sanitize


@pytest.mark.slow
@pytest.mark.emulated
def test_every_kernel_runs_clean():
    if reason := sanitize.unavailable_reason():
        pytest.skip(reason)
    result = subprocess.run(
        [sys.executable, "-m", sanitize.__name__], cwd=sanitize.ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
