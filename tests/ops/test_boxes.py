import dataclasses
import math
import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._basics.angles import cos_and_sin
from raggedpc._basics.devices import on_device
from tests import scans
from tests.backends import ALL, activated, host, rows
from tests.ops.box_cases import CONVENTIONS, boxes_near, brute_force, in_frames, slots_of, to_camera

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
CUBE = [0, 0, 0, 2, 2, 2, 0]
FEW_ON_CUDA = "raggedpc._backends.cuda.boxes.MAX_TESTS_PER_POINT"
EMULATED_TREE = pytest.param("emulated-tree", marks=pytest.mark.emulated)
CUDA_TREE = pytest.param("cuda-tree", marks=pytest.mark.cuda)


@pytest.fixture(params=[*ALL, "numba2-unsorted", "numba1-sorted", EMULATED_TREE, CUDA_TREE])
def backend(request, monkeypatch):
    """Few boxes are scanned, so more runs force each of Numba's trees and that of CUDA."""
    name, _, tree = request.param.partition("-")
    if tree == "tree":
        monkeypatch.setattr(FEW_ON_CUDA, -1)
    elif tree:
        steps = 10**9 if tree == "unsorted" else -(10**9)
        monkeypatch.setattr("raggedpc._backends.numba.boxes._MAX_TESTS_PER_POINT", -1)
        monkeypatch.setattr("raggedpc._backends.numba.boxes.tree_search._STEPS_PER_BOX", steps)
    with activated(name) as active:
        yield active


def ragged(backend, box_sets):
    return RaggedArray.from_list(box_sets).to(backend.device)


def check(backend, clouds, box_sets, samples=(5,), **options):
    """Both operations against brute force. Returns the rows."""
    expected = brute_force(clouds, box_sets, **options)
    pc, boxes = backend.cloud(clouds), ragged(backend, box_sets)
    assert rows(pc.points_in_boxes(boxes, **options)) == expected
    for num_samples in samples:
        pooled = pc.roi_pool(boxes, num_samples, **options)
        assert host(pooled.counts).tolist() == list(map(len, expected))
        assert host(pooled.indices).tolist() == slots_of(expected, num_samples)
    return expected


def test_the_yaw_turns_counter_clockwise(backend):
    pc = backend.cloud([[[1, 1, 0], [1, -1, 0]]])
    assert rows(pc.points_in_boxes([[0, 0, 0, 4, 1, 1, math.pi / 4]])) == [[0]]


def test_boxes_share_points(backend):
    assert rows(backend.cloud([[0.0]]).points_in_boxes([CUBE, CUBE])) == [[0], [0]]


def test_faces_are_inside_and_sizes_may_be_zero(backend):
    pc = backend.cloud([[1.0, np.nextafter(1, 2), -1.0, 0.0]])
    assert rows(pc.points_in_boxes([CUBE, [0] * 7])) == [[0, 2, 3], [3]]


def test_one_box_in_three_conventions(backend):
    """It is 4 long, 2 wide and 1 high, stands on the ground, and heads along the LiDAR's +y."""
    points = np.array([[10.5, 21.5, 0.75], [11.5, 20, 0.5], [10, 20, -0.25], [10, 18.5, 0.25]])
    for convention, cloud, box in [
        ("center", points, [10, 20, 0.5, 4, 2, 1, math.pi / 2]),
        ("bottom", points, [10, 20, 0, 4, 2, 1, math.pi / 2]),
        ("kitti_camera", to_camera(points), [-20, 0, 10, 1, 2, 4, -math.pi]),
    ]:
        pc, options = backend.cloud([cloud]), {"convention": convention}
        pooled = pc.roi_pool([box], 2, frame="box", **options)
        assert host(pooled.indices).tolist() == [[0, 3]]
        expected = [[[1.5, -0.5, 0.25], [-1.5, 0, -0.25]]]
        np.testing.assert_allclose(host(pooled.points), expected, atol=1e-14)
        assert rows(pc.points_in_boxes([box], margin=(0, 0.6, 0), **options)) == [[0, 1, 3]]
        assert rows(pc.points_in_boxes([box], margin=(0, 0, 0.3), **options)) == [[0, 2, 3]]


