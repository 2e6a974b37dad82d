"""Inputs that reach each path of the CUDA kernels for samples, voxels and boxes."""

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._backends.cuda import boxes as cuda_boxes
from raggedpc._backends.cuda import farthest_point_sample, marks, poisson_sample
from raggedpc._basics.devices import on_device
from raggedpc._ops.box_frames import as_boxes
from tests import backends
from tests.backends import host

BOX = [0.5, 0.5, 0.5, 0.6, 0.5, 0.4, 0.3]
OPERATIONS = {
    "poisson": lambda pc: pc.poisson_sample(0.2).source_indices,
    "farthest": lambda pc: pc.farthest_point_sample(40).source_indices,
    "pool": lambda pc: pc.roi_pool([[BOX]] * len(pc), 9, frame="box").indices,
    "boxes": lambda pc: pc.points_in_boxes([[BOX]] * len(pc)).indices,
    "voxelize": lambda pc: pc.voxelize(0.2).indices,
    "downsample": lambda pc: pc.voxel_downsample(0.2).points,
}


@pytest.fixture(params=[backends.EMULATED, backends.CUDA])
def gpu(request):
    with backends.activated(request.param) as active:
        yield active


def assert_as_the_twin(gpu, pc, operation):
    """`operation` gives a list of arrays."""
    with raggedpc.use_backend("numpy"):
        expected = operation(pc)
    for found, wanted in zip(operation(pc.to(gpu.device)), expected, strict=True):
        np.testing.assert_array_equal(host(found), wanted, strict=True)


def random_batch(counts, dtype=np.float32):
    points = np.random.default_rng(0).random((sum(counts), 3)).astype(dtype)
    return RaggedPointCloud(points, np.cumsum([0, *counts]))


@pytest.mark.parametrize(("size", "warps"), [(1, 9), (256, 9), (257, 9), (9001, 99), (9001, 5)])
def test_marks_are_listed_in_order(gpu, monkeypatch, size, warps):
    monkeypatch.setattr(marks, "_MAX_WARPS", warps)
    flags = np.random.default_rng(size).random(size) < 0.7
    total, runs = gpu.array([0]), gpu.array(np.zeros(size, np.int32))
    with on_device(gpu.device):
        found = marks.Marks(gpu.array(flags), total).positions(int(host(total)[0]), runs)
    np.testing.assert_array_equal(host(found), np.flatnonzero(flags))
    np.testing.assert_array_equal(host(runs), np.cumsum(flags) - 1)


@pytest.mark.parametrize("convention", ["center", "bottom", "kitti_camera"])
@pytest.mark.parametrize("dtypes", ["f4 f4", "f8 f4", "f4 f8", "f4 f2", "f8 i4"])
def test_frames_have_the_bits_of_the_twin(gpu, convention, dtypes):
    rng = np.random.default_rng(1)
    of_points, of_boxes = dtypes.split()
    boxes = rng.uniform(0, 9, (600, 7))
    boxes[:, 6] = rng.uniform(-7, 7, 600)
    boxes[:17, 6] = np.arange(-8, 9) * np.pi / 4
    if of_boxes in ("f4", "f8"):
        boxes[300:, 6] *= 10.0 ** rng.integers(0, 37, 300)

    def frames(pc):
        rows = RaggedArray(boxes.astype(of_boxes), [0, 600]).to(pc.device)
        return [as_boxes(rows, pc._ragged, convention, [0.1, 0.2, 0.3]).frames.view(np.uint32)]

    assert_as_the_twin(gpu, random_batch([1], of_points), frames)


@pytest.mark.parametrize("way", ["scan", "tree"])
def test_boxes_in_clouds_of_many_pieces(gpu, monkeypatch, way):
    monkeypatch.setattr(cuda_boxes, "MAX_TESTS_PER_POINT", 10**9 if way == "scan" else -1)
    counts = [1025, 0, 33_000 if way == "scan" else 1100, 1024, 7]
    few, none = [0.5, 0.5, 0.5, 0.1, 0.1, 0.1, 1], [9, 9, 9, 1, 1, 1, 0]
    boxes = [[BOX], [BOX], [few, none, [0, 0, 0, 9, 9, 0.2, 2]], [[0, 0, 0, 9, 9, 9, 0]], []]

    def search(pc):
        inside, pooled = pc.points_in_boxes(boxes), pc.roi_pool(boxes, 70, frame="box")
        return inside.indices, inside.row_splits, pooled.indices, pooled.counts, pooled.points

    assert_as_the_twin(gpu, random_batch(counts), search)


def test_boxes_are_scanned_only_while_they_are_few(emulated):
    pc = random_batch([64]).to(emulated.device)
    for surplus in (0, 1):
        with emulated.emulator.measure() as cost:
            pc.roi_pool([BOX] * (cuda_boxes.MAX_TESTS_PER_POINT + surplus), 1)
        assert ("find_members" in cost.kernels) == (surplus == 0)


