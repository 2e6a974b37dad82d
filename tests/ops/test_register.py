import pickle

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.spatial import KDTree

import raggedpc
from raggedpc import RaggedPointCloud
from tests import scans

METHODS = ["point_to_plane", "point_to_point"]
MAP = np.array([512_000.0, 5_403_000.0, 300.0])


def motion(turn, shift, about=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3] = expm(np.cross(np.eye(3), turn))
    matrix[:3, 3] = np.add(shift, about) - matrix[:3, :3] @ about
    return matrix


SMALL = motion([0.01, -0.02, 0.03], [0.03, -0.02, 0.01])


def moved(points, matrix):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def miss(points, found, wanted):
    """The RMS distance between where two motions put the points."""
    return np.sqrt(((moved(points, found) - moved(points, wanted)) ** 2).sum(axis=1).mean())


def walls(size, axes=(0, 1, 2), seed=0, noise=0.0):
    """Points on the faces of a cube of side 2 that are across these axes."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (size, 3))
    points[np.arange(size), rng.choice(axes, size)] = -1
    return points + rng.normal(0, noise, points.shape)


def register(source, target, max_distance=0.3, **options):
    return RaggedPointCloud(source).register(RaggedPointCloud(target), max_distance, **options)


@pytest.mark.parametrize("method", METHODS)
def test_each_cloud_gets_the_twin_s_answer_as_if_alone(backend, method, monkeypatch):
    monkeypatch.setattr("raggedpc._ops.register._FIRST_POINTS", 60)
    box = walls(200)
    sources = [box, box[:0], box[:90], box[:9], box[:9] + 50, box[:1]]
    targets = [moved(each, SMALL) for each in (box, box[:5], box[:90], box[:0], box[:9], box[:1])]
    found = backend.cloud(sources).register(backend.cloud(targets), 0.3, method=method).to("cpu")
    with raggedpc.use_backend("numpy"):
        alone = [register(*pair, method=method) for pair in zip(sources, targets, strict=True)]
    for name, array in vars(found).items():
        expected = np.concatenate([getattr(each, name) for each in alone])
        np.testing.assert_array_equal(array, expected, name, strict=True)
    assert found.converged.tolist() == [True, False, True, False, False, False]
    assert found.fitness.tolist() == [1, 0, 1, 0, 0, 1]
    np.testing.assert_allclose(found.matrices[[0, 2]], [SMALL] * 2, atol=1e-12)


@pytest.mark.parametrize("number", [0, 1])
@pytest.mark.parametrize("origin", [None, MAP])
def test_two_samples_of_a_sweep_to_a_centimetre(number, origin):
    points = scans.sweep(number)[:, :3]
    points, origin = (points, np.zeros(3)) if origin is None else (points + origin, origin)
    wanted = motion([0.005, -0.01, 0.035], [0.6, 0.2, 0.05], origin)
    half = np.random.default_rng(0).random(len(points)) < 0.5
    source = moved(points[half], np.linalg.inv(wanted)).astype(points.dtype)
    found = register(source, points[~half], 1.0)
    assert found.converged.all()
    assert miss(source, found.matrices[0], wanted) < 0.01


@pytest.mark.parametrize("number", [0, 1])
def test_it_agrees_with_small_gicp(number):
    small_gicp = pytest.importorskip("small_gicp")
    points = scans.sweep(number)[:, :3].astype(np.float64)
    source, target = moved(points[::2], motion([0, 0, 0.03], [0.5, 0.1, 0])), points[1::2].copy()
    theirs = small_gicp.align(target, source).T_target_source
    assert miss(source, register(source, target, 1.0).matrices[0], theirs) < 0.01


@pytest.mark.parametrize("max_iterations", [0, 1, 50])
def test_the_scores_are_those_of_the_matrix_on_all_points(max_iterations):
    source, target = walls(9000) * [1, 1, 1.3] + [0, 0, 0.3], moved(walls(3000, seed=1), SMALL)
    found = register(
        source, target, 0.1, method=METHODS[max_iterations == 1], max_iterations=max_iterations
    )
    distances, _ = KDTree(target).query(moved(source, found.matrices[0]))
    near = distances[distances <= 0.1]
    assert found.fitness[0] == len(near) / len(source) < 1
    assert found.rmse[0] == pytest.approx(np.sqrt(np.mean(near**2)))
    assert found.converged[0] == (max_iterations == 50)
    assert (found.matrices[0] == np.eye(4)).all() == (max_iterations == 0)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noise", [0, 0.004])
@pytest.mark.parametrize("axes", [[2], [1, 2]], ids=["a floor", "a floor and a wall"])
def test_a_scene_that_lets_the_cloud_slide_is_reported(method, noise, axes):
    source, target = walls(3000, axes, 0, noise), walls(3000, axes, 1, noise)
    found = register(source + np.array([0, 0, 0.05]), target, method=method, max_iterations=200)
    assert not found.converged[0]
    assert found.fitness[0] == 1
    assert found.matrices[0, 2, 3] == pytest.approx(-0.05, abs=0.005)


@pytest.mark.parametrize("method", METHODS)
def test_a_flat_scene_of_few_points_is_reported(method):
    source, target = (moved(walls(30, [2], seed), SMALL) for seed in (0, 1))
    assert not register(source, target, 1.0, method=method).converged[0]


def test_a_flat_scene_keeps_its_first_guess_along_the_plane():
    start = motion([0, 0, 0], [0.1, 0, 0.05])
    found = register(walls(500, [2]), walls(500, [2], 1), initial=start)
    np.testing.assert_allclose(found.matrices[0], motion([0, 0, 0], [0.1, 0, 0]), atol=1e-9)


def test_no_overlap_is_reported_and_initial_mends_it():
    far = motion([0, 0, 2], [30, 0, 0])
    source, target = walls(300), moved(walls(300), far @ SMALL)
    lost = register(source, target)
    assert (lost.converged[0], lost.fitness[0], np.isnan(lost.rmse[0])) == (False, 0, True)
    assert (lost.matrices == np.eye(4)).all()
    assert "converged  0 of 1" in repr(lost)
    found = register(source, target, initial=far)
    np.testing.assert_allclose(found.matrices[0], far @ SMALL, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_far_outliers_change_nothing(method):
    source, target = (
        np.r_[walls(300), [[1e300] * 3]],
        np.r_[moved(walls(300), SMALL), [[-1e12] * 3]],
    )
    found = register(source, target.astype(np.float32), method=method)
    assert found.converged[0]
    np.testing.assert_allclose(found.matrices[0], SMALL, atol=1e-6)


def test_the_target_s_own_normals_are_used():
    points = walls(300)
    normals = np.tile([0, 0, 3.0], (300, 1))
    normals[0] = np.nan
    target = RaggedPointCloud(points + 0.01, attributes={"normals": normals})
    found = RaggedPointCloud(points).register(target, 0.3)
    np.testing.assert_allclose(found.matrices[0, :3, 3], [0, 0, 0.01], atol=1e-3)
    assert not found.converged[0]


def test_no_clouds(backend):
    found = backend.cloud([]).register(backend.cloud([]), 1)
    assert (found.matrices.shape, found.device) == ((0, 4, 4), backend.device)
    assert repr(found).startswith("<Registration: 0 clouds")


def test_it_pickles_under_its_public_name():
    found = register(walls(50), walls(50))
    stored = pickle.dumps(found)
    assert b"raggedpc._" not in stored
    np.testing.assert_equal(vars(pickle.loads(stored)), vars(found))


PC = RaggedPointCloud(np.eye(3))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"target": np.eye(3)}, TypeError, "target must be a RaggedPointCloud, got ndarray"),
        ({"target": PC[[0, 0]]}, ValueError, "as many clouds as the batch, 1, got 2"),
        ({"target": PC.with_attributes(normals=[1, 2, 3])}, ValueError, "floats of shape"),
        ({"max_distance": 0}, ValueError, "max_distance must be finite and > 0"),
        ({"method": "gicp"}, ValueError, "method must be one of 'point_to_plane'"),
        ({"initial": np.eye(3)}, ValueError, r"initial must have shape \(4, 4\)"),
        ({"initial": SMALL.T}, ValueError, "initial must be affine.*transpose"),
        ({"max_iterations": -1}, ValueError, "max_iterations must be at least 0"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        PC.register(**{"target": PC, "max_distance": 1, **options})
