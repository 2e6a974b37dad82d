"""Batches and results on their way through a DataLoader, and to a device."""

import collections

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

import raggedpc
import raggedpc.torch as rt
from raggedpc import Boxes, RaggedArray, RaggedPointCloud
from tests import backends
from tests.cuda.operations import contents
from tests.torch.cases import random_batch, skip_without_cuda_tensors


@pytest.fixture(autouse=True)
def twins():
    with raggedpc.use_backend("numpy"):
        yield


def results_of(pc):
    rows = [np.c_[cloud[:2], np.ones((len(cloud[:2]), 4))] for cloud in pc.to_list()]
    boxes = Boxes.from_list(rows, attributes={"score": [row[:, 0] for row in rows]})
    return {
        "pc": pc.with_attributes(height=pc.points[:, 2]),
        "ragged": RaggedArray(pc.points, pc.row_splits),
        "boxes": boxes,
        "nearest": pc.knn(3, queries=pc.farthest_point_sample(2), index_dtype="int32"),
        "within": pc.radius_search(0.8),
        "voxels": pc.voxelize(1.0, max_points=2),
        "inside": pc.points_in_boxes(boxes),
        "geometry": pc.local_geometry(k=4),
        "planes": pc.fit_plane(0.1, iterations=2),
    }


def everything():
    pc = random_batch(9, 0, 5)
    results = results_of(pc)
    assert len(results["voxels"].inverse)  # now it is cached
    return results | {
        "selection": pc.select([1, 12]),
        "pool": results["pc"].roi_pool(results["boxes"], 4),
        "registration": pc.register(pc, 1.0, method="point_to_point", max_iterations=1),
    }


def assert_same(found, expected):
    assert list(map(type, found.values())) == list(map(type, expected.values()))
    found, expected = (dict(contents(each)) for each in (found, expected))
    assert found.keys() == expected.keys()
    for path, array in found.items():
        np.testing.assert_array_equal(array, expected[path], path, strict=True)


@pytest.mark.parametrize("backend", ["numpy", backends.EMULATED], indirect=True)
def test_results_are_joined_as_if_computed_on_the_joined_batch(backend):
    pc = random_batch(9, 0, 30, 1, 12)
    samples = [results_of(pc[part]) for part in np.s_[:1, 1:2, 2:4, 4:]]
    moved = [{name: each.to(backend.device) for name, each in sample.items()} for sample in samples]
    batch, expected = rt.collate(moved), results_of(pc)
    assert_same(batch, expected)
    assert_same({"": batch["nearest"].invert()}, {"": expected["nearest"].invert()})


def test_indices_widen_where_int32_cannot_hold_the_joined_batch():
    rows = random_batch(1).knn(1, index_dtype="int32")
    vars(rows).update(_num_points=2**31 - 1, _point_row_splits=np.array([0, 2**31 - 1]))
    assert rt.collate([rows] * 3).indices.tolist() == [0, 2**31 - 1, 2**32 - 2]


def test_results_that_cannot_be_joined(emulated):
    pc = random_batch(4)
    with pytest.raises(ValueError, match=r"distances in all .* in sample 0 and not in sample 1"):
        rt.collate([pc.knn(1), pc.radius_search(1.0)])
    with pytest.raises(ValueError, match="a Neighbors in sample 0 and a Voxels in sample 1"):
        rt.collate([pc.knn(1), pc.voxelize(1.0)])
    with pytest.raises(ValueError, match="is on cuda:1, but"):
        rt.collate([pc.knn(1), pc.knn(1).to(emulated.device)])
    with pytest.raises(TypeError, match="call roi_pool on the batch"):
        rt.collate([pc.roi_pool([[1, 1, 1, 2, 2, 2, 0]], 2)])