@pytest.mark.parametrize(
    "spans",
    [(2**10, 2**10, 2**11), (2**10, 2**10, 2**11 + 1), (1, 2**31, 1), (2**21, 2**21, 2**21 - 1),
     (2**21, 2**21, 2**21), (2**63, 1, 1)],
)  # fmt: skip
def test_voxels_whose_keys_just_fit_or_just_do_not(gpu, spans):
    corners = np.random.default_rng(2).integers(0, 2, (60, 3)) * (np.array(spans, float) - 1)

    def voxelize(pc):
        voxels = pc.voxelize(1.0, origin=[2.0**62 if spans[0] > 2**53 else 5.0, 0, -3])
        return voxels.coords, voxels.indices, voxels.row_splits, voxels.voxel_row_splits

    assert_as_the_twin(gpu, RaggedPointCloud(corners, [0, 30, 60]), voxelize)


def test_picks_are_planned_for_more_clouds_than_a_block_has_threads(gpu):
    rng = np.random.default_rng(3)
    counts = rng.integers(0, 4, 2100)
    wanted = (rng.integers(0, 5, 2100) * (rng.random(2100) < 0.05)).tolist()

    def sample(pc):
        picked = pc.farthest_point_sample(wanted, start=(counts // 2).tolist())
        return picked.source_indices, picked.row_splits

    assert_as_the_twin(gpu, random_batch(counts), sample)


def test_a_warp_a_block_and_a_walk_each_end_with_duplicates(gpu, monkeypatch):
    monkeypatch.setattr(farthest_point_sample, "POINTS_PER_WALK", 300)
    counts = [256, 257, 0, 1100]
    pc = RaggedPointCloud(np.rint(random_batch(counts).points), np.cumsum([0, *counts]))
    assert_as_the_twin(gpu, pc, lambda pc: [pc.farthest_point_sample(70, start=9).source_indices])


@pytest.mark.parametrize(
    ("max_queue", "paying_share"),
    [(10**6, 0.75), (3, 1.0), (3, 0.0)],
    ids=["short", "more", "long"],
)
def test_each_way_to_finish_a_poisson_sample(gpu, monkeypatch, max_queue, paying_share):
    """Few rounds leave several batches for a block, in which the order matters."""
    monkeypatch.setattr(poisson_sample, "_ROUNDS_PER_CHECK", 2)
    monkeypatch.setattr(poisson_sample, "MAX_QUEUE", max_queue)
    monkeypatch.setattr(poisson_sample, "_PAYING_SHARE", paying_share)

    def sample(pc):
        kept = pc.poisson_sample([0.06, 1.0, 0.2, 0.1], seed=2**64 - 1)
        return kept.source_indices, kept.row_splits

    assert_as_the_twin(gpu, random_batch([4000, 0, 300, 1]), sample)


@pytest.mark.parametrize("split", [-(2**62), 151, 2**40])
@pytest.mark.parametrize("name", OPERATIONS)
def test_edited_splits_are_refused(backend, name, split):
    pc = random_batch([100, 50, 50]).to(backend.device)
    with on_device(backend.device):
        pc.row_splits[1] = split
    with pytest.raises(ValueError, match=r"the batch were changed in place.*never decrease"):
        OPERATIONS[name](pc)


def test_edited_splits_of_boxes_are_refused(backend):
    pc = random_batch([100, 50]).to(backend.device)
    boxes = RaggedArray.from_list([[BOX], [BOX]]).to(backend.device)
    with on_device(backend.device):
        boxes.row_splits[2] = 2**40
    with pytest.raises(ValueError, match=r"boxes were changed in place.*end at"):
        pc.roi_pool(boxes, 4)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", OPERATIONS)
def test_points_that_are_no_longer_finite_give_rows_of_the_batch(gpu, name, value):
    pc = random_batch([300, 50]).to(gpu.device)
    with on_device(gpu.device):
        pc.points[::3] = value
    if name in ("voxelize", "downsample"):
        with pytest.raises(ValueError, match="int64 cannot hold"):
            OPERATIONS[name](pc)
    else:
        rows = host(OPERATIONS[name](pc))
        assert 0 <= rows.min() <= rows.max() < 350


def test_the_tree_counts_and_lists_the_same_points_among_nan(gpu, monkeypatch):
    """A node that is counted whole must hold no NaN, or pooling would look for it for ever."""
    monkeypatch.setattr(cuda_boxes, "MAX_TESTS_PER_POINT", 0)
    pc, everything = random_batch([200]).to(gpu.device), [[0.5, 0.5, 0.5, 2, 2, 2, 0.3]]
    with on_device(gpu.device):
        pc.points[1::2, 1] = np.nan
    assert host(pc.points_in_boxes(everything).indices).tolist() == list(range(0, 200, 2))
    assert host(pc.roi_pool(everything, 4).indices).tolist() == [[0, 2, 4, 6]]
