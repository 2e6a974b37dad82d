"""`make gpu-check` starts with few packages, and reports failure when it could not check."""

import os
import runpy
import subprocess
import sys
import time
import types
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks import gpu as benchmark
from benchmarks.harness import Workload

SCRIPT = Path(__file__).parents[2] / "tools" / "gpu_check.py"
gpu_check = runpy.run_path(str(SCRIPT))
BARE_PACKAGES = ("cupy-cuda13x", "numpy", "scipy", "numba", "torch", "pytest", "hypothesis")


def test_without_a_gpu_it_fails_and_says_why():
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [sys.executable, SCRIPT], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(("Without a GPU", "gpu-check needs CuPy"))


def test_stages_go_on_after_a_failure_and_keep_their_time():
    def stage(name, code, reserved_seconds):
        commands = [[sys.executable, "-c", each] for each in ("pass", code)]
        return gpu_check["Stage"](name, commands, reserved_seconds)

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


def test_the_shares_run_each_selected_test_once(tmp_path, capsys):
    (tmp_path / "test_numbers.py").write_text(
        "import pytest\n@pytest.mark.parametrize('n', range(8))\ndef test_n(n): print(f'<{n}>')"
    )
    commands = gpu_check["shared_pytest"](2, "-qs", "-k", "not [3]", str(tmp_path))
    assert gpu_check["run"](gpu_check["Stage"]("tests", commands, 0), 200) == "passed"
    output = capsys.readouterr().out
    assert [output.count(f"<{n}>") for n in range(8)] == [1, 1, 1, 0, 1, 1, 1, 1]


def modules_beyond(packages):
    """The installed modules that none of these packages brings with it."""
    brought, waiting = {"raggedpc"}, list(packages)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in brought:
            brought.add(name)
            for each in (d for d in metadata.distributions(name=name) if d.requires):
                needs = map(Requirement, each.requires)
                waiting += [n.name for n in needs if not n.marker or n.marker.evaluate()]
    return [
        module
        for module, owners in metadata.packages_distributions().items()
        if brought.isdisjoint(map(canonicalize_name, owners))
        and module not in sys.stdlib_module_names
        and not (SCRIPT.parents[1] / module).exists()
    ]


def test_the_suite_and_the_benchmark_load_with_only_the_promised_packages():
    hidden = modules_beyond(BARE_PACKAGES)
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({hidden})); "
        "import benchmarks.gpu, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    )
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "RAGGEDPC_NO_SKIPS": ""}
    result = subprocess.run(
        [sys.executable, "-c", code, "--collect-only", *gpu_check["PYTEST_ARGUMENTS"]],
        cwd=SCRIPT.parents[1],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr
    assert "could not import 'awkward'" in result.stdout
    for test in (SCRIPT.parents[1] / "tests" / "sanitized_tests.txt").read_text().splitlines():
        assert gpu_check["hardware_twin"](test) in result.stdout


def test_the_benchmark_reaches_its_table(emulated, monkeypatch, capsys):
    """On the emulator, with tiny clouds. SciPy's tree and PyTorch on the CPU play the peers."""
    spatial, torch = pytest.importorskip("scipy.spatial"), pytest.importorskip("torch")
    cupy = sys.modules["cupy"]

    class Tree(spatial.KDTree):
        def __init__(self, points):
            super().__init__(points.get())

        def query(self, points, **options):
            return [cupy.asarray(part) for part in super().query(points.get(), **options)]

    def tiny(*row_splits):
        points = np.random.default_rng(0).random((row_splits[-1], 3), np.float32)
        return lambda: Workload("tiny", points, np.array(row_splits), 0.3, 0.3)

    monkeypatch.setitem(sys.modules, "cupyx.scipy.spatial", types.SimpleNamespace(KDTree=Tree))
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    monkeypatch.setattr(benchmark.workloads, "many_small", tiny(0, 40, 80))
    sizes = {"_COPY_BYTES": 64, "_MAX_REPEATS": 1, "_CDIST_ENTRIES": 1000}
    for name, value in {"uniform": tiny(0, 70), "sweeps": tiny(0, 50, 90), **sizes}.items():
        monkeypatch.setattr(benchmark, name, value)
    benchmark.main()
    output = capsys.readouterr().out
    assert output.count("radius_search, tiny") == 2
    assert "poisson_sample, tiny" in output
    assert "not measured" not in output
