"""`make gpu-check` starts with few packages, and reports failure when it could not check."""

import json
import os
import runpy
import subprocess
import sys
import time
import types
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import raggedpc
from benchmarks import gpu as benchmark

SCRIPT = Path(__file__).parents[2] / "tools" / "gpu_check.py"
gpu_check = runpy.run_path(str(SCRIPT))
BARE_PACKAGES = (
    "cupy-cuda13x",
    "numpy",
    "scipy",
    "numba",
    "psutil",
    "filelock",
    "pytest",
    "hypothesis",
)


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
        stage("is slow", "import time; time.sleep(300)", 0)._replace(max_seconds=0),
        stage("fails", "raise SystemExit(3)", 100),
        stage("passes", "pass", 100),
    ]
    assert dict(gpu_check["run_all"](stages, time.monotonic() + 200)) == {
        "hangs": "FAILED: out of time",
        "is slow": "FAILED: out of time",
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
    assert "could not import 'torch'" in result.stdout
    for test in [*gpu_check["tests_of_every_kernel"](), *gpu_check["SMOKE_TESTS"]]:
        assert test in result.stdout


def test_the_benchmark_reaches_its_table(emulated, monkeypatch, capsys, tmp_path):
    """On the emulator, with tiny clouds. SciPy's tree and PyTorch on the CPU play the peers."""
    spatial, torch = pytest.importorskip("scipy.spatial"), pytest.importorskip("torch")
    cupy = sys.modules["cupy"]

    class Tree(spatial.KDTree):
        def __init__(self, points):
            super().__init__(points.get())

        def query(self, points, **options):
            return [cupy.asarray(part) for part in super().query(points.get(), **options)]

    monkeypatch.setitem(sys.modules, "cupyx.scipy.spatial", types.SimpleNamespace(KDTree=Tree))
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    for name, value in {"_MAX_REPEATS": 1, "_CDIST_ENTRIES": 10**4, "_NUM_SWEEPS": 2}.items():
        monkeypatch.setattr(benchmark, name, value)
    record = tmp_path / "record.json"
    with raggedpc.use_backend("numpy"):
        benchmark.main(["--scale", "2048", "--record", str(record)])
    rows, output = json.loads(record.read_text())["benchmarks"], capsys.readouterr().out
    assert len({row["case"].partition("(")[0] for row in rows}) == 6
    assert all(f"{row['case']}: " in output and row["seconds"] > 0 for row in rows)
    assert [len(row["peers"]) for row in rows[:3]] == [2, 2, 0]
    assert "not measured" not in output


def test_a_wrong_answer_or_an_error_gets_no_time_and_stops_nothing(emulated, monkeypatch, tmp_path):
    cube = benchmark.uniform(4096)
    case = benchmark.Case(cube, "knn", (2,), ("indices",))

    class Wrong(benchmark.Case):
        def call_on(self, device):
            return case._replace(arguments=(2 if device == "cpu" else 3,)).call_on(device)

    monkeypatch.setattr(
        benchmark, "cases", lambda _: [Wrong(*case), case._replace(method="?"), case]
    )
    record = tmp_path / "record.json"
    with pytest.raises(SystemExit, match="2 cases failed"), raggedpc.use_backend("numpy"):
        benchmark.main(["--scale", "4096", "--record", str(record)])
    wrong, broken, right = json.loads(record.read_text())["benchmarks"]
    assert right["seconds"] > 0
    assert wrong["seconds"] is broken["seconds"] is right["failure"] is None
    assert "indices are not the CPU path's" in wrong["failure"]
    assert "AttributeError" in broken["failure"]


def test_the_page_is_made_from_a_record():
    row = {
        "case": "knn",
        "result": "8 indices",
        "failure": None,
        "peers": [],
        "target_seconds": 3e-3,
    }
    record = {
        "device": "Some GPU",
        "date": "2000-01-02",
        "commit": "abc123",
        "versions": {"CuPy": "14.2.0", "CUDA driver": None},
        "stages": {"tests": "FAILED: out of time"},
        "benchmarks": [
            row | {"seconds": seconds, "share_of_copy_bandwidth": seconds and 0.25}
            for seconds in (2e-3, 4e-3, None)
        ],
    }
    head, _, _, _, met, missed, untimed, _, stage = benchmark.page(record).splitlines()
    assert head == "Run on Some GPU, 2000-01-02, at commit abc123, with CuPy 14.2.0."
    assert all(cell in met for cell in ("2 ms", "3 ms (met)", "25.0%"))
    assert "3 ms (missed)" in missed
    assert "not timed" in untimed
    assert "(m" not in untimed
    assert stage == "- tests: FAILED: out of time"
