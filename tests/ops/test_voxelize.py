import dataclasses
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raggedpc
from raggedpc import RaggedPointCloud
from tests import scans
from tests.backends import host, rows


def check(backend, clouds, size, origin=0.0):
    """Compare every field with `numpy.unique`."""
    pc = backend.cloud(clouds)
    voxels = pc.voxelize(size, origin=origin)
    ids = host(pc.cloud_ids)
    size, origin = (np.broadcast_to(np.asarray(v, float), (len(pc), 3)) for v in (size, origin))
    cells = np.floor((host(pc.points).astype(float) - origin[ids]) / size[ids]).astype(np.int64)
    unique, inverse, counts = np.unique(
        np.column_stack([ids, cells]), axis=0, return_inverse=True, return_counts=True
    )
    expected = {
        "coords": unique[:, 1:],
        "inverse": inverse.ravel(),
        "counts": counts,
        "indices": np.argsort(inverse.ravel(), kind="stable"),
        "voxel_row_splits": np.searchsorted(unique[:, 0], np.arange(len(pc) + 1)),
    }
    for name, values in expected.items():
        np.testing.assert_array_equal(host(getattr(voxels, name)), values, name, strict=True)
    return voxels


@given(
    counts=st.lists(st.sampled_from([0, 1, 4, 30, 200]), max_size=5),
    dtype=st.sampled_from([np.float32, np.float64]),
    size=st.sampled_from([1e-15, 1e-6, 0.01, 0.1, 1.0, 1e30]),
    shape=st.sampled_from(["number", "triple", "per cloud"]),
)
def test_matches_unique(backend, counts, dtype, size, shape):
    rng = np.random.default_rng(len(counts))
    clouds = [rng.normal(size=(n, 3)).round(1).astype(dtype) for n in counts]  # many on faces
    dims = {"number": (), "triple": (3,), "per cloud": (len(counts), 3)}[shape]
    sizes, origins = size * rng.integers(1, 4, dims), rng.integers(-2, 3, dims) / 10
    if shape == "per cloud" and not counts:
        sizes = origins = 1.0
    check(backend, clouds, np.asarray(sizes).tolist(), np.asarray(origins).tolist())


@pytest.mark.parametrize(
    ("load", "size"), [(scans.sweep, 0.1), (scans.room, 0.05), (scans.aerial, 6.0)]
)
def test_real_scans(backend, load, size):
    check(backend, [load()[:: 20 if backend.emulator else 2, :3]], size)


def test_cell_index_overflow(backend):
    assert len(check(backend, [[3e7, 3e7 + 1]], 0.01)) == 2


