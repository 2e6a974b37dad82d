from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import raggedpc
from raggedpc import RaggedPointCloud
from raggedpc._backends import implementation
from raggedpc._backends.numba.index.kdtree import ordering
from raggedpc._basics.devices import on_device
from raggedpc._ops.queries import as_queries, slice_queries
from tests import backends, scans
from tests.backends import host, rows
from tests.ops.knn_cases import SHAPES, assert_rows, brute_force, make
from tests.ops.search_cases import backend_both_ways  # noqa: F401


def check(backend, clouds, k, queries=None, max_distance=None, exclude_self=False, **options):
    result = backend.cloud(clouds).knn(
        k,
        queries=None if queries is None else backend.cloud(queries),
        max_distance=None if max_distance is None else np.asarray(max_distance).tolist(),
        exclude_self=exclude_self,
        **options,
    )
    limits = np.inf if max_distance is None else np.asarray(max_distance, clouds[0].dtype) ** 2
    expected = brute_force(clouds, queries or clouds, k, limits, exclude_self)
    distances = [(row, np.sqrt(scores)) for row, scores in expected]
    assert_rows(result.indices, result.row_splits, result.distances, distances)
    return result


@pytest.mark.parametrize("shape", SHAPES)
def test_each_point_finds_its_nearest(backend, shape):
    check(backend, make(shape, [5, 290, 41]), 16)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_deep_trees_that_start_anywhere(backend, shape, dtype):
    clouds = make(shape, [37, 2500, 1100], dtype)
    queries = [np.concatenate([cloud[::90], cloud[:3] + 1e4]) for cloud in clouds]
    check(backend, clouds, 9, queries)


def test_clouds_across_the_runs_that_threads_build(backend):
    clouds = make("lattice", [8190, 5, 9000])
    check(backend, clouds, 20, [cloud[:8] + np.float32(0.5) for cloud in clouds])


@pytest.mark.parametrize("k", [1, 31, 32, 33, 100, 513, 10**30])
def test_any_k(backend, k):
    clouds = make("uniform", [600]) + make("lattice", [150])
    check(backend, clouds, k, [cloud[:4] for cloud in clouds])


@pytest.mark.parametrize("k", [1, 8, 21, 128])
@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e25])
def test_scores_that_float32_cannot_tell_apart(k, scale):
    (lattice,), (noise,) = (make(shape, [700], np.float64) for shape in ("lattice", "uniform"))
    cloud = (lattice + 1e-9 * noise) * scale
    with backends.activated("numba2") as backend:
        check(backend, [cloud], k, exclude_self=True)
        check(backend, [cloud], k, [cloud[::3] + 0.5 * scale], max_distance=1.66 * scale)


def test_queries_in_and_around_a_crowd():
    cloud = np.concatenate(make("uniform", [500]) + make("equal", [1500]))
    with backends.activated("numba2") as backend:
        check(backend, [cloud], 5, exclude_self=True, max_distance=0.4)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_cut_that_threads_share_is_as_exact_as_any(shape, monkeypatch):
    monkeypatch.setattr(ordering, "_LEAST_SHARED", 64)
    points, splits = np.concatenate(make(shape, [3, 9000, 40])), np.array([0, 3, 9003, 9043])
    lists = ordering.order_points(points, splits, 1 << 14)
    assert ordering._cut_together(lists, splits, 0, 1 << 14, threads=5)
    order = lists.rows[: len(points)]
    np.testing.assert_array_equal(lists.xyz[:, : len(points)].T, points[order])
    lowest = [np.sort(3 + values.argsort(kind="stable")[: 8192 - 3]) for values in points[3:9003].T]
    assert any(np.array_equal(order[3:8192], rows) for rows in lowest)
    np.testing.assert_array_equal(order[8192:], np.setdiff1d(np.arange(9043), order[:8192]))


@given(data=st.data())
def test_matches_brute_force(backend, data):
    sizes = data.draw(st.lists(st.integers(1, 45), min_size=1, max_size=3))
    dtype = data.draw(st.sampled_from([np.float32, np.float64]))
    clouds = make(data.draw(st.sampled_from(list(SHAPES))), sizes, dtype, sum(sizes))
    clouds.insert(data.draw(st.integers(0, len(clouds))), np.empty((0, 3), dtype))
    radii = np.random.default_rng(0).integers(0, 4, sum(sizes))
    index_dtype = data.draw(st.sampled_from(["int32", "int64"]))
    result = check(
        backend,
        clouds,
        data.draw(st.integers(1, 40)),
        max_distance=data.draw(st.sampled_from([None, 0.0, 0.5, 2.0, radii])),
        exclude_self=data.draw(st.booleans()),
        index_dtype=index_dtype,
    )
    assert (result.indices.dtype, result.distances.dtype) == (index_dtype, dtype)


