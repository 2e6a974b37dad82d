import pickle

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc._backends import implementation
from raggedpc._basics.devices import on_device
from raggedpc._ops.fit_plane import _trials
from tests import scans
from tests.backends import host

NORMAL = np.array([-2, 1, 2]) / 3
MAP = np.array([512_000.0, 5_403_000.0, 300.0])


def cluttered_plane(size, seed=0):
    """The first half lies within about 0.01 of the plane `NORMAL . p = 1`."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(-5, 5, (size, 3))
    near = points[: size // 2]
    near -= (near @ NORMAL - 1 + rng.normal(0, 0.01, len(near)))[:, None] * NORMAL
    return points


def test_votes_are_those_of_brute_force(backend):
    rng = np.random.default_rng(0)
    splits, points = np.array([0, 0, 300, 301, 301, 600]), rng.integers(-4, 5, (600, 3)) * 1.0
    planes = rng.integers(-2, 3, (4, 5, 11)) * 1.0
    planes[:, 1, 3] = np.nan
    arrays = [backend.array(each) for each in (points, splits, planes)]
    with on_device(backend.device):
        found = implementation("plane_votes", arrays[0]).count_votes(*arrays, 2.0)
    expected = [
        (abs(cloud @ planes[:3, at] + planes[3, at]) <= 2).sum(axis=0)
        for at, cloud in enumerate(np.split(points, splits[1:-1]))
    ]
    np.testing.assert_array_equal(host(found), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_cloud_gets_the_twin_s_answer_as_if_alone(backend, dtype):
    clouds = [cluttered_plane(size, size).astype(dtype) for size in (700, 0, 3, 2, 41, 0)]
    found = backend.cloud(clouds).fit_plane(0.05, iterations=77, seed=5).to("cpu")
    with raggedpc.use_backend("numpy"):
        alone = [RaggedPointCloud(each).fit_plane(0.05, iterations=77, seed=5) for each in clouds]
    for name in ("coefficients", "inliers"):
        expected = np.concatenate([getattr(each, name) for each in alone])
        np.testing.assert_array_equal(getattr(found, name), expected, strict=True)
    assert np.isnan(found.coefficients[:, 0]).tolist() == [False, True, False, True, False, True]


def test_many_clouds_make_the_trials_of_one():
    points = np.random.default_rng(0).random((30, 3))
    many = RaggedPointCloud.from_list([points] * 300).fit_plane(0.02, iterations=200)
    one = RaggedPointCloud(points).fit_plane(0.02, iterations=200)
    assert (many.coefficients == one.coefficients).all()
    other = RaggedPointCloud(points).fit_plane(0.02, iterations=200, seed=1)
    assert (other.coefficients != one.coefficients).all()


def test_a_trial_takes_three_different_points():
    draws = np.random.default_rng(0).integers(2**64, size=(500, 3), dtype=np.uint64)
    draws[0], draws[1] = 0, 2**64 - 1
    planes = _trials(np.eye(4, 3), np.array([0, 4]), draws)[:, 0].T
    assert np.isfinite(planes).all()
    assert len(np.unique(abs(planes).round(9), axis=0)) == 4


@pytest.mark.parametrize("origin", [np.zeros(3), MAP])
def test_the_plane_is_found_and_refitted(origin):
    points = np.r_[cluttered_plane(4000) + origin, [[1e300, 0, -1e300]]]
    found = RaggedPointCloud(points).fit_plane(0.05)
    (plane,) = found.coefficients
    np.testing.assert_allclose(plane[:3], NORMAL, atol=3e-4)
    assert plane @ [*(origin + NORMAL), 1] == pytest.approx(0, abs=1e-3)
    np.testing.assert_array_equal(found.inliers, abs(points @ plane[:3] + plane[3]) <= 0.05)
    assert found.inliers[:2000].all()


def test_a_wall_faces_plus_x():
    wall = [[3, y, z] for y in range(3) for z in range(3)]
    assert RaggedPointCloud(wall).fit_plane(0.1).coefficients.tolist() == [[1, 0, 0, -3]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_line_or_a_spot_has_no_plane(dtype):
    line = np.linspace(0, 1, 50)[:, None] * [0.3, 0.7, 0.11] + 20
    found = RaggedPointCloud.from_list([line.astype(dtype), np.ones((9, 3), dtype)]).fit_plane(0.1)
    assert np.isnan(found.coefficients).all()
    assert not found.inliers.any()
    assert "no plane      2 clouds" in repr(found)


@pytest.mark.parametrize("clouds", [[], [[], []]])
def test_no_points(backend, clouds):
    found = backend.cloud(clouds).fit_plane(1)
    assert (found.coefficients.shape, found.inliers.shape) == ((len(clouds), 4), (0,))
    assert repr(found).startswith(f"<Planes: {len(clouds)} clouds, {backend.device}")


def test_the_road_of_a_sweep():
    (plane,) = RaggedPointCloud(scans.sweep()[:, :3]).fit_plane(0.1).coefficients
    assert plane[2] > 0.999
    assert plane[3] == pytest.approx(1.73, abs=0.05)  # the scanner's height on KITTI's car


def test_it_pickles_under_its_public_name():
    found = RaggedPointCloud(cluttered_plane(50)).fit_plane(0.05)
    stored = pickle.dumps(found)
    assert b"raggedpc._" not in stored
    np.testing.assert_equal(vars(pickle.loads(stored)), vars(found))


@pytest.mark.parametrize("options", [{"threshold": 0}, {"iterations": 0}, {"seed": -1}])
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        RaggedPointCloud(np.eye(3)).fit_plane(**{"threshold": 1, **options})