@given(
    seed=st.integers(0, 2**32),
    sizes=st.lists(st.tuples(st.sampled_from([0, 1, 7, 33, 300]), st.integers(0, 4)), max_size=4),
    dtype=st.sampled_from([np.float32, np.float64]),
    convention=st.sampled_from(CONVENTIONS),
    margin=st.sampled_from([0.0, 0.5, (0.25, 0, 1)]),
    on_lattice=st.booleans(),
    num_samples=st.sampled_from([1, 6, 70]),
)
def test_random_batches(backend, seed, sizes, dtype, convention, margin, on_lattice, num_samples):
    rng = np.random.default_rng(seed)
    clouds = [rng.normal(0, 2, (size, 3)).astype(dtype) for size, _ in sizes]
    box_sets = [boxes_near(c, m, rng, 4) for c, (_, m) in zip(clouds, sizes, strict=True)]
    if on_lattice:  # many points on faces
        clouds, box_sets = [np.round(c) for c in clouds], [np.round(b) for b in box_sets]
        for boxes in box_sets:
            boxes[:, 6] *= np.pi / 4
    check(backend, clouds, box_sets, [num_samples], convention=convention, margin=margin)


@DTYPES
@pytest.mark.parametrize("offset", [0, 5e6])
def test_points_within_rounding_of_the_faces(backend, dtype, offset):
    rng = np.random.default_rng(1)
    yaw, half = 0.7, np.array([20, 10, 5])
    local = np.clip(rng.uniform(-2, 2, (3000, 3)), -1, 1) * half
    turn = [[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]]
    points = (local @ turn + offset).astype(dtype)
    boxes = np.array([[offset] * 3 + [*(2 * half), yaw]], dtype)
    (row,) = check(backend, [points], [boxes])
    assert 500 < len(row) < 2900


def test_mixed_precisions_compute_in_float64(backend):
    pc, box = backend.cloud([[0.1]], np.float32), [[0, 0, 0, 0.2, 1, 1, 0]]
    assert rows(pc.points_in_boxes(backend.array(box, np.float32))) == [[0]]
    assert rows(pc.points_in_boxes(box)) == [[]]
    assert pc.roi_pool(box, 1, frame="box").points.dtype == np.float32
    utm = backend.cloud([5e6 + np.array([0, 0.1, 0.2])])
    assert rows(utm.points_in_boxes(backend.array([[5e6, 0, 0, 0.3, 1, 1, 0]], "f4"))) == [[0, 1]]


@DTYPES
def test_offsets_that_overflow_are_outside(backend, dtype):
    most = np.finfo(dtype).max
    points = np.random.default_rng(2).choice([-most, -most / 4, 0, most], (200, 3)).astype(dtype)
    boxes = [[x, -x, 0, most, most, most, yaw] for x in (0, most, -most) for yaw in (0, 1, -2)]
    assert all(check(backend, [points], [np.array(boxes, dtype)]))


