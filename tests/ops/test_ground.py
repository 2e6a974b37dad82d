import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc._ops import raster
from raggedpc._ops.ground import _objects, ground_halo
from raggedpc._types.ragged_array import RaggedArray
from tests import scans
from tests.backends import host

FOOT = 0.3048
MAP = np.array([512_000.0, 5_403_008.0, 300.0])
# Percent misclassified by filters.smrf of PDAL 2.10, with its defaults.
PDAL_ERRORS = {12: 2.95, 24: 4.00, 54: 6.91, 71: 3.64}


def village(size=40, density=1.0, house=8, seed=0):
    """A hillside with a house and trees, and each point's true height above it."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(-size / 2, size / 2, (2, int(size * size * density)))
    height = np.where(rng.random(len(x)) < 0.1, rng.uniform(3, 20, len(x)), 0)
    height[np.maximum(abs(x), abs(y)) < house / 2] = 7
    return np.c_[x, y, 0.08 * x + np.sin(y / 15) + height], height


def classify(points, **options):
    return RaggedPointCloud(points).classify_ground(**options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_cloud_gets_the_twin_s_answer_as_if_alone(backend, dtype):
    rough = np.random.default_rng(0).random((300, 3)) * [30, 20, 3]
    rough[::50, 2] -= 20
    clouds = [village(24)[0], np.zeros((0, 3)), rough, np.ones((5, 3)), rough[:1]]
    clouds = [cloud.astype(dtype) for cloud in clouds]
    found = host(backend.cloud(clouds).classify_ground(window=5))
    with raggedpc.use_backend("numpy"):
        expected = np.concatenate([classify(cloud, window=5) for cloud in clouds])
    np.testing.assert_array_equal(found, expected, strict=True)
    assert 0.3 < found.mean() < 0.9
    assert found[-6:].all()


def test_the_openings_are_those_of_scipy():
    ndimage = pytest.importorskip("scipy.ndimage")
    heights = np.random.default_rng(0).random((40, 50)).cumsum(axis=0) % 3
    y, x = np.indices(heights.shape).reshape(2, -1)
    layout = raster.lay_out(RaggedArray(np.c_[x - 20.0, y - 7, x], [0, len(x)]), 1.0)
    found = _objects(raster.lowest(layout, heights.ravel()), layout.links, 0.2, 5)
    expected, last = np.zeros(heights.shape, bool), heights
    for radius, diagonal_steps in enumerate([0, 0, 1, 1, 2], 1):
        offsets = abs(np.indices((2 * radius + 1,) * 2) - radius)
        octagon = offsets.sum(axis=0) <= radius + diagonal_steps
        eroded = ndimage.minimum_filter(last, footprint=octagon, mode="constant", cval=np.inf)
        opened = ndimage.maximum_filter(eroded, footprint=octagon, mode="constant", cval=-np.inf)
        expected |= last - opened > 0.2 * radius
        last = opened
    np.testing.assert_array_equal(found.ravel()[layout.cells], expected.ravel())


@pytest.mark.parametrize("density", [0.15, 1, 8])
def test_a_village_in_map_coordinates(density):
    points, height = village(100, density, house=25)
    ground = classify(points + MAP)
    assert np.mean(ground != (height == 0)) < 0.005
    found = RaggedPointCloud(points + MAP).height_above_ground(ground)
    assert np.quantile(abs(found - height), 0.99) < 1


def test_the_isprs_samples_beside_pdal():
    errors = []
    for sample in PDAL_ERRORS:
        points, ground = (
            raggedpc.read(scans.path(f"more/isprs_{sample}{part}.pcd")).points
            for part in ("", "_ground")
        )
        labelled = set(map(bytes, ground))
        errors.append(100 * np.mean(classify(points) != [bytes(p) in labelled for p in points]))
    assert np.mean(errors) <= np.mean(list(PDAL_ERRORS.values()))


@pytest.mark.parametrize("options", [{}, {"cell": 0.7, "window": 3.0}])
def test_a_tile_with_its_halo_is_exact(options):
    rng = np.random.default_rng(1)
    points = rng.random((12_000, 3)) * [500, 60, 2]
    points[:, 2] += 9 * np.sin(points[:, 0] / 9)
    points[::200, 2] -= 20
    points = points[np.sin(points[:, 0] / 7) * np.cos(points[:, 1] / 9) < 0.7] + MAP
    whole, beyond = classify(points, **options), abs(points[:, 0] - MAP[0] - 251.3) - 40

    def agrees(halo):
        tile = rng.permutation(np.flatnonzero(beyond <= halo))
        return (classify(points[tile], **options) == whole[tile])[beyond[tile] <= 0].all()

    assert agrees(ground_halo(**options))
    assert not agrees(0)


def test_feet_give_the_answer_of_metres():
    points, _ = village(60, house=25)
    lengths = {"cell": 1.0, "window": 18.0, "threshold": 0.5, "scalar": 1.25}
    in_feet = classify(points / FOOT, **{name: size / FOOT for name, size in lengths.items()})
    np.testing.assert_array_equal(in_feet, classify(points))


@pytest.mark.parametrize("far", [1e6, -1e12, 1e308])
def test_a_far_outlier_changes_nothing_and_is_its_own_ground(backend, far):
    points, _ = village(16)
    found = host(backend.cloud([np.r_[points, [[far] * 3]]]).classify_ground(cell=0.5, window=1))
    np.testing.assert_array_equal(found, [*classify(points, cell=0.5, window=1), True])


def test_low_noise_is_not_ground():
    points, height = village(80, 2)
    noise = np.flatnonzero(height == 0)[:12]
    points[noise, 2] -= 25
    ground = classify(points)
    assert not ground[noise].any()
    assert np.delete(ground != (height == 0), noise).mean() < 0.01


def test_a_canopy_with_few_returns_from_the_floor_is_not_ground():
    rng = np.random.default_rng(0)
    points = rng.random((12_000, 3)) * [70, 70, 8] + [0, 0, 15]
    points[:, 2] += 3 * np.sin(points[:, 0] / 2) * np.sin(points[:, 1] / 2)
    points[:150, 2] = 0
    assert classify(points)[150:].mean() < 0.01


@pytest.mark.parametrize("clouds", [[], [[]], [[], []]])
def test_no_points(backend, clouds):
    pc = backend.cloud(clouds)
    ground = pc.classify_ground()
    assert (ground.shape, ground.dtype) == ((0,), bool)
    assert pc.height_above_ground(ground).shape == (0,)


def test_heights_follow_their_rule(backend):
    rng = np.random.default_rng(0)
    clouds = [rng.random((size, 3)) * 10 + MAP for size in (90, 0, 4, 7)]
    masks = [rng.random(90) < 0.4, np.zeros(0, bool), np.zeros(4, bool), np.arange(7) < 2]
    expected = []
    for cloud, mask in zip(clouds, masks, strict=True):
        for point, is_ground in zip(cloud, mask, strict=True):
            squares = ((cloud[mask, :2] - point[:2]) ** 2).sum(axis=1)
            near = [at for at in np.argsort(squares)[:6] if squares[at] <= 9]
            if is_ground or not near:
                expected.append(0 if is_ground else np.nan)
            else:
                level = np.average(cloud[mask, 2][near], weights=1 / squares[near])
                expected.append(point[2] - level)
    ground = backend.array(np.concatenate(masks))
    found = backend.cloud(clouds).height_above_ground(ground, max_distance=3)
    np.testing.assert_allclose(host(found), expected, atol=1e-9)


def test_a_point_right_above_a_ground_point(backend):
    pc = backend.cloud([[[0, 0, 1], [1, 0, 5], [0, 0, 3]]], np.float32)
    found = host(pc.height_above_ground([True, True, False]))
    np.testing.assert_array_equal(found, np.float32([0, 0, 2]), strict=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cell": 0}, "cell must be finite and > 0"),
        ({"slope": -1}, "slope must be finite and >= 0"),
        ({"threshold": np.nan}, "threshold must be finite"),
        ({"scalar": -1}, "scalar must be"),
        ({"cell": 0.001}, "window must be at most 500 cells, got 18 with a cell of 0.001"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        classify(np.zeros((1, 3)), **options)


def test_bad_ground():
    pc = RaggedPointCloud(np.zeros((2, 3)))
    with pytest.raises(TypeError, match=r"ground must be bools, got int64.*== 2"):
        pc.height_above_ground([2, 1])
    with pytest.raises(ValueError, match=r"one entry per point, shape \(2,\), got \(1,\)"):
        pc.height_above_ground([True])