@pytest.mark.parametrize("metric", ["L2", "L1", "Linf"])
@pytest.mark.parametrize("shape", ["lattice", "heavy tail"])
def test_a_slice_of_the_points_in_any_metric(backend, metric, shape):
    clouds = make(shape, [70, 400])
    points, radii = backend.cloud(clouds)._ragged, np.arange(470) % 5.0
    primitive = implementation("knn", points.values)
    with on_device(backend.device):
        queries = as_queries(points, None, backend.array(radii), metric, exclude_self=True)
        tree = primitive.build_tree(points.values, points.row_splits)
        pairs = primitive.knn(tree, slice_queries(queries, 50, 130), 40, np.dtype(np.int32))
    limits = radii**2 if metric == "L2" else radii
    assert_rows(*pairs, brute_force(clouds, clouds, 40, limits, True, metric)[50:130])


def test_a_limit_keeps_the_nearest_not_the_first_found(backend):
    result = backend.cloud([[0.9, 0.8, -0.1, 0.2]]).knn(2, queries=[[0, 0, 0]], max_distance=1)
    assert rows(result) == [[2, 3]]


def test_the_limit_is_inside_and_duplicates_of_self_stay(backend):
    result = backend.cloud([[0.0, 0.0, 2.0, 5.0]]).knn(3, max_distance=2, exclude_self=True)
    assert rows(result) == [[1, 2], [0, 2], [0, 1], []]


def test_equal_queries_keep_their_own_limits_and_clouds(backend):
    clouds = [np.outer(np.arange(9), [step, 0, 0]) for step in (1.0, 2.0)]
    check(backend, clouds, 5, [np.zeros((5, 3))] * 2, max_distance=[9, 1, 3, 0, 9] * 2)


@pytest.mark.parametrize("exclude_self", [False, True])
def test_a_million_equal_points_get_the_lowest_indices(exclude_self):
    points = RaggedPointCloud(np.ones((10**6, 3), np.float32))
    result = points.knn(2, max_distance=1, exclude_self=exclude_self, index_dtype="int32")
    found = result.indices.reshape(-1, 2)
    assert found[:2].tolist() == ([[1, 2], [0, 2]] if exclude_self else [[0, 1], [0, 1]])
    assert (found[2:] == [0, 1]).all()


def test_empty_clouds_and_batches(backend):
    result = backend.cloud([[0.0], [], [1.0]]).knn(2, queries=backend.cloud([[0.0], [0.0], []]))
    assert rows(result) == [[0], []]
    assert host(result.query_row_splits).tolist() == [0, 1, 2, 2]
    assert rows(backend.cloud([[]]).knn(2, queries=[[0, 0, 0]])) == [[]]
    assert rows(backend.cloud([]).knn(2)) == []
    assert rows(backend.cloud([[0.0], []]).knn(2, exclude_self=True)) == [[]]


def test_map_coordinates_and_mixed_precision(backend):
    query = backend.array([[5e6, 0, 0]], np.float32)
    result = backend.cloud([5e6 + np.array([0.2, 0, 0.1])]).knn(3, queries=query)
    assert rows(result) == [[1, 2, 0]]
    query = backend.array([[0.5 + 1e-12, 0, 0]])
    result = backend.cloud([[0, 1]], np.float32).knn(1, queries=query)
    assert rows(result) == [[1]]
    assert result.distances.dtype == np.float64


def test_scores_that_overflow_tie_at_infinity(backend):
    cloud = np.random.default_rng(0).uniform(-3e38, 3e38, (70, 3)).astype(np.float32)
    check(backend, [cloud, cloud[:20]], 5)
    check(backend, [cloud], 40, [cloud[:3]])


def test_memory_follows_the_pairs_and_not_k(backend):
    size = 400 if backend.name == "emulated" else 30_000
    result = backend.cloud([np.arange(size, dtype=np.float32)]).knn(size, max_distance=1)
    assert len(result.indices) == 3 * size - 2