def hostile(name, size):
    rng = np.random.default_rng(3)
    points = (rng.random((size, 3)) * size ** (1 / 3)).astype(np.float32)
    if name == "outlier":
        points[size // 2] = 1e12
    elif name == "equal points":
        points[:] = 1
    elif name == "two far clusters":
        points[::2, 0] += 1e6
    elif name == "line":
        points = np.outer(np.arange(size)[::-1], [0.5, 0.5, 0]).astype(np.float32)
    huge = np.array([[0, 0, 0, 1e9, 1e9, 1e9, 0.3], [0, 0, 0, size ** (1 / 3), 1e9, 1e9, 0.1]])
    return points, np.vstack([boxes_near(points, 6, rng), huge], dtype=np.float32)


HOSTILE = ["outlier", "equal points", "two far clusters", "line"]


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_shapes_among_tiny_clouds(backend, name):
    (points, boxes), (tiny, few) = hostile(name, 4500), hostile(name, 3)
    check(backend, [tiny, points, tiny[:0], tiny], [few[:2], boxes, few[:1], few[:0]], (1, 100))


@pytest.mark.parametrize("backend", ["numba1", "numba2"], indirect=True)
@pytest.mark.parametrize("shuffled", [False, True])
def test_points_are_sorted_only_if_their_own_order_is_of_no_use(backend, shuffled, monkeypatch):
    from raggedpc._backends.numba.boxes import tree_search as search

    build_tree = mock.Mock(wraps=search.build_tree)
    monkeypatch.setattr(search, "build_tree", build_tree)
    rng, angles = np.random.default_rng(10), np.linspace(0, 60, 20_000)
    spiral = np.stack([np.cos(angles) * angles, np.sin(angles) * angles, angles / 60], axis=1)
    clouds = [spiral[:50], rng.permutation(spiral) if shuffled else spiral, spiral[:9]]
    clouds = [cloud.astype(np.float32) for cloud in clouds]
    box_sets = [boxes_near(cloud, 3 + len(cloud) // 300, rng, 9) for cloud in clouds]
    box_sets[1][-1, 3:6] = 99
    check(backend, clouds, box_sets, (300,))
    assert build_tree.call_count == (4 if shuffled else 2)


def test_many_tiny_clouds(backend):
    rng = np.random.default_rng(4)
    count = 500 if backend.emulator else 100_000
    points = rng.integers(-2, 3, (count, 4, 3)).astype(np.float32)
    boxes = np.tile(np.float32(CUBE), (count, 1, 1))
    pc = RaggedPointCloud(points.reshape(-1, 3), np.arange(count + 1) * 4).to(backend.device)
    result, inside = pc.points_in_boxes(backend.array(boxes)), (np.abs(points) <= 1).all(axis=2)
    np.testing.assert_array_equal(host(result.indices), np.flatnonzero(inside))
    np.testing.assert_array_equal(host(result.counts), inside.sum(axis=1))


def test_pooling_does_not_list_what_it_drops(backend):
    """Off the emulator there are more pairs than 32 bits count, or than memory holds."""
    size, count = (3000, 20) if backend.emulator else (500_000, 200_000)
    pc = backend.cloud([np.zeros((size, 3), np.float32)])
    boxes = backend.array(np.tile(np.float32(CUBE), (count, 1)))
    if backend.name.startswith("numba"):
        boxes = boxes[:5000]
    pooled = pc.roi_pool(boxes, 3)
    assert (host(pooled.counts) == size).all()
    assert (host(pooled.indices) == [0, 1, 2]).all()


@pytest.mark.parametrize("scan", ["sweep", "aerial"])
def test_real_scans(backend, scan):
    points = scans.sweep()[:, :3] if scan == "sweep" else scans.aerial()
    points = points[::3] if backend.emulator else points  # still four levels of the tree
    boxes = boxes_near(points, 12, np.random.default_rng(5), 4 if scan == "sweep" else 60)
    assert max(map(len, check(backend, [points], [boxes], (64,), convention="bottom"))) > 64


def test_kitti_labels_hold_their_objects():
    numbers = {}
    for line in scans.path("lidar/kitti_000000_calib.txt").read_text().strip().splitlines():
        name, values = line.split(":")
        numbers[name] = np.array(values.split(), float).reshape(3, -1)
    matrix = numbers["R0_rect"] @ numbers["Tr_velo_to_cam"]
    pc = RaggedPointCloud(scans.sweep(0)[:, :3] @ matrix[:, :3].T + matrix[:, 3])
    label = scans.path("lidar/kitti_000000_label.txt").read_text().split()
    box = np.array(label[8:15], float)[[3, 4, 5, 0, 1, 2, 6]]
    in_place, one_step_aside = pc.points_in_boxes(
        [box, box + np.array([1.5, -0.3, 0, 0, 0, 0, 0])], convention="kitti_camera"
    ).counts
    assert label[0] == "Pedestrian"
    assert in_place > 300 > 10 * one_step_aside


@DTYPES
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_box_frames_are_the_values_of_the_test(backend, dtype, convention):
    rng = np.random.default_rng(6)
    points = rng.normal(5, 1, (100, 3)).astype(dtype)
    boxes = boxes_near(points, 4, rng, 3)
    boxes[-1, :3] = 99
    pc = backend.cloud([points])
    pooled = pc.roi_pool(backend.array(boxes), 9, convention=convention, frame="box")
    slots = host(pooled.indices)
    expected = np.take_along_axis(in_frames(points, boxes, convention)[0], slots[..., None], 1)
    expected[-1] = 0
    np.testing.assert_array_equal(host(pooled.points), expected, strict=True)
    np.testing.assert_array_equal(host(pc.points), points)


def test_attributes_keep_their_dtype_and_shape(backend):
    rng = np.random.default_rng(7)
    points = rng.normal(size=(40, 3))
    kinds = [("?", ()), ("u1", (3,)), ("f2", (9,)), ("i8", ()), ("f4", (2, 100)), ("c8", (4,))]
    kinds += [("f4", (0,))] + [("U5", ()), ("M8[s]", ()), ("T", ())] * (backend.device == "cpu")
    data = {f"{k}{s}": rng.integers(0, 99, (40, *s)).astype(k) for k, s in kinds}
    pc = RaggedPointCloud(points, attributes=data).to(backend.device)
    pooled = pc.roi_pool([[0, 0, 0, 99, 99, 99, 0], [99, *CUBE[1:]], CUBE], 45)
    assert host(pooled.empty).tolist() == [False, True, False]
    assert list(pooled.attributes) == list(data)
    for name, found in {"points": pooled.points, **pooled.attributes}.items():
        expected = data.get(name, points)[host(pooled.indices)]
        expected[1] = np.zeros((), expected.dtype)
        np.testing.assert_array_equal(host(found), expected, strict=True)
    assert list(pc.roi_pool([CUBE], 1, attributes=["i8()"]).attributes) == ["i8()"]
    assert pc.roi_pool([CUBE], 1, attributes=[]).attributes == {}


def test_every_layout_of_boxes(backend):
    pc, cube = backend.cloud([[0.0, 5.0], [0.0]]), backend.array([CUBE])
    wide = backend.array([[[*CUBE, 9.0]]] * 2)
    with on_device(backend.device):
        layouts = [[[CUBE]] * 2, (cube, cube), wide[:, :, :7], ragged(backend, [[CUBE]] * 2)]
        single = [[CUBE], cube, [cube], [cube[0]]]
    for boxes in layouts:
        assert rows(pc.points_in_boxes(boxes)) == [[0], [2]]
    for boxes in single:
        assert rows(pc[0].points_in_boxes(boxes)) == [[0]]
    uneven = pc.points_in_boxes([[], [CUBE, CUBE]])
    assert (rows(uneven), host(uneven.box_row_splits).tolist()) == ([[2], [2]], [0, 0, 2])


def test_nothing_to_search(backend):
    for clouds, boxes, count in [([], [], 0), ([[0.0]], [], 0), ([[], []], [[CUBE], []], 1)]:
        pc = backend.cloud(clouds, attributes={"a": [np.ones(len(cloud)) for cloud in clouds]})
        assert rows(pc.points_in_boxes(boxes)) == [[]] * count
        pooled = pc.roi_pool(boxes, 2, frame="box")
        assert host(pooled.indices).tolist() == [[-1, -1]] * count
        assert host(pooled.points).tolist() == [[[0] * 3] * 2] * count
        assert pooled.attributes["a"].shape == (count, 2)
        assert len(pooled.box_row_splits) == len(pc) + 1


def test_results_work_with_the_rest():
    pytest.importorskip("awkward")
    pc = RaggedPointCloud.from_list([[[0, 0, 0]], [[9, 0, 0], [1, 0, 0]]])
    pc = pc.with_attributes(score=[1.0, 2.0, 3.0])
    inside, pooled = pc.points_in_boxes([[CUBE], [CUBE]]), pc.roi_pool([[CUBE], [CUBE]], 1)
    assert inside.to_awkward().tolist() == [[[0]], [[1]]]
    assert inside.reduce(pc.attributes["score"], "max").tolist() == [1, 3]
    assert pc.group(inside).points.tolist() == [[0, 0, 0], [1, 0, 0]]
    for result, kind in ((inside, raggedpc.BoxPoints), (pooled, raggedpc.RoiPool)):
        copy = pickle.loads(pickle.dumps(result))
        assert type(copy) is kind
        assert (len(copy), copy.device, copy.indices.ravel().tolist()) == (2, "cpu", [0, 2])
        with pytest.raises(dataclasses.FrozenInstanceError):
            copy.indices = None
    with pytest.raises(TypeError, match="read-only"):
        copy.attributes["score"] = None


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"boxes": [CUBE[:6]]}, ValueError, r"shape \(M, 7\).*\(1, 6\)"),
        ({"boxes": CUBE}, ValueError, r"shape \(M, 7\).*\(7,\)"),
        ({"boxes": 1.0}, ValueError, r"shape \(M, 7\)"),
        ({"boxes": [CUBE, CUBE[:6]]}, ValueError, "rectangular"),
        ({"boxes": [[CUBE]] * 2}, ValueError, "per cloud, 1, got 2"),
        ({"boxes": [[True] * 7]}, TypeError, "boxes must be float32.*bool"),
        ({"boxes": [CUBE, [0, 0, 0, 1, -1, 1, 0]], "margin": 5}, ValueError, ">= 0.*box 1"),
        ({"boxes": [[*CUBE[:6], math.inf]]}, ValueError, "finite, but cloud 0, box 0"),
        ({"boxes": [[math.nan, *CUBE[1:]]]}, ValueError, "finite"),
        ({"boxes": [[0, 0, 0, 1e308, 1, 1, 0]], "margin": 1.7e308}, ValueError, "fit float64"),
        ({"convention": "lidar"}, ValueError, "convention must be one of 'center'"),
        ({"margin": -1}, ValueError, "margin must be finite and >= 0"),
        ({"margin": (1, 1)}, ValueError, "margin must be a number or a triple"),
        ({"num_samples": 0}, ValueError, "num_samples must be at least 1"),
        ({"num_samples": 2.0}, TypeError, "num_samples must be an integer"),
        ({"num_samples": 2**50}, MemoryError, "1 boxes of .* samples would take"),
        ({"frame": "local"}, ValueError, "frame must be one of"),
        ({"attributes": ["colors"]}, ValueError, r"among \[\].*'colors'"),
        ({"attributes": "colors"}, TypeError, "attributes must be a list"),
    ],
)
def test_bad_arguments(backend, arguments, error, message):
    with pytest.raises(error, match=message):
        backend.cloud([[0.0]]).roi_pool(**{"boxes": [CUBE], "num_samples": 1, **arguments})