def test_rounds_down_not_toward_zero(backend):
    assert host(check(backend, [[-0.4, 0.3]], 1).coords).tolist() == [[-1, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize("size", [0.3, 1e-3, 2e-7])
def test_far_outliers(backend, size):
    points = np.random.default_rng(0).normal(size=(2000, 3)).round(1)
    points[[5, 700, 1500]] = [[1e12, 1e12, 1e12], [0, -1e12, 0], [0, 0, 1e12]]
    check(backend, [points[:3], points], size)


@pytest.mark.parametrize("bulk", [-(2.0**62), 0, 2.0**62])
def test_far_points_keep_their_order_on_both_sides_of_the_bulk(backend, bulk):
    rng = np.random.default_rng(0)
    points = bulk + 1024 * rng.integers(0, 5, (3000, 3))
    far = [-(2.0**63), -(2.0**63) + 1024, bulk - 1024, bulk + 5120, 2.0**63 - 1024]
    points[1:300:3] = rng.choice([*far, bulk], (100, 3))
    check(backend, [points[:100], points[100:]], 1)


@pytest.mark.parametrize("side", [2**17, 2**18, 2**26, 2**52])
def test_neighbouring_voxels_stay_apart_in_a_huge_box(backend, side):
    far = [[side, side, side - step] for step in (0, 1, 2)]
    assert len(check(backend, [np.array([*far, [0, 0, 0]], float)], 1)) == 4


def test_spans_all_of_int64(backend):
    voxels = check(backend, [[2.0**63 - 1024, 0, -(2.0**63)]], 1)
    assert host(voxels.coords)[:, 0].tolist() == [-(2**63), 0, 2**63 - 1024]


@pytest.mark.parametrize(("x", "size"), [(2.0**63, 1), (-1e12, 1e-9), (1e300, 1e-300)])
@pytest.mark.parametrize("method", ["voxelize", "voxel_downsample", "morton_sort"])
def test_beyond_int64_is_an_error(backend, x, size, method):
    with pytest.raises(ValueError, match=r"voxel_size.*cloud 2, row 2 .*int64"):
        getattr(backend.cloud([[0.0, 0.0], [], [x]]), method)(size)


def test_equal_points_and_tiny_clouds(backend):
    assert len(check(backend, [np.ones((3000, 3))], 0.5)) == 1
    check(backend, list(np.random.default_rng(0).random((300, 4, 3))), 0.5)


def test_rows_of_points(backend):
    pc = backend.cloud([[2.5, 0.5, 2.1], [], [2.5]])
    voxels, values = pc.voxelize(1), backend.array([-2.0, 5.0, -1.0, 7.0])
    assert rows(voxels) == [[1], [0, 2], [3]]
    assert rows(voxels.gather(values)) == [[5], [-2, -1], [7]]
    assert host(voxels.reduce(values, "max")).tolist() == [5, -1, 7]
    assert host(pc.group(voxels).counts).tolist() == [1, 2, 1]


def test_is_frozen_and_pickles():
    voxels = RaggedPointCloud([[2.5, 0, 0], [0.5, 0, 0]]).voxelize(1)
    copy = pickle.loads(pickle.dumps(voxels))
    assert isinstance(copy, raggedpc.Voxels)
    assert copy.inverse.tolist() == [1, 0]
    with pytest.raises(dataclasses.FrozenInstanceError):
        voxels.inverse = None


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"voxel_size": 0}, ValueError, "voxel_size must be finite and > 0"),
        ({"voxel_size": [1, -1, 1]}, ValueError, "voxel_size must be finite and > 0"),
        ({"voxel_size": np.inf}, ValueError, "voxel_size must be finite"),
        ({"voxel_size": [1, 1]}, ValueError, "voxel_size must be a number, a triple"),
        ({"voxel_size": "1"}, TypeError, "voxel_size must be numbers"),
        ({"voxel_size": 1, "origin": np.nan}, ValueError, "origin must be finite"),
        ({"voxel_size": 1, "origin": np.zeros((2, 3))}, ValueError, "origin must be a number"),
        ({"voxel_size": 1, "shape": 4}, ValueError, "shape must be the three numbers"),
        ({"voxel_size": 1, "shape": (4, 4.5, 4)}, TypeError, "shape must be an integer"),
        ({"voxel_size": 1, "max_points": 0}, ValueError, "max_points must be at least 1"),
        ({"voxel_size": 1, "max_voxels": 2.0}, TypeError, "max_voxels must be an integer"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        RaggedPointCloud([[0, 0, 0]]).voxelize(**arguments)


def test_to_dense(backend):
    rng = np.random.default_rng(0)
    pc = backend.cloud([rng.random((n, 3)) * [2, 3, 4] for n in (9, 0, 30)])
    voxels = pc.voxelize(1)
    values = rng.random((len(voxels), 2), np.float32)
    expected = np.zeros((3, 2, 2, 3, 5), np.float32)
    clouds = np.repeat(range(3), np.diff(host(voxels.voxel_row_splits)))
    for cloud, (i, j, k), value in zip(clouds, host(voxels.coords), values, strict=True):
        expected[cloud, :, i, j, k] = value
    grid = voxels.to_dense(backend.array(values), (2, 3, 5))
    np.testing.assert_array_equal(host(grid), expected, strict=True)
    counts = host(voxels.to_dense(voxels.counts, [2, 3, 4]))
    assert counts.sum(axis=(2, 3, 4)).tolist() == [[9], [0], [30]]


@pytest.mark.parametrize("clouds", [[], [[], []]])
def test_to_dense_without_voxels(backend, clouds):
    grid = backend.cloud(clouds).voxelize(1).to_dense(backend.array(np.ones((0, 2))), (1, 2, 3))
    np.testing.assert_array_equal(host(grid), np.zeros((len(clouds), 2, 1, 2, 3)), strict=True)


@pytest.mark.parametrize(
    ("x", "values", "shape", "error", "message"),
    [
        (-0.5, [1], (2, 2, 2), ValueError, r"does not hold the voxel \(-1, 0, 0\)"),
        (2.0, [1], (2, 3, 3), ValueError, r"does not hold the voxel \(2, 0, 0\)"),
        (0.0, [1, 2], (2, 2, 2), ValueError, "one row per voxel"),
        (0.0, [[[1]]], (2, 2, 2), ValueError, r"values must have shape \(V, C\)"),
        (0.0, [1], (2, 2), ValueError, "three numbers of voxels"),
        (0.0, [1], (2, 0, 2), ValueError, "shape must be at least 1"),
        (0.0, [1], (2.0, 2, 2), TypeError, "shape must be an integer"),
        (0.0, [1], (10**7,) * 3, MemoryError, "larger voxels"),
    ],
)
def test_to_dense_errors(backend, x, values, shape, error, message):
    with pytest.raises(error, match=message):
        backend.cloud([[x]]).voxelize(1).to_dense(values, shape)


def test_launches_and_waits_do_not_grow_with_the_clouds(emulated):
    costs = []
    for num_clouds in (2, 200):
        pc = emulated.cloud(list(np.random.default_rng(0).random((num_clouds, 8, 3))))
        with emulated.emulator.measure() as cost:
            pc.voxelize(0.25)
        costs.append((cost.launches, cost.host_waits))
    assert costs[0] == costs[1]


def one_by_one(cloud, size, origin, shape, max_points, max_voxels):
    """A cloud's voxels and their points, in the order of their coordinates."""
    voxels = {}
    for row, cell in enumerate(np.floor((cloud.astype(float) - origin) / size).tolist()):
        cell = tuple(map(int, cell))
        inside = shape is None or all(0 <= c < side for c, side in zip(cell, shape, strict=True))
        if inside and (cell in voxels or len(voxels) != max_voxels):
            voxels.setdefault(cell, []).append(row)
    return [(list(cell), voxels[cell][:max_points]) for cell in sorted(voxels)]


def check_limits(backend, clouds, size, origin=0.0, shape=None, max_points=None, max_voxels=None):
    pc = backend.cloud(clouds)
    limits = {"shape": shape, "max_points": max_points, "max_voxels": max_voxels}
    voxels = pc.voxelize(size, origin=origin, **limits)
    origins, starts = np.broadcast_to(origin, (len(pc), 3)), host(pc.row_splits)
    expected = [
        (cloud, cell, [starts[cloud] + row for row in members])
        for cloud, points in enumerate(pc.to("cpu").to_list())
        for cell, members in one_by_one(points, size, origins[cloud], **limits)
    ]
    found = host(voxels.cloud_ids).tolist(), host(voxels.coords).tolist(), rows(voxels)
    assert list(zip(*found, strict=True)) == expected
    inverse = np.full(pc.num_points, -1)
    for row, (*_, members) in enumerate(expected):
        inverse[members] = row
    np.testing.assert_array_equal(host(voxels.inverse), inverse, strict=True)
    assert (
        host(voxels.voxel_row_splits).tolist()
        == np.searchsorted(found[0], range(len(pc) + 1)).tolist()
    )
    return voxels


@given(
    counts=st.lists(st.sampled_from([0, 1, 4, 30, 200]), max_size=5),
    dtype=st.sampled_from([np.float32, np.float64]),
    size=st.sampled_from([1e-15, 0.1, 1.0, 1e30]),
    shape=st.sampled_from([None, (1, 1, 1), (3, 20, 2), (2**15,) * 3, (10**30, 2**62, 1)]),
    max_points=st.sampled_from([None, 1, 3, 10**30]),
    max_voxels=st.sampled_from([None, 1, 4, 10**30]),
    shared=st.booleans(),
)
def test_limits_match_a_loop(backend, counts, dtype, size, shape, max_points, max_voxels, shared):
    rng = np.random.default_rng(len(counts))
    clouds = [rng.normal(size=(n, 3)).round(1).astype(dtype) for n in counts]
    origin = rng.integers(-9, 1, 3 if shared or not counts else (len(counts), 3)) / 10
    check_limits(backend, clouds, size, origin.tolist(), shape, max_points, max_voxels)


@pytest.mark.parametrize("shape", [None, (4, 3, 2), (2**15,) * 3, (2**30,) * 3])
def test_all_limits_at_once(backend, shape):
    rng = np.random.default_rng(0)
    clouds = [rng.normal(1, 2, (n, 3)) for n in (0, 400, 3, 0, 300)] + [np.full((5, 3), -1.0)]
    voxels = check_limits(backend, clouds, 1.0, 0.0, shape, 2, 17)
    assert host(voxels.counts).max() == 2
    assert np.diff(host(voxels.voxel_row_splits)).max() == 17


@pytest.mark.parametrize(
    "shape",
    [
        (2**16, 2**16, 1),
        (2**16 - 1, 2**16 + 1, 1),
        (49, 1789569, 48),
        (2**26, 2**26 - 1, 1),
        (2**53 + 1, 1, 1),
    ],
)
def test_the_last_voxel_of_a_grid_is_inside(backend, shape):
    last = np.array([side - 1 for side in shape], float)
    cloud = np.array([[1e300, 0, 0], last, np.add(last, [2, 0, 0]), [0, 0, 0], [0, -1e300, 0]])
    assert rows(check_limits(backend, [cloud], 1.0, shape=shape)) == [[3], [1]]


def test_caps_leave_a_voxel_beyond_int64_an_error(backend):
    with pytest.raises(ValueError, match="int64 cannot hold"):
        backend.cloud([[0, 1e300]]).voxelize(1, max_points=1)


def test_shape_leaves_out_what_rounding_puts_beyond_a_face(backend):
    low, shape = [0, -39.68, -3], (432, 496, 1)
    pc = backend.cloud([[[1, -39.68, 0], [1, 0, 0]]], np.float32).crop(low, [69.12, 39.68, 1])
    grid = {"voxel_size": [0.16, 0.16, 4], "origin": low}
    with pytest.raises(ValueError, match=r"\(6, -1, 0\).*shape=\(432, 496, 1\)\) leaves out"):
        pc.voxelize(**grid).to_dense([1, 1], shape)
    voxels = pc.voxelize(**grid, shape=shape)
    assert host(voxels.inverse).tolist() == [-1, 0]
    assert host(voxels.to_dense([1], shape)).sum() == 1


def test_rows_without_the_points_that_were_left_out(backend):
    pc = backend.cloud([[2.5, 9, 0.5, 2.1, 2.2], [-1], [2.5]])
    voxels, values = pc.voxelize(1, shape=(3, 1, 1), max_points=2), backend.array(range(7))
    assert host(voxels.to_padded(-1, 3)).tolist() == [[2, -1, -1], [0, 3, -1], [6, -1, -1]]
    assert host(voxels.reduce(values, "sum")).tolist() == [2, 3, 6]
    assert host(pc.group(voxels).counts).tolist() == [1, 2, 1]
    assert "left out" in repr(voxels)


@pytest.mark.parametrize(
    ("size", "max_points", "max_voxels"),
    [([0.16, 0.16, 4], 32, 16000), ([0.16, 0.16, 4], 5, 900), ([0.08, 0.08, 0.5], 3, 9000)],
)
def test_pillars_equal_spconvs(backend, size, max_points, max_voxels):
    generator = pytest.importorskip("spconv.utils").Point2VoxelCPU3d
    tensorview = pytest.importorskip("cumm.tensorview")
    low, high = [0, -39.68, -3], [69.12, 39.68, 1]
    sweep = scans.sweep()[:: 10 if backend.emulator else 1]
    # spconv divides in float32, which puts a few points on the other side of a face.
    single = np.floor((sweep[:, :3] - np.float32(low)) / np.float32(size))
    agrees = (single == np.floor((sweep[:, :3] - np.array(low)) / size)).all(axis=1)
    assert agrees.mean() > 0.98
    sweep = sweep[agrees]
    peer = generator(size, low + high, 4, max_voxels, max_points)
    features, zyx, counts = (x.numpy() for x in peer.point_to_voxel(tensorview.from_numpy(sweep)))
    order = np.lexsort(zyx.T)
    voxels = backend.cloud([sweep[:, :3]]).voxelize(
        size, origin=low, shape=peer.grid_size[::-1], max_points=max_points, max_voxels=max_voxels
    )
    np.testing.assert_array_equal(host(voxels.coords), zyx[order, ::-1])
    np.testing.assert_array_equal(host(voxels.counts), counts[order])
    ours = voxels.gather(backend.array(sweep)).to_padded(0, max_points)
    np.testing.assert_array_equal(host(ours), features[order], strict=True)