@pytest.mark.parametrize("name", ["numpy", "numba1"])
@pytest.mark.parametrize("max_distance", [None, 10])
def test_a_result_that_cannot_fit_is_refused(name, max_distance):
    cloud = RaggedPointCloud(*make("uniform", [20_000]))
    little = mock.patch("raggedpc._basics.memory._free_on_host", return_value=2**30)
    with backends.activated(name), little, pytest.raises(MemoryError, match="400,000,000 pairs"):
        cloud.knn(20_000, max_distance=max_distance)


@pytest.mark.parametrize("scan", [scans.sweep, scans.room, scans.aerial])
def test_real_scans_match_scipy(scan):
    points = np.ascontiguousarray(scan()[:, :3])
    result = RaggedPointCloud(points).knn(16)
    indices, distances = result.indices.reshape(-1, 16), result.distances.reshape(-1, 16)
    theirs, _ = KDTree(points).query(points, 16)
    tolerance = 4 * np.finfo(points.dtype).eps
    np.testing.assert_allclose(distances, theirs, rtol=tolerance)
    offsets = points[indices].astype(np.float64) - points[:, None]
    np.testing.assert_allclose(np.linalg.norm(offsets, axis=2), theirs, rtol=tolerance)
    assert np.diff(np.sort(indices)).all()


def test_back_ends_agree_on_a_real_sweep(backend):
    points = np.ascontiguousarray(scans.sweep()[:40_000, :3])
    queries = np.ascontiguousarray(points[::200])
    result = backend.cloud([points]).knn(16, queries=backend.array(queries))
    with raggedpc.use_backend("numba"):
        expected = RaggedPointCloud(points).knn(16).indices.reshape(-1, 16)[::200]
    np.testing.assert_array_equal(host(result.indices).reshape(-1, 16), expected)


def test_launches_and_waits_do_not_grow_with_the_clouds(emulated):
    costs = []
    for count in (2, 60):
        batch = emulated.cloud(make("uniform", [40] * count))
        queries = emulated.cloud([[0.0]] * count, np.float32)
        with emulated.emulator.measure() as cost:
            batch.knn(4, queries=queries, max_distance=0.5)
        costs.append((cost.launches, cost.host_waits))
    assert costs[0] == costs[1]


@pytest.mark.parametrize(
    ("shape", "shift", "max_distance"),
    [(shape, 0, None) for shape in SHAPES] + [("uniform", 0, 9.0), ("uniform", 100, None)],
)
def test_a_query_on_cuda_does_little_more_among_ten_times_the_points(
    emulated, shape, shift, max_distance
):
    work = []
    # On the lattice, work rises until each site fills some ten leaves, and then stays level.
    for size in (20_000, 200_000) if shape == "lattice" else (1500, 15_000):
        (cloud,) = make(shape, [size])
        points = emulated.cloud([cloud])._ragged
        queries = emulated.cloud([cloud[:: size // 25] + shift])._ragged
        radii = None if max_distance is None else emulated.array([max_distance])
        primitive = implementation("knn", points.values)
        with on_device(emulated.device):
            tree = primitive.build_tree(points.values, points.row_splits)
            with emulated.emulator.measure(work=True) as cost:
                primitive.knn(tree, as_queries(points, queries, radii), 16, np.dtype(np.int32))
        work.append(cost.work)
    assert work[1] < 1.5 * work[0]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 0}, ValueError, "k must be at least 1, got 0"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"k": True}, TypeError, "k must be an integer"),
        ({"max_distance": -1}, ValueError, "max_distance must be finite and >= 0"),
        ({"max_distance": np.nan}, ValueError, "max_distance must be finite"),
        ({"max_distance": [1, 2, 3]}, ValueError, "max_distance must be one number or one per"),
        ({"max_distance": "far"}, TypeError, "max_distance must be numbers"),
        ({"exclude_self": 1}, TypeError, "exclude_self must be True or False"),
        ({"exclude_self": True, "queries": [[0, 0, 0]]}, ValueError, "queries=None"),
        ({"index_dtype": "int16"}, ValueError, "index_dtype must be"),
        ({"queries": [[0, 0]]}, ValueError, "queries must have shape"),
        ({"queries": [[0, 0, np.inf]]}, ValueError, "queries must be finite"),
        ({"queries": RaggedPointCloud.from_list([[], []])}, ValueError, "as many clouds"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        RaggedPointCloud([[0, 0, 0], [1, 0, 0]]).knn(**{"k": 1, **options})