def test_collate_keeps_the_structure():
    Pair = collections.namedtuple("Pair", "boxes name")

    def sample(count):
        pc = RaggedPointCloud(np.ones((count, 3)), attributes={"label": np.full(count, count)})
        boxes = RaggedArray.from_list([np.ones((count + 1, 7))])
        return {"scan": (pc, count), "extra": [Pair(boxes, f"scan {count}"), np.eye(4)]}

    batch = rt.collate([sample(2), sample(0), sample(1)])
    assert isinstance(batch["scan"], tuple)
    (pc, counts), (pair, poses) = batch["scan"], batch["extra"]
    assert pc.counts.tolist() == counts.tolist() == [2, 0, 1]
    assert pc.attributes["label"].tolist() == [2, 2, 1]
    assert pair.boxes.counts.tolist() == [3, 1, 2]
    assert pair.name == ["scan 2", "scan 0", "scan 1"]
    assert poses.shape == (3, 4, 4)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "at least one"),
        ([{"a": 1}, {"a": 1, "b": 2}], r"keys \['a', 'b'\] in sample 1"),
        ([(1, 2), (1,)], "a sequence of 1"),
        ([{"y": np.ones(2)}, {"y": np.ones(3)}], r"samples\[i\]\['y'\] .* attributes"),
    ],
)
def test_collate_refuses_unlike_samples(samples, message):
    with pytest.raises(ValueError, match=message):
        rt.collate(samples)


def test_every_type_but_an_index_can_be_moved():
    kinds = {x for name in raggedpc.__all__ if isinstance(x := getattr(raggedpc, name), type)}
    assert kinds - set(map(type, everything().values())) == {raggedpc.RadiusIndex, raggedpc.Dataset}


@pytest.mark.parametrize("non_blocking", [False, True])
def test_to_a_gpu_and_back(emulated, non_blocking):
    results, moved = everything(), {}
    for name, result in results.items():
        with emulated.emulator.measure() as cost:
            moved[name] = result.to(torch.device(emulated.device), non_blocking=non_blocking)
        assert cost.host_waits == (not non_blocking)
        assert (result.device, moved[name].device) == ("cpu", emulated.device)
    assert_same(moved, results)
    assert moved["voxels"].inverse.device.id == moved["pool"].attributes["height"].device.id == 1
    assert_same({name: each.to("cpu") for name, each in moved.items()}, results)
    assert results["within"].to("cpu").indices is results["within"].indices
    with pytest.raises(TypeError, match="non_blocking must be True or False"):
        results["pc"].to("cpu", torch.float32)


def test_lightning_moves_a_batch(emulated):
    move = pytest.importorskip("lightning_fabric.utilities").move_data_to_device
    results = everything()
    (moved,), name = move(([results], "name"), emulated.device)
    assert {each.device for each in moved.values()} == {emulated.device}
    assert_same(move(moved, torch.device("cpu")), results)
    assert name == "name"


def test_a_loader_s_pinning_reaches_every_array(monkeypatch):
    """PyTorch's allocator is a mock here, and the function is the one that a DataLoader calls."""
    results, blocks, empty = everything(), [], torch.empty

    def allocate(*shape, pin_memory, **options):
        assert pin_memory
        blocks.append(empty(*shape, **options))
        return blocks[-1]

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert results["pc"].pin_memory() is results["pc"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "empty", allocate)
    pinned = pin_memory(results)
    assert_same(pinned, results)
    pc, starts = pinned["pc"], {block.data_ptr() for block in blocks}
    arrays = [pc.points, pc.row_splits, pc.attributes["height"], pinned["voxels"].coords]
    assert {array.ctypes.data for array in arrays} <= starts
    named = results["pc"].with_attributes(name=["a"] * pc.num_points).pin_memory()
    assert named.attributes["name"][0] == "a"


@pytest.mark.cuda
def test_a_loader_pins_for_a_gpu():
    skip_without_cuda_tensors()
    samples = [results_of(random_batch(9))] * 2
    (batch,) = DataLoader(samples, batch_size=2, collate_fn=rt.collate, pin_memory=True)
    assert rt.as_tensor(batch["pc"].points).is_pinned()
    moved = {name: each.to("cuda", non_blocking=True) for name, each in batch.items()}
    assert_same(moved, rt.collate(samples))
