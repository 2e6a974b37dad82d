"""Arrays stay writable. Whatever is written to them, a call gives an error or an answer."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud
from tests import backends
from tests.backends import host
from tests.safety import calls

ROOT = Path(__file__).resolve().parents[2]
CLOUDS = list(np.random.default_rng(0).random((3, 30, 3), np.float32))
CHANGED = "were changed in place"


@pytest.fixture(params=["numpy", "numba1"])
def pc(request):
    with backends.activated(request.param):
        yield RaggedPointCloud.from_list(CLOUDS)


@pytest.mark.parametrize(
    "name", ["numba2", pytest.param("emulated", marks=[pytest.mark.emulated, pytest.mark.slow])]
)
def test_no_edit_ends_in_a_signal(name):
    with backends.activated(name):  # or skip
        pass
    command = [sys.executable, "-X", "faulthandler", "-m", "tests.safety.edits", name]
    child = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    last_step = child.stdout.splitlines()[-1:]
    assert child.returncode == 0, f"at {last_step}:\n{child.stderr}"
    made, refused = map(int, last_step[0].split())
    assert 100 < refused < made


def test_new_types_and_methods_cannot_be_left_out(monkeypatch, tmp_path):
    def labels():
        with raggedpc.use_backend("numpy"):
            world = calls.make_world(CLOUDS, "cpu", tmp_path)
        return [call.label for call in calls.all_calls(world, with_torch=False)]

    monkeypatch.setattr(RaggedArray, "known", lambda self, k: k, raising=False)
    assert "RaggedArray.known" in labels()
    monkeypatch.setattr(RaggedArray, "novel", lambda self, novelty: novelty, raising=False)
    with pytest.raises(AssertionError, match=r"RaggedArray\.novel its \['novelty'\]"):
        labels()
    monkeypatch.setattr(raggedpc, "Novel", type("Novel", (), {}), raising=False)
    monkeypatch.setattr(raggedpc, "__all__", [*raggedpc.__all__, "Novel"])
    with pytest.raises(AssertionError, match=r"add an object .*Novel"):
        labels()


def test_edited_splits_are_refused_in_derived_batches_too(pc):
    derived, splits = pc.with_attributes(), pc.row_splits
    splits += pc.num_points
    for use in (
        lambda: pc.knn(4),
        lambda: derived.knn(4),
        lambda: RaggedPointCloud.from_list(CLOUDS).radius_search(0.1, queries=pc),
        lambda: pc[0],
        lambda: pc[[2]],
        lambda: pc.cloud_ids,
        lambda: pc.select([0]),
        pc.bounds,
        pc.to_awkward,
        pc.to_list,
    ):
        with pytest.raises(ValueError, match=f"{CHANGED}.*must start at 0, got 90"):
            use()


@pytest.mark.parametrize(
    ("name", "at", "added", "message"),
    [
        ("row_splits", -1, 10**7, "must end at the number of values, 180"),
        ("row_splits", 5, 10**7, "must never decrease"),
        ("indices", slice(None), 20_000, "below 90, but they run from 20000 to 20089"),
        ("indices", 0, -1, "at least 0 and below 90, but they run from -1"),
    ],
)
def test_an_edited_result_is_refused(pc, name, at, added, message):
    neighbors = pc.knn(2)
    getattr(neighbors, name)[at] += added
    for use in (lambda: neighbors.reduce(pc.points, "mean"), neighbors.to_scipy):
        with pytest.raises(ValueError, match=f"{CHANGED}.*{message}"):
            use()


def test_sound_edits_take_effect(pc):
    neighbors = pc.knn(2)
    neighbors.indices[:] = 7
    narrow = dataclasses.replace(neighbors, indices=neighbors.indices.astype(np.int16)[::-1])
    for rows in (neighbors, narrow):
        assert (rows.reduce(pc.points, "mean") == pc.points[7]).all()
    pc.row_splits[1] = 1
    assert pc.knn(2).counts[:2].tolist() == [1, 2]


def test_a_gpu_raises_at_the_wait_that_a_search_has_anyway(emulated):
    pc = emulated.cloud(CLOUDS)
    with pc.points.device:
        pc.row_splits[1] = 1000
    for search in (lambda: pc.knn(2), lambda: pc.radius_search(0.1)):
        with pytest.raises(ValueError, match=f"{CHANGED}.*never decrease"):
            search()


@pytest.mark.parametrize("sizes", [(2, 3), (3, 3, 1), (3, 4)])
def test_group_refuses_the_result_of_another_batch(backend, sizes):
    pc = backend.cloud([range(4), range(3)], np.float32)
    other = backend.cloud([range(size) for size in sizes], np.float32).knn(1)
    if len(sizes) == 3:  # the same points, cut into another number of clouds
        assert host(pc.group(other).source_indices).tolist() == list(range(7))
        return
    with pytest.raises(ValueError, match=r"this batch, whose clouds have 4; 3 points.* of \d; \d"):
        pc.group(other)


@pytest.mark.parametrize("label", [1_700_000_000, 1_700_000_000_000_000, 2**63 - 1])
def test_ids_that_are_labels_point_to_split_by(backend, label):
    points, ids = backend.array(np.zeros((2, 3))), backend.array([0, label])
    with pytest.raises(ValueError, match=f"holds {label:,} for 2 points.*split_by"):
        RaggedPointCloud.from_batch_ids(points, ids)
    with pytest.raises(MemoryError, match="num_clouds="):
        RaggedPointCloud.from_batch_ids(points, ids, num_clouds=label + 2**60)
    assert len(RaggedPointCloud.from_batch_ids(points, backend.array([0, 1000]))) == 1001
