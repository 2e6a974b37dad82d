import pickle
from unittest import mock

import numpy as np
import pytest

from raggedpc import RaggedPointCloud
from raggedpc._backends import implementation
from raggedpc._basics.devices import on_device
from tests.backends import as_xyz, host, rows
from tests.ops import knn_cases
from tests.ops.test_radius_search import brute_force

CLOUDS = [np.random.default_rng(size).random((size, 3), np.float32) for size in (260, 0, 9)]
QUERIES = [CLOUDS[0][:3] + np.float32(0.01), CLOUDS[0][:1], CLOUDS[0][:1]]


def nearest(queries, k, limit=np.inf, exclude_self=False):
    found = knn_cases.brute_force(CLOUDS, queries, k, limit, exclude_self)
    return [list(row) for row, _ in found]


def spying_on(primitive, name):
    module = implementation(primitive, np.empty(0))
    return mock.patch.object(module, name, wraps=getattr(module, name))


@pytest.mark.parametrize("radius", [None, 0.01])
def test_an_index_finds_the_nearest_at_any_distance(backend, radius):
    index = backend.cloud(CLOUDS).build_index(radius)
    assert index.radius == radius
    assert rows(index.knn(12, queries=backend.cloud(QUERIES))) == nearest(QUERIES, 12)
    found = index.knn(3, max_distance=0.125, exclude_self=True, index_dtype="int32")
    assert rows(found) == nearest(CLOUDS, 3, 0.125**2, True)
    assert found.indices.dtype == np.int32


def test_without_a_radius_it_serves_any(backend):
    index, queries = backend.cloud(CLOUDS).build_index(), backend.cloud(QUERIES)
    for radius in (0.125, 0, 5e-324, 0.3, 7, 1.7e308, 0.125):
        with np.errstate(all="ignore"):
            expected, _ = brute_force(CLOUDS, radius, QUERIES, "L2")
        assert rows(index.radius_search(radius, queries=queries)) == expected
    with pytest.raises(TypeError, match="radius is None, and this index was built without one"):
        index.count_neighbors()


def test_an_index_of_nothing(backend):
    index = backend.cloud([np.empty((0, 3))]).build_index()
    assert rows(index.knn(1, queries=[[0, 0, 0]])) == [[]]
    assert rows(index.radius_search(1)) == []


@pytest.mark.parametrize("radius", [None, 0.2])
def test_later_edits_do_not_reach_an_index(backend, radius):
    pc = backend.cloud(CLOUDS)
    index, chunks = pc.build_index(radius), pc.iter_radius_search(0.2, max_pairs=900)
    first = index.knn(1)
    with on_device(backend.device):
        for splits in (pc.row_splits, first.query_row_splits, first.invert().query_row_splits):
            splits[...] = backend.array([5, 10**7, -3, 10**9])
        pc.points[...] = backend.array(np.full((269, 3), np.nan, np.float32))
    expected, _ = brute_force(CLOUDS, 0.2, CLOUDS, "L2")
    assert rows(index.knn(2)) == nearest(CLOUDS, 2)
    assert host(index.count_neighbors(0.2)).tolist() == list(map(len, expected))
    assert [row for chunk in chunks for row in rows(chunk)] == expected


def test_structures_are_built_once():
    with (
        spying_on("knn", "build_tree") as trees,
        spying_on("radius_search", "build_index") as grids,
    ):
        index = RaggedPointCloud.from_list(CLOUDS).build_index()
        for radius in (0.1, 0.11, 0.12):
            index.knn(2)
            index.radius_search(radius, max_neighbors=2)
            index.count_neighbors(radius)
    assert (trees.call_count, grids.call_count) == (1, 1)


def test_an_index_without_a_radius_pickles():
    index = pickle.loads(pickle.dumps(RaggedPointCloud(as_xyz([0, 1, 3])).build_index()))
    assert (index.radius, rows(index.knn(2))) == (None, [[0, 1], [1, 0], [2, 1]])
    assert "any" in repr(index)


@pytest.mark.parametrize("cap", [None, 5])
def test_chunks_that_are_found_together_come_apart(backend, cap):
    pc = backend.cloud(CLOUDS)
    options = {"max_neighbors": cap, "exclude_self": True, "return_distances": True}
    whole = pc.radius_search(0.25, **options)
    with mock.patch("raggedpc._ops.chunk_sizes._MIN_CHUNK_PAIRS", 1):
        chunks = list(pc.iter_radius_search(0.25, max_pairs=200, **options))
    assert max(len(chunk.indices) for chunk in chunks) <= 200
    assert [row for chunk in chunks for row in rows(chunk)] == rows(whole)
    distances = np.concatenate([host(chunk.distances) for chunk in chunks])
    assert np.array_equal(distances, host(whole.distances))
    assert sum(host(chunk.query_row_splits) for chunk in chunks).tolist() == [0, 260, 260, 269]


def test_small_chunks_do_not_each_search_the_cloud():
    with spying_on("radius_search", "radius_search") as searches:
        chunks = list(RaggedPointCloud.from_list(CLOUDS).iter_radius_search(0.2, max_pairs=1))
    assert (len(chunks), searches.call_count) == (269, 1)


def test_a_k_above_every_cloud_makes_no_more_chunks():
    pc = RaggedPointCloud(
        np.random.default_rng(0).random((5000, 3), np.float32), range(0, 5001, 10)
    )
    with spying_on("knn", "knn") as searches:
        kept = pc.remove_statistical_outliers(10**9, 1)
    assert searches.call_count == 1
    assert np.array_equal(kept.points, pc.remove_statistical_outliers(10, 1).points)
