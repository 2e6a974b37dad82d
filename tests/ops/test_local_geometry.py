import dataclasses
import itertools
import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raggedpc
from raggedpc import RaggedPointCloud
from tests import scans
from tests.backends import host
from tests.ops import geometry_cases
from tests.ops.geometry_cases import SCANS, clouds_of, scores_within
from tests.ops.knn_cases import SHAPES, make

DTYPES = [np.float32, np.float64]
FIELDS = ("eigenvalues", "normals", "counts")
FEATURES = ("linearity", "planarity", "sphericity", "verticality")
NEIGHBORHOODS = [{"k": 1000}, {"radius": 1000.0}]


def neighborhoods(clouds, k=None, radius=None):
    for cloud in clouds:
        scores, close = scores_within(cloud, np.inf if radius is None else radius)
        for row, order in enumerate(np.argsort(scores, axis=1, kind="stable")):
            yield cloud[order[close[row, order]][:k]].astype(np.float64)


def covariance(points):
    centered = (points - points[0]) - (points - points[0]).mean(axis=0)
    return centered.T @ centered / len(points)


def assert_same_bits(found, expected, rows=slice(None)):
    for field in FIELDS:
        ours, theirs = host(getattr(found, field)), host(getattr(expected, field))[rows]
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert ours.tobytes() == theirs.tobytes()  # the signs of zeros too


def check(backend, clouds, **neighborhood):
    """Against LAPACK within rounding, and against the twin exactly."""
    found = backend.cloud(clouds).local_geometry(**neighborhood)
    with raggedpc.use_backend("numpy"):
        assert_same_bits(found, RaggedPointCloud.from_list(clouds).local_geometry(**neighborhood))
    eigenvalues, normals, counts = (host(getattr(found, field)) for field in FIELDS)
    assert eigenvalues.dtype == normals.dtype == clouds[0].dtype
    around = list(neighborhoods(clouds, **neighborhood))
    assert counts.tolist() == list(map(len, around))
    values, vectors = np.linalg.eigh(np.reshape(list(map(covariance, around)), (-1, 3, 3)))
    tolerance = 1e-6 if normals.dtype == np.float32 else 1e-10
    assert (abs(eigenvalues[:, ::-1] - values) <= tolerance * values[:, 2:]).all()
    is_clear = values[:, 1] - values[:, 0] > 0.01 * values[:, 2]
    assert (abs(np.cross(normals, vectors[:, :, 0]))[is_clear] <= tolerance).all()
    assert (abs(np.linalg.norm(normals[is_clear], axis=1) - 1) <= tolerance).all()
    return found


@given(
    shape=st.sampled_from(sorted(SHAPES)),
    sizes=st.lists(st.integers(0, 90), min_size=1, max_size=3),
    k=st.sampled_from([None, None, 1, 3, 8, 17, 70]),
    radius=st.sampled_from([None, 0.0, 0.3, 1.0, 2.5, 1e30]),
    dtype=st.sampled_from(DTYPES),
)
def test_matches_the_definition(backend, shape, sizes, k, radius, dtype):
    with mock.patch("raggedpc._ops.chunk_sizes._MIN_CHUNK_PAIRS", 1000):
        check(
            backend,
            clouds_of(shape, sizes, dtype),
            k=5 if k is radius is None else k,
            radius=radius,
        )


@pytest.mark.parametrize("strays", [0, 60])
def test_crowds_share_only_equal_neighborhoods(backend, strays):
    rng = np.random.default_rng(0)
    parts = rng.random((700, 3)) * [0.6, 0.4, 0.2] - 0.1, np.zeros((400, 3)), [[1e9, 0, 0]]
    cloud = rng.permutation(np.concatenate([*parts, rng.normal(size=(strays, 3))]))
    found = check(backend, [cloud.astype(np.float32), np.zeros((40, 3), np.float32)], radius=1.0)
    assert (len(np.unique(host(found.counts))) > 3) == (strays > 0)


