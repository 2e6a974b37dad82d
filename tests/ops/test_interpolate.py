from unittest import mock

import numpy as np
import pytest
from scipy.spatial import KDTree

from raggedpc import RaggedPointCloud
from tests import scans
from tests.backends import host
from tests.ops.knn_cases import brute_force, make


@pytest.mark.parametrize("k", [1, 3, 50])
def test_matches_the_formula_in_chunks(backend, k):
    clouds, queries = make("uniform", [2, 0, 60]), make("uniform", [5, 0, 25], seed=1)
    values = np.random.default_rng(0).random((62, 2, 3))
    with mock.patch("raggedpc._ops.chunk_sizes._MIN_CHUNK_PAIRS", 1):
        result = backend.cloud(clouds).interpolate(
            backend.array(values), backend.cloud(queries), k=k
        )
    expected = [
        np.average(values[row], axis=0, weights=1 / np.sqrt(scores).astype(np.float64))
        for row, scores in brute_force(clouds, queries, k)
    ]
    np.testing.assert_allclose(host(result), expected, rtol=1e-13)


def test_is_identical_on_all_back_ends(backend):
    (cloud,), (queries,) = make("heavy tail", [200]), make("uniform", [60], seed=1)
    result = backend.cloud([cloud]).interpolate(backend.array(cloud), backend.array(queries), k=7)
    expected = RaggedPointCloud(cloud).interpolate(cloud, queries, k=7)
    np.testing.assert_array_equal(host(result), expected)


def test_an_exact_hit_takes_the_first_such_value_whatever_is_near(backend):
    values = backend.array([np.nan, 0.1, 7.0, np.inf])
    result = backend.cloud([[0.0, 1.0, 1.0, 2.0]]).interpolate(values, [[1, 0, 0]], k=4)
    assert host(result).tolist() == [0.1]


def test_distances_that_overflow_weigh_the_same(backend):
    batch = backend.cloud([[-1e30, 1e30]], np.float32)
    result = batch.interpolate([1.0, 3.0], backend.cloud([[0]], np.float32))
    assert host(result).tolist() == [2.0]


@pytest.mark.parametrize(
    ("given", "returned"),
    [("float16", "float16"), ("float32", "float32"), ("uint8", "float64"), ("bool", "float64")],
)
def test_dtypes(backend, given, returned):
    result = backend.cloud([[0.0, 4.0]]).interpolate(backend.array([0, 1], given), [[1, 0, 0]])
    assert result.dtype == returned
    np.testing.assert_allclose(host(result), [0.25], rtol=1e-15)


def test_nothing_to_compute(backend):
    empty = backend.cloud([[], []])
    assert empty.interpolate(backend.array(np.empty((0, 2))), empty).shape == (0, 2)
    batch = backend.cloud([[0.0]])
    assert batch.interpolate(backend.array(np.empty((1, 0))), batch).shape == (1, 0)


def test_queries_in_an_empty_cloud_are_refused(backend):
    with pytest.raises(ValueError, match="cloud 1, where the batch has none"):
        backend.cloud([[0.0], []]).interpolate([1.0], backend.cloud([[0.0], [0.0]]))


def test_a_real_sweep_matches_scipy():
    sweep = scans.sweep().astype(np.float64)
    points, intensity, queries = sweep[::8, :3], sweep[::8, 3], sweep[1::2, :3]
    distances, indices = KDTree(points).query(queries, 4)
    expected = np.average(intensity[indices[:, :3]], axis=1, weights=1 / distances[:, :3])
    untied = distances[:, 2] < distances[:, 3]
    result = RaggedPointCloud(points).interpolate(intensity, queries)
    np.testing.assert_allclose(result[untied], expected[untied], rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"values": [1.0]}, ValueError, "values must have one row per point"),
        ({"values": 1.0}, ValueError, "values must have one row per point"),
        ({"values": ["a", "b"]}, TypeError, "values must be bools, integers or floats"),
        ({"queries": None}, TypeError, "queries must be a RaggedPointCloud"),
        ({"queries": [[np.nan, 0, 0]]}, ValueError, "queries must be finite"),
    ],
)
def test_bad_arguments(options, error, message):
    arguments = {"values": [1.0, 2.0], "queries": [[0, 0, 0]], **options}
    with pytest.raises(error, match=message):
        RaggedPointCloud([[0, 0, 0], [1, 0, 0]]).interpolate(**arguments)