def test_rows_too_large_to_hold(backend, monkeypatch):
    free = 1200 * 8 - 1  # a byte short of the indices
    for name, value in [("_ALWAYS_FITS", 0), ("_free_on_host", lambda: free)]:
        monkeypatch.setattr(f"raggedpc._basics.memory.{name}", value)
    monkeypatch.setattr("raggedpc._basics.memory._free_on_gpu", lambda *_: free)
    with pytest.raises(MemoryError, match=r"1,200 pairs.*roi_pool"):
        backend.cloud([np.zeros(400)]).points_in_boxes([CUBE] * 3)


def test_mixed_devices(emulated):
    pc, boxes = emulated.cloud([[0.0]]), np.array([CUBE])
    for layout in (boxes, [boxes], list(boxes), RaggedArray.from_list([boxes])):
        with pytest.raises(ValueError, match=r"boxes.* is on cpu"):
            pc.points_in_boxes(layout)


def test_sines_are_accurate_and_the_same_everywhere(backend):
    rng = np.random.default_rng(8)
    angles = np.concatenate([rng.uniform(-7, 7, 999), rng.uniform(-6e6, 6e6, 999), [0, 1e300]])
    with on_device(backend.device):
        cos, sin = map(host, cos_and_sin(backend.array(angles)))
    np.testing.assert_array_equal([cos, sin], cos_and_sin(angles))
    np.testing.assert_allclose(cos[:-1], np.cos(angles[:-1]), rtol=0, atol=2**-51)
    np.testing.assert_allclose(sin[:-1], np.sin(angles[:-1]), rtol=0, atol=2**-51)
    assert (cos[-2], sin[-2]) == (1, 0)
    assert math.hypot(cos[-1], sin[-1]) == pytest.approx(1, abs=1e-15)


