"""The demo command, and the frame that all commands share."""

import functools
import subprocess
import sys

import numpy as np
import pytest

from raggedpc.datasets import simulated_lidar
from tests import scans

CliRunner = pytest.importorskip("click.testing").CliRunner

from raggedpc._cli import demo, main  # noqa: E402


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def counts_of(name, output):
    (line,) = [line for line in output.splitlines() if line.startswith(name)]
    return [int(cell.replace(",", "")) for cell in line.removeprefix(name).split()]


def write_sweep(path, xs):
    rows = np.zeros((len(xs), 4), np.float32)
    rows[:, 0] = xs
    rows.tofile(path)
    return path


@pytest.fixture
def small_scene(monkeypatch):
    simulate = functools.partial(simulated_lidar, num_beams=8)
    monkeypatch.setattr(demo, "simulated_lidar", simulate)
    return simulate()


def test_without_files_the_scene_is_called_simulated(small_scene):
    result = invoke("demo", "--radius", 0.5)
    assert result.exit_code == 0
    assert "Data: simulated" in result.output
    assert "Back end: Numba" in result.output
    cloud, boxes = small_scene.clouds[1], small_scene.boxes[1]
    assert counts_of("simulated sweep 1", result.output) == [
        cloud.num_points,
        cloud.count_neighbors(0.5).sum(),
        cloud.poisson_sample(0.3).num_points,
        len(boxes),
        cloud.points_in_boxes(boxes).counts.sum(),
    ]


@pytest.mark.filterwarnings("ignore:.*finite")
@pytest.mark.parametrize(("backend", "shown"), [("numba", "Numba"), ("numpy", "NumPy twins")])
def test_files_get_boxes_laid_over_them(tmp_path, backend, shown):
    files = {"a.bin": [0, 0.05, 20], "empty.bin": [float("nan")], "b.bin": [0]}
    paths = [write_sweep(tmp_path / name, xs) for name, xs in files.items()]
    output = invoke("demo", *paths, "--backend", backend).output
    assert f"Back end: {shown}" in output
    assert "boxes are laid over the points" in output
    assert "simulated" not in output
    assert counts_of("a.bin", output) == [3, 5, 2, 3, 5]
    assert counts_of("empty.bin", output) == [0, 0, 0, 0, 0]
    assert counts_of("batch", output) == [4, 6, 3, 4, 6]


def test_files_need_not_share_their_attributes(tmp_path):
    np.save(tmp_path / "bare.npy", np.zeros((2, 3)))
    output = invoke("demo", write_sweep(tmp_path / "a.bin", [0]), tmp_path / "bare.npy").output
    assert counts_of("batch", output)[:2] == [3, 5]


def test_real_sweeps():
    paths = [scans.path(f"lidar/kitti_00000{number}.bin") for number in (0, 1)]
    assert counts_of("kitti_000001.bin", invoke("demo", *paths).output)[:2] == [120_268, 991_454]


def test_bad_input_gives_one_message(tmp_path):
    for arguments, expected in [
        (["--radius", -1], "--radius"),
        (["--spacing", "nan"], "--spacing"),
        ([tmp_path / "absent.bin"], "absent.bin"),
    ]:
        result = invoke("demo", *arguments)
        assert result.exit_code != 0
        assert expected in result.output.partition("Error:")[2]


@pytest.fixture
def tiny_sweep(tmp_path):
    return write_sweep(tmp_path / "line.bin", np.arange(40) / 16)


def test_cuda_s_indices_are_compared_with_the_cpu_s(emulated, tiny_sweep, monkeypatch):
    assert (
        "All indices are the CPU path's" in invoke("demo", "--backend", "cuda", tiny_sweep).output
    )
    sample = demo.RaggedPointCloud.poisson_sample
    monkeypatch.setattr(
        demo.RaggedPointCloud,
        "poisson_sample",
        lambda pc, spacing: sample(pc, spacing, seed=int(pc.device == "cpu")),
    )
    result = invoke("demo", "--backend", "cuda", tiny_sweep)
    assert result.exit_code == 1
    assert "poisson_sample(0.3) gives other source_indices" in result.output


@pytest.mark.ptx
def test_on_the_host_it_says_so_and_gives_no_time(tiny_sweep):
    output = invoke("demo", "--backend", "cuda", tiny_sweep).output
    assert "the host (not a GPU)" in output
    assert "All indices are the CPU path's" in output
    assert output.count("not timed") == 3
    assert " ms" not in output


def test_cuda_without_cupy_says_what_to_install(small_scene, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    result = invoke("demo", "--backend", "cuda")
    assert result.exit_code == 1
    assert "pip install" in result.output


@pytest.mark.parametrize("error", [ValueError, TypeError, OSError, ImportError, MemoryError])
def test_user_errors_have_no_traceback(monkeypatch, error):
    def fail():
        raise error("what went wrong")

    monkeypatch.setattr(demo, "simulated_lidar", fail)
    result = invoke("demo")
    assert (result.exit_code, result.output) == (1, "Error: what went wrong\n")


def test_bugs_keep_their_traceback(monkeypatch):
    monkeypatch.setattr(demo, "simulated_lidar", lambda: {}["key"])
    with pytest.raises(KeyError):
        invoke("demo")


def test_unknown_command():
    result = invoke("__init__")
    assert result.exit_code == 2
    assert "No such command" in result.output


def test_help_lists_every_command_without_a_heavy_import():
    arguments = [sys.executable, "-X", "importtime", "-m", "raggedpc", "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    listed = [line.split()[0] for line in done.stdout.partition("Commands:\n")[2].splitlines()]
    assert listed == [
        *("doctor", "demo", "info", "convert", "process", "merge", "tile"),
        "view",
        "compile",
    ]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"numba", "cupy", "awkward", "torch", "dask", "plotly"}