@pytest.mark.parametrize("neighborhood", [{"radius": 0.25}, {"k": 9, "radius": 0.25}])
def test_only_the_neighbors_matter_and_not_their_order(backend, neighborhood):
    cloud = make("uniform", [500], np.float64)[0] + [5e5, 5e6, 0]
    inner = np.flatnonzero(cloud[:, 2] < 0.4)[::-1]
    halo = np.flatnonzero((cloud[:, 2] >= 0.4) & (cloud[:, 2] < 0.66))
    tile = backend.cloud([cloud[np.append(inner, halo)]]).local_geometry(**neighborhood)
    tile = raggedpc.LocalGeometry(**{f: host(getattr(tile, f))[: len(inner)] for f in FIELDS})
    assert_same_bits(tile, backend.cloud([cloud]).local_geometry(**neighborhood), inner)


@pytest.mark.parametrize("neighborhood", NEIGHBORHOODS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_no_direction_is_made_up(backend, neighborhood, dtype):
    rng = np.random.default_rng(0)
    lines = [
        np.outer(rng.random(size), rng.normal(size=3)) + offset * rng.normal(size=3)
        for size, offset in itertools.product([2, 3, 4, 40], [0, 1, 1e3, 5e6])
    ]
    cube = 0.1 * np.array(list(itertools.product(range(3), repeat=3))) + [7, 8, 9]
    batch = backend.cloud([[], [3.0], np.full((20, 3), 0.1), *lines, cube], dtype)
    assert not host(batch.estimate_normals(**neighborhood, viewpoint=[1, 2, 3])).any()
    found = batch.local_geometry(**neighborhood)
    assert not host(found.verticality).any()
    for name in ("eigenvalues", *FEATURES):
        assert not host(getattr(found, name))[:21].any()
    np.testing.assert_allclose(host(found.linearity)[21:23], 1, rtol=1e-6)
    np.testing.assert_allclose(host(found.sphericity)[-27:], 1, rtol=1e-4)


@pytest.mark.parametrize("neighborhood", NEIGHBORHOODS)
@pytest.mark.parametrize(("offset", "size"), [([6e5, 5e6, 100], 2.0**-10), (0, 2.0**-400)])
def test_a_small_plane_keeps_its_normal(backend, neighborhood, offset, size):
    plane = np.array([[x, y, x + y] for x in range(4) for y in range(3)]) * size + offset
    normals = host(backend.cloud([plane]).estimate_normals(**neighborhood))
    np.testing.assert_allclose(normals, [np.array([-1, -1, 1]) / np.sqrt(3)] * 12, rtol=1e-13)


def test_a_thin_strip_has_a_normal(backend):
    strip = np.array([[x, 1e-5 * (x % 2), 0] for x in range(8)])
    assert host(backend.cloud([strip]).estimate_normals(k=8)).tolist() == [[0, 0, 1]] * 8


def test_signs(backend):
    wanted = np.array([[-3, -4, 0.01], [-3, 4, 0], [3, 4, 0], [5, 0, 0]]) / 5
    samples = np.random.default_rng(0).random((10, 3))
    batch = backend.cloud([np.cross(samples, normal) for normal in wanted])
    upward = host(batch.estimate_normals(k=6))
    np.testing.assert_allclose(upward, np.repeat(wanted, 10, axis=0), atol=1e-5)
    for viewpoint, flips in [
        (wanted * [[1], [-1], [1], [-1]], [1, -1, 1, -1]),
        ([9, 0, 0], [-1, -1, 1, 1]),
    ]:
        normals = batch.estimate_normals(k=6, viewpoint=backend.array(viewpoint))
        np.testing.assert_array_equal(host(normals), upward * np.repeat(flips, 10)[:, None])


def test_a_viewpoint_in_the_plane_keeps_the_default_sign(backend):
    floor = backend.cloud([np.eye(3) * [1, 1, 0]], np.float32)
    normals = host(floor.estimate_normals(k=3, viewpoint=[5, 5, 0]))
    np.testing.assert_array_equal(normals, np.float32([[0, 0, 1]] * 3), strict=True)


def test_features(backend):
    box = np.array(list(itertools.product([-4, 4], [-1, 1], [-2, 2])))
    found = backend.cloud([box, box[:, [0, 2, 1]]], np.float32).local_geometry(k=8)
    assert (len(found), found.device) == (16, backend.device)
    assert host(found.eigenvalues).tolist() == [[16, 4, 1]] * 16
    features = np.stack([host(getattr(found, name)) for name in FEATURES], axis=1)
    expected = np.float32([[12, 3, 1, 16]] * 8 + [[12, 3, 1, 0]] * 8) / 16
    np.testing.assert_array_equal(features, expected, strict=True)


@pytest.mark.parametrize("neighborhood", NEIGHBORHOODS)
@pytest.mark.parametrize("clouds", [[], [[], []]])
def test_nothing(backend, neighborhood, clouds):
    batch = backend.cloud(clouds)
    assert batch.estimate_normals(**neighborhood, viewpoint=[0, 0, 0]).shape == (0, 3)
    found = batch.local_geometry(**neighborhood)
    assert [getattr(found, name).shape for name in FEATURES] == [(0,)] * 4


def test_the_result_is_frozen_and_pickles():
    found = RaggedPointCloud(np.eye(3)).local_geometry(k=3)
    assert_same_bits(pickle.loads(pickle.dumps(found)), found)
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.normals = None


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({}, ValueError, "needs k, radius or both"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 0.5}, TypeError, "k must be an integer"),
        ({"radius": -1}, ValueError, "radius must be finite and >= 0"),
        ({"k": 3, "radius": np.inf}, ValueError, "radius must be finite"),
        ({"radius": [1, 2]}, TypeError, "radius must be a number"),
        ({"k": 3, "viewpoint": [0, 0]}, ValueError, "viewpoint must be .* triple"),
        ({"k": 3, "viewpoint": [0, 0, np.nan]}, ValueError, "viewpoint must be finite"),
        ({"k": 3, "viewpoint": "up"}, TypeError, "viewpoint must be numbers"),
    ],
)
@pytest.mark.parametrize("size", [0, 2])
def test_bad_arguments(arguments, error, words, size):
    with pytest.raises(error, match=words):
        RaggedPointCloud(np.zeros((size, 3))).estimate_normals(**arguments)