def test_launches_and_waits_do_not_follow_the_clouds(emulated):
    costs = []
    for count in (2, 2000):
        points = np.random.default_rng(9).random((4 * count, 3), np.float32)
        pc = RaggedPointCloud(points, np.arange(count + 1) * 4).to(emulated.device)
        boxes = emulated.array(np.tile(np.float32(CUBE), (count, 1, 1)))
        with emulated.emulator.measure() as cost:
            pc.points_in_boxes(boxes)
            pc.roi_pool(boxes, 2)
        costs.append((cost.launches, cost.host_waits))
    assert costs[0] == costs[1]


@pytest.mark.parametrize("name", ["outlier", "equal points"])
def test_work_grows_with_the_input_not_with_boxes_times_points(emulated, monkeypatch, name):
    monkeypatch.setattr(FEW_ON_CUDA, -1)
    costs = []
    for size in (1200, 12_000):
        points, boxes = hostile(name, size)
        pc, boxes = emulated.cloud([points]), emulated.array(np.tile(boxes, (size // 600, 1)))
        with emulated.emulator.measure(work=True) as tree:
            pc.roi_pool(boxes[:1], 4)
        with emulated.emulator.measure(work=True) as cost:
            pc.roi_pool(boxes, 4)
        costs.append(((cost.work - tree.work) / len(boxes), cost.max_thread_work))
    (small_work, small_thread), (large_work, large_thread) = costs
    assert large_work < 4 * small_work  # for each box; a scan would take ten times as much
    assert large_thread < 6 * small_thread
