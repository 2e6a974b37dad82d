"""Runs emulated tests with the kernels built under AddressSanitizer and UBSan.

::

    python -m tests.emulator.sanitize tests/test_radius.py -k empty   # any pytest arguments
    python -m tests.emulator.sanitize            # the selection, which must reach every kernel
    python -m tests.emulator.sanitize --select   # choose the selection anew
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from raggedpc._backends.cuda.launcher import load_source
from tests.cuda.cuda_kernels import package_kernels

from . import build, kernels

ROOT = Path(__file__).parents[2]
SELECTION = ROOT / "tests" / "sanitized_tests.txt"
# What it costs to build one more instantiation, next to the seconds that a test takes.
_BUILD_SECONDS = 0.5


def unavailable_reason():
    if reason := build.unavailable_reason():
        return reason
    if not all(os.path.isabs(_library(name)) for name in ("libasan.so", "libubsan.so")):
        return f"the sanitizers' libraries are not installed for {build.COMPILER}"
    return None


def environment():
    """Return the environment of a Python process whose kernels are sanitized."""
    return {
        **os.environ,
        build.SANITIZE_VARIABLE: "1",
        # ASan must see every malloc, and finds the C++ runtime only if that is loaded with it.
        "LD_PRELOAD": f"{_library('libasan.so')} {_library('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0",
    }


def _library(name):
    command = [build.COMPILER, f"-print-file-name={name}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


class _Recorder:
    """A pytest plugin that notes which of the package's kernels each passing test launches."""

    def __init__(self):
        self.kernel_of = {}
        for kernel in package_kernels():
            source = load_source(kernel.file)
            for name in kernel.instantiations:
                self.kernel_of[source, name] = f"{kernel.file}:{kernel.name}"
        self.launches = {}
        self.seconds = {}

    def pytest_runtest_logstart(self):
        kernels.launched.clear()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed:
            self.launches[report.nodeid] = kernels.launched & self.kernel_of.keys()
            self.seconds[report.nodeid] = report.duration

    def kernels_of(self, test):
        return {self.kernel_of[launch] for launch in self.launches[test]}

    def unreached(self, tests):
        return set(self.kernel_of.values()).difference(*map(self.kernels_of, tests))

    def cheap_cover(self):
        """Pick greedily the tests that reach the most new kernels for their cost."""
        chosen, built = [], set()
        while unreached := self.unreached(chosen):
            gains = {
                test: len(self.kernels_of(test) & unreached)
                / (self.seconds[test] + _BUILD_SECONDS * (1 + len(launches - built)))
                for test, launches in self.launches.items()
            }
            if not any(gains.values()):
                break
            chosen.append(max(gains, key=gains.get))
            built |= self.launches[chosen[-1]]
        return sorted(chosen)


class _OnlyTestsWithHardwareTwins:
    """A pytest plugin that keeps the tests which compute-sanitizer can run too."""

    @pytest.hookimpl(tryfirst=True)  # Before `-m emulated` drops the twins.
    def pytest_collection_modifyitems(self, items):
        def function_of(item):
            return item.nodeid.partition("[")[0]

        on_hardware = {function_of(item) for item in items if item.get_closest_marker("cuda")}
        items[:] = [item for item in items if function_of(item) in on_hardware]


def _pytest(arguments, *plugins):
    # A sanitizer ends the process, and its report would be lost with captured descriptors.
    return pytest.main(["-q", "-m", "emulated", "--capture=sys", *arguments], plugins=plugins)


def _report(unreached):
    if unreached:
        print(f"no selected test launches {', '.join(sorted(unreached))}")
        print("run `python -m tests.emulator.sanitize --select`, after adding a test if need be")
    return int(bool(unreached))


def _select(arguments):
    recorder = _Recorder()
    status = _pytest(arguments, recorder, _OnlyTestsWithHardwareTwins())
    chosen = recorder.cheap_cover()
    SELECTION.write_text("".join(f"{test}\n" for test in chosen))
    return _report(recorder.unreached(chosen)) or status


def main(arguments):
    if reason := unavailable_reason():
        return reason
    if arguments[:1] == ["--select"]:
        return _select(arguments[1:])
    if not build.SANITIZING:
        command = [sys.executable, "-m", __spec__.name, *arguments]
        os.execve(sys.executable, command, environment())
    if arguments:
        return _pytest(arguments)
    recorder = _Recorder()
    status = _pytest(SELECTION.read_text().splitlines(), recorder)
    return _report(recorder.unreached(recorder.launches)) or status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
