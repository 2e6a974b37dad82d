import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

import raggedpc
from tests import backends, scans
from tests.backends import host

SCIPY_MODES = {"zero": "grid-constant", "clamp": "nearest"}
TOLERANCE = {np.float32: 2e-5, np.float64: 1e-12}


@st.composite
def scenes(draw):
    """Points inside, on the faces of and beyond grids that are not cubes and differ in place."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    counts = draw(st.lists(st.sampled_from([0, 1, 5, 70]), max_size=4))
    shape = draw(st.tuples(*[st.integers(1, 5)] * 3))
    channels = draw(st.sampled_from([1, 3, 5, 8, 13, 17]))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    origin = rng.integers(-3, 3, (len(counts), 3))
    size = rng.choice([0.3, 0.5, 2.0], (len(counts), 3))
    clouds = []
    for cloud, count in enumerate(counts):
        at = rng.uniform(-1.5, np.add(shape, 1.5), (count, 3))
        at = np.where(rng.random(at.shape) < 0.3, np.round(at * 2) / 2, at)
        clouds.append((origin[cloud] + at * size[cloud]).astype(dtype))
    grid = rng.normal(size=(len(counts), channels, *shape)).astype(dtype)
    values = rng.normal(size=(sum(counts), channels)).astype(dtype)
    outside = draw(st.sampled_from(list(SCIPY_MODES)))
    return (
        clouds,
        grid,
        values,
        {"origin": origin.tolist() or 0, "voxel_size": size.tolist() or 1, "outside": outside},
    )


def scipy_devoxelize(clouds, grid, origin, voxel_size, outside):
    rows = [np.zeros((0, grid.shape[1]))]
    for cloud, points in enumerate(clouds):
        at = ((points.astype(np.float64) - origin[cloud]) / voxel_size[cloud] - 0.5).T
        planes = grid[cloud].astype(np.float64)
        read = [map_coordinates(plane, at, order=1, mode=SCIPY_MODES[outside]) for plane in planes]
        rows.append(np.stack(read, axis=1))
    return np.concatenate(rows)


def tent_splat(clouds, values, shape, origin, voxel_size, outside):
    """Every point against every centre, with the tent function as its weight."""
    grid = np.zeros((len(clouds), values.shape[1], *shape))
    own_values = np.split(values, np.cumsum([len(points) for points in clouds]))
    for cloud, points in enumerate(clouds):
        at = (points.astype(np.float64) - origin[cloud]) / voxel_size[cloud] - 0.5
        at = at.clip(0, np.subtract(shape, 1)) if outside == "clamp" else at
        tents = [(1 - abs(at[:, [axis]] - np.arange(shape[axis]))).clip(0) for axis in range(3)]
        grid[cloud] = np.einsum("nc,nx,ny,nz->cxyz", own_values[cloud], *tents)
    return grid


def assert_close(actual, expected, dtype):
    assert actual.dtype == dtype
    assert actual.shape == expected.shape
    tolerance = TOLERANCE[np.dtype(dtype).type]
    np.testing.assert_allclose(host(actual), expected, rtol=tolerance, atol=tolerance)


@given(scenes())
def test_devoxelize_matches_scipy_and_the_twin_bit_for_bit(backend, scene):
    clouds, grid, _, where = scene
    found = backend.cloud(clouds).trilinear_devoxelize(backend.array(grid), **where)
    assert_close(found, scipy_devoxelize(clouds, grid, **where), grid.dtype)
    with backends.activated("numpy") as twin:
        assert (
            host(found).tobytes()
            == twin.cloud(clouds).trilinear_devoxelize(grid, **where).tobytes()
        )


@given(scenes())
def test_splat_matches_brute_force_and_is_the_adjoint(backend, scene):
    clouds, grid, values, where = scene
    pc = backend.cloud(clouds)
    spread = pc.trilinear_splat(backend.array(values), grid.shape[2:], **where)
    assert_close(spread, tent_splat(clouds, values, grid.shape[2:], **where), grid.dtype)
    read = host(pc.trilinear_devoxelize(backend.array(grid), **where))
    products = [(a.astype(np.float64) * b).sum() for a, b in ((grid, host(spread)), (values, read))]
    assert products[0] == pytest.approx(products[1], abs=10 * TOLERANCE[grid.dtype.type])


def test_open3ds_worked_example(backend):
    grid = [
        [0, 0.5, 0.6, 0.4, 0.5, 0.7, 0.6, 0.5],
        [0.4, 0.8, 0.6, 0.3, 0.4, 0.2, 0.8, 0.6],
        [0.1, 0.2, 0, 0.6, 0.9, 0, 0.2, 0.3],
    ]
    points = [[0.2, 1, 0.2], [0, 0.9, 0.8], [1, 0, 0.7], [0, 1.2, 0.6], [1.5, 0.7, 1.1]]
    expected = [
        [0.564, 0.584, 0.14],
        [0.436, 0.396, 0.45],
        [0.64, 0.26, 0.27],
        [0.384, 0.336, 0.288],
        [0.252, 0.216, 0.0945],
    ]
    grid = backend.array(grid).reshape(1, 3, 2, 2, 2)
    found = backend.cloud([points]).trilinear_devoxelize(grid, origin=-0.5)
    assert_close(found, np.array(expected), np.float64)


def test_a_float32_grid_under_map_coordinates(backend):
    points = scans.aerial()[::20]
    shape, rng = (12, 9, 4), np.random.default_rng(0)
    where = {
        "origin": [points.min(axis=0).tolist()],
        "voxel_size": [(np.ptp(points, axis=0) / shape).tolist()],
        "outside": "zero",
    }
    grid = rng.random((1, 9, *shape), np.float32)
    values = rng.random((len(points), 9), np.float32)
    pc = backend.cloud([points])
    read = pc.trilinear_devoxelize(backend.array(grid), **where)
    assert_close(read, scipy_devoxelize([points], grid, **where), np.float32)
    spread = pc.trilinear_splat(backend.array(values), shape, **where)
    assert_close(spread, tent_splat([points], values, shape, **where), np.float32)


def test_blocks_in_which_no_points_share_a_corner(backend):
    shape, rng = (28, 28, 22), np.random.default_rng(0)
    points = 1.0 + np.array(list(itertools.product(*(range(0, size, 2) for size in shape))))
    pc = backend.cloud([points], np.float32)
    values = rng.integers(0, 99, (len(points), 4)).astype(np.float32)
    spread = pc.trilinear_splat(backend.array(values), shape)
    assert (host(pc.trilinear_devoxelize(spread)) == values / 8).all()


def test_a_clouds_splat_repeats_exactly_whatever_is_beside_it(backend):
    rng = np.random.default_rng(0)
    points, values = rng.uniform(0, 2, (4500, 3)), rng.normal(size=(4500, 9))
    alone = backend.cloud([points]).trilinear_splat(backend.array(values), (2, 2, 2))
    if backend.name == "numba2":
        raggedpc.set_num_threads(1)
    batch = backend.cloud([points[:77], [], points])
    beside = batch.trilinear_splat(backend.array(np.vstack([values[:77], values])), (2, 2, 2))
    assert host(alone)[0].tobytes() == host(beside)[2].tobytes()
    assert not host(beside)[1].any()


def test_many_points_in_one_voxel_keep_their_precision(backend):
    count = 20_000 if backend.emulator else 1_000_000
    pc = backend.cloud([np.full((count, 3), 0.5, np.float32)])
    spread = pc.trilinear_splat(backend.array(np.full(count, 0.1, np.float32)), (2, 1, 1))
    np.testing.assert_allclose(host(spread).ravel(), [count / 10, 0], rtol=1e-4)


def test_no_cuda_thread_carries_a_crowded_voxel(emulated):
    def cost(clouds):
        pc = emulated.cloud(clouds)
        values = emulated.array(np.ones(pc.num_points))
        with emulated.emulator.measure(work=True) as measured:
            pc.trilinear_devoxelize(pc.trilinear_splat(values, (2, 2, 2)))
        return measured

    few, many, batch = cost([np.ones((4000, 3))]), cost([np.ones((40_000, 3))]), cost([[1]] * 300)
    assert many.max_thread_work <= 1.5 * few.max_thread_work
    assert many.work <= 15 * few.work
    assert (batch.launches, batch.host_waits) == (few.launches, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("outside", "expected"), [("zero", [0, 0]), ("clamp", [1, 2])])
def test_positions_beyond_any_integer(backend, outside, expected):
    pc = backend.cloud([[[-1e308, 1, 1], [1e308, 1, 1]]])
    where = {"voxel_size": (1e-300, 2, 2), "outside": outside}
    grid = backend.array([1.0, 2.0]).reshape(1, 1, 2, 1, 1)
    assert host(pc.trilinear_devoxelize(grid, **where)).ravel().tolist() == expected
    assert host(pc.trilinear_splat([1, 2], (2, 1, 1), **where)).ravel().tolist() == expected


@pytest.mark.parametrize("channels", [1, 5])
def test_nan_does_not_pass_through_a_corner_without_weight(backend, channels):
    """The first two points share a cell, but only the first gives its far corner a weight."""
    pc = backend.cloud([[[x, 0.5, 0.5] for x in (1, 0.5, 1.5, 9)]])
    grid = backend.array([[3, np.nan]] * channels).reshape(1, channels, 2, 1, 1)
    read = pc.trilinear_devoxelize(grid)
    np.testing.assert_array_equal(host(read).T, [[np.nan, 3, np.nan, 0]] * channels)
    spread = pc.trilinear_splat([[value] * channels for value in (4, np.inf, 2, np.nan)], (2, 1, 1))
    np.testing.assert_array_equal(host(spread).reshape(channels, 2), [[np.inf, 4]] * channels)


@pytest.mark.parametrize(("given", "returned"), [("f2", "f2"), ("u1", "f8"), ("?", "f8")])
def test_dtypes(backend, given, returned):
    pc = backend.cloud([[[1, 0.5, 0.5]]])
    read = pc.trilinear_devoxelize(backend.array([0, 1], given).reshape(1, 1, 2, 1, 1))
    spread = pc.trilinear_splat(backend.array([1], given), (2, 1, 1))
    assert read.dtype == spread.dtype == returned
    assert [*host(read).ravel(), *host(spread).ravel()] == [0.5] * 3


def test_no_channels(backend):
    pc = backend.cloud([[0, 1]])
    spread = pc.trilinear_splat([[], []], (2, 3, 4))
    assert spread.shape == (1, 0, 2, 3, 4)
    assert pc.trilinear_devoxelize(spread).shape == (2, 0)


def test_errors(backend):
    pc, grid = backend.cloud([[0], [1]]), backend.array(np.ones((2, 1, 2, 2, 2)))
    for wrong in (grid[0], grid[:1], grid[:, :, :0]):
        with pytest.raises(ValueError, match=r"grid must have shape \(2, C, X, Y, Z\)"):
            pc.trilinear_devoxelize(wrong)
    for name, value in [("outside", "wrap"), ("voxel_size", 0), ("origin", [0, np.nan, 0])]:
        with pytest.raises(ValueError, match=f"{name} must be"):
            pc.trilinear_devoxelize(grid, **{name: value})
    for shape in (4, (2, 2), (2, 0, 2), (2, 2.5, 2), (2, 1, 2, 2, 2)):
        with pytest.raises((TypeError, ValueError), match="shape must be"):
            pc.trilinear_splat([1, 2], shape)
    with pytest.raises(ValueError, match=r"one row per point, shape \(2, C\)"):
        pc.trilinear_splat([1, 2, 3], (2, 2, 2))
    with pytest.raises(TypeError, match="complex128"):
        pc.trilinear_splat([1j, 2], (2, 2, 2))
    with pytest.raises(MemoryError, match="fewer voxels"):
        pc.trilinear_splat([1, 2], (10**7,) * 3)