@pytest.mark.parametrize("neighborhood", [{"k": 64}, {"radius": 0.3}])
def test_the_graph_is_not_stored(neighborhood):
    batch = RaggedPointCloud(scans.sweep()[:40_000, :3])
    assert geometry_cases.bytes_per_point(batch, lambda: batch.local_geometry(**neighborhood)) < 200


@pytest.mark.parametrize("by_radius", [False, True])
@pytest.mark.parametrize("scan", SCANS)
def test_normals_are_open3ds_up_to_sign(scan, by_radius):
    search = pytest.importorskip("open3d").geometry
    points, radius = geometry_cases.load(scan)
    batch = RaggedPointCloud(points)
    # Open3D sums raw coordinates, which costs it digits far from the origin.
    peer = geometry_cases.open3d_cloud(points - points[0])
    if by_radius:
        ours, same_points = batch.local_geometry(radius=radius), True
        peer.estimate_normals(search.KDTreeSearchParamRadius(radius), False)
    else:
        ours, last = batch.local_geometry(k=16), batch.knn(17).distances.reshape(-1, 17)[:, 15:]
        same_points = last[:, 1] - last[:, 0] > 1e-9  # Open3D breaks ties its own way
        peer.estimate_normals(search.KDTreeSearchParamKNN(16), False)
    compared = (ours.planarity > 0.01) & same_points
    assert compared.mean() > 0.4
    sines = np.linalg.norm(np.cross(ours.normals, np.asarray(peer.normals)), axis=1)
    assert sines[compared].max() < 1e-5
    np.testing.assert_allclose(np.linalg.norm(ours.normals[compared], axis=1), 1, rtol=1e-14)
