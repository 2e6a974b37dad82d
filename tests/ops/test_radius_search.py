import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raggedpc
from raggedpc import RaggedPointCloud
from tests import scans
from tests.backends import as_xyz, host, rows
from tests.ops.search_cases import (
    backend_both_ways,  # noqa: F401
    scenes,
    scores,
)

DTYPES = [np.float32, np.float64]


def brute_force(
    clouds, radius, queries=None, metric="L2", max_neighbors=None, exclude_self=False, order="index"
):
    """Each query's global indices, and its distances."""
    queries = clouds if queries is None else queries
    dtype = np.result_type(clouds[0], queries[0])
    with np.errstate(over="ignore"):
        radii = np.broadcast_to(radius, sum(map(len, queries))).astype(dtype)
        limits = iter(radii * radii if metric == "L2" else radii)
    found, distances, first = [], [], 0
    for cloud, own in zip(clouds, queries, strict=True):
        for query, row in enumerate(scores(cloud.astype(dtype), own.astype(dtype), metric)):
            near = np.flatnonzero(row <= next(limits))
            near = near[near != query] if exclude_self else near
            near = near[np.argsort(row[near], kind="stable")][:max_neighbors]
            near = near if order == "distance" else np.sort(near)
            found.append((near + first).tolist())
            distances += (np.sqrt(row[near]) if metric == "L2" else row[near]).tolist()
        first += len(cloud)
    return found, distances


@given(
    scene=scenes(),
    radius=st.sampled_from([0.0, 0.03, 0.5, 1.0, 2.5, 1e3]),
    per_query=st.booleans(),
    source=st.sampled_from(["self", "exclude_self", "others"]),
    metric=st.sampled_from(["L2", "L1", "Linf"]),
    max_neighbors=st.sampled_from([None, None, None, 1, 5]),
    order=st.sampled_from(["index", "distance"]),
    index_dtype=st.sampled_from(["int32", "int64"]),
    return_distances=st.booleans(),
)
def test_matches_brute_force(
    backend, scene, radius, per_query, source, metric, max_neighbors, order, index_dtype,
    return_distances,
):  # fmt: skip
    new_cloud, count, unit = scene
    clouds = [new_cloud() for _ in range(count)]
    queries = [new_cloud() for _ in range(count)] if source == "others" else None
    radius *= unit
    if per_query:
        total = sum(map(len, queries or clouds))
        radius = radius * np.random.default_rng(0).choice([0, 0.5, 1], total)
    shared = {"metric": metric, "exclude_self": source == "exclude_self"}
    layout = {"max_neighbors": max_neighbors, "order": order}
    expected, distances = brute_force(clouds, radius, queries, **shared, **layout)
    uncapped, _ = brute_force(clouds, radius, queries, **shared)

    pc = backend.cloud(clouds)
    radius = backend.array(radius) if per_query else radius
    shared["queries"] = queries and backend.cloud(queries)
    found = pc.radius_search(
        radius, index_dtype=index_dtype, return_distances=return_distances, **shared, **layout
    )
    assert rows(found) == expected
    assert found.indices.dtype == index_dtype
    assert found.row_splits.dtype == np.int64
    if return_distances:
        assert found.distances.dtype == clouds[0].dtype
        assert host(found.distances).tolist() == distances
    else:
        assert found.distances is None
    assert host(pc.count_neighbors(radius, **shared)).tolist() == list(map(len, uncapped))


@pytest.mark.parametrize("metric", ["L2", "L1", "Linf"])
def test_a_crowd_is_counted_exactly(backend, metric):
    """The radius is wide enough for whole groups of points to be counted untested."""
    cloud = np.random.default_rng(1).normal(size=(900, 3)).astype(np.float32)
    expected = (scores(cloud, cloud, metric) <= (9 if metric == "L2" else 3)).sum(axis=1)
    assert np.array_equal(host(backend.cloud([cloud]).count_neighbors(3, metric=metric)), expected)


def test_any_order_is_the_same_set_and_repeats(backend):
    cloud = np.random.default_rng(2).random((400, 3), np.float32)
    pc = backend.cloud([cloud])
    found = pc.radius_search(0.2, order="any", return_distances=True)
    assert [sorted(row) for row in rows(found)] == brute_force([cloud], 0.2)[0]
    assert rows(pc.radius_search(0.2, order="any")) == rows(found)
    neighbours, queries = host(found.edge_index())
    assert np.array_equal(host(found.distances), np.sqrt(scores(cloud, cloud)[queries, neighbours]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_long_rows_by_distance(backend, dtype):
    cloud = np.random.default_rng(3).integers(9, size=(700, 3)).astype(dtype)
    found = backend.cloud([cloud]).radius_search(
        99, queries=backend.array(cloud[:3]), order="distance"
    )
    assert rows(found) == brute_force([cloud], 99, [cloud[:3]], order="distance")[0]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("radius", [0.0, 1e-15, 0.3, 1e19, 1e30, 1e200])
def test_extreme_extents_and_radii(backend, dtype, radius):
    rng = np.random.default_rng(4)
    largest = np.finfo(dtype).max
    far = [[1e12] * 3, [largest] * 3, [-largest] * 3, [largest, 0, 0], [largest, 0.1, 0]]
    scaled = rng.normal(size=(60, 3)) * 10.0 ** rng.integers(-8, 30, (60, 1))
    cloud = np.concatenate([rng.random((60, 3)), scaled, scaled[:9], far]).astype(dtype)
    assert rows(backend.cloud([cloud]).radius_search(radius)) == brute_force([cloud], radius)[0]


def test_neighbouring_floats_are_told_apart(backend):
    steps = np.random.default_rng(5).integers(2, size=(200, 3))
    cloud = (np.float32(1) + steps * np.finfo(np.float32).eps).astype(np.float32)
    assert rows(backend.cloud([cloud]).radius_search(0.0)) == brute_force([cloud], 0.0)[0]


def test_mixed_precisions_compute_in_float64(backend):
    pc, queries = backend.cloud([[1.0]], np.float32), backend.cloud([[1 + 1e-10]], np.float64)
    assert rows(pc.radius_search(5e-11, queries=queries)) == [[]]
    assert rows(queries.radius_search(5e-11, queries=pc)) == [[]]
    assert pc.radius_search(1, queries=queries, return_distances=True).distances.dtype == np.float64


def test_map_coordinates(backend):
    pc = backend.cloud([5e6 + np.array([0, 0.1, 0.2])])
    assert rows(pc.radius_search(0.15, queries=pc.points[:1])) == [[0, 1]]


def test_a_pair_across_zero(backend):
    assert rows(backend.cloud([[-0.4, 0.3]]).radius_search(0.8)) == [[0, 1], [0, 1]]


def test_a_cap_keeps_the_nearest(backend):
    pc = backend.cloud([[0.9, 0.8, -0.1, 0.2]])
    assert rows(pc.radius_search(1, queries=[[0, 0, 0]], max_neighbors=2)) == [[2, 3]]


def test_exclude_self_keeps_duplicates_and_acts_before_the_cap(backend):
    found = backend.cloud([[0.0, 0.0, 0.5]]).radius_search(1, exclude_self=True, max_neighbors=1)
    assert rows(found) == [[1], [0], [0]]


def test_an_empty_cloud(backend):
    found = backend.cloud([[0.0], []]).radius_search(1, queries=backend.cloud([[0.0], [0.0]]))
    assert rows(found) == [[0], []]
    assert host(found.query_row_splits).tolist() == [0, 1, 2]


@pytest.mark.parametrize("clouds", [[], [[]], [[], []]])
def test_batches_without_points(backend, clouds):
    pc = backend.cloud(clouds)
    assert rows(pc.radius_search(1)) == rows(pc.build_index(1).radius_search()) == []
    assert pc.count_neighbors(1).shape == (0,)
    assert list(pc.iter_radius_search(1, max_pairs=1)) == []


def test_unsorted_batch_ids(backend):
    points = backend.array(as_xyz([0, 0.1, 9]))
    pc = RaggedPointCloud.from_batch_ids(points, backend.array([1, 0, 1]))
    assert rows(pc.radius_search(1, exclude_self=True)) == [[], [], []]


def test_strides(backend):
    points = backend.array(np.arange(12.0).reshape(3, 4))[:, :3]
    assert rows(RaggedPointCloud(points).radius_search(6, queries=points[:1])) == [[0]]


def test_totals_beyond_32_bits(backend):
    counts = backend.cloud([np.zeros(46_341)], np.float32).count_neighbors(1)
    assert host(counts).sum() == 2_147_488_281


def test_a_result_too_large_is_refused_before_it_is_allocated(backend):
    size = 46_341 if backend.name == "emulated" else 1_000_000  # the emulated GPU is small
    pc = backend.cloud([np.zeros(size)], np.float32)
    with pytest.raises(MemoryError, match=rf"{size**2:,} pairs.*iter_radius_search"):
        pc.radius_search(1)


def test_a_real_sweep(backend):
    pc = backend.cloud([scans.sweep(1)[:, :3]])
    if backend.name == "emulated":
        pc = pc.select(backend.array(np.arange(60_000, 66_000)))
    found = pc.radius_search(0.1, index_dtype="int32")
    assert backend.name == "emulated" or len(found.indices) == 991_454
    with raggedpc.use_backend("numba" if backend.name == "numpy" else "numpy"):
        expected = pc.to("cpu").radius_search(0.1)
    assert np.array_equal(host(found.indices), expected.indices)
    assert np.array_equal(host(found.row_splits), expected.row_splits)


@pytest.mark.parametrize(("scan", "radius"), [(scans.room, 0.05), (scans.aerial, 8.0)])
def test_real_scans_match_brute_force(backend, scan, radius):
    cloud = scan()[:: 20 if backend.name == "emulated" else 2]
    queries = cloud[:: len(cloud) // 150]
    found = backend.cloud([cloud]).radius_search(radius, queries=backend.array(queries))
    assert rows(found) == brute_force([cloud], radius, [queries])[0]


@pytest.mark.parametrize("options", [{}, {"exclude_self": True}, {"max_neighbors": 3}])
@pytest.mark.parametrize("max_pairs", [4, 150])
def test_chunks_hold_the_same_rows(backend, options, max_pairs):
    rng = np.random.default_rng(6)
    size = 20 if max_pairs == 4 else 700
    clouds = [rng.random((n, 3), np.float32) * size ** (1 / 3) for n in (size, 0, size // 2)]
    radii = rng.uniform(0.3, 0.8, size + size // 2)
    chunks = backend.cloud(clouds).iter_radius_search(
        backend.array(radii), max_pairs=max_pairs, **options
    )
    chunks = list(chunks)
    assert len(chunks) > 2
    assert all(len(chunk.indices) <= max_pairs or len(chunk) == 1 for chunk in chunks)
    found = [row for chunk in chunks for row in rows(chunk)]
    assert found == brute_force(clouds, radii, **options)[0]


def test_small_chunks_of_a_large_batch_leave_out_the_right_point(backend):
    cloud = np.random.default_rng(7).random((3000, 3)) * 20
    chunks = backend.cloud([cloud]).iter_radius_search(1.0, max_pairs=12, exclude_self=True)
    found = [row for _ in range(9) for row in rows(next(chunks))]
    near = (scores(cloud, cloud[: len(found)]) <= 1) & ~np.eye(len(found), len(cloud), dtype=bool)
    assert found == [np.flatnonzero(row).tolist() for row in near]


@pytest.mark.parametrize("offset", [0.0, 2.0**31 * 1.00001, -3e13])
@pytest.mark.parametrize("metric", ["L2", "Linf"])
def test_an_index_serves_a_few_queries_at_any_smaller_radius(backend, offset, metric):
    """The second offset lies where the CPU's grid folds back on itself."""
    rng = np.random.default_rng(8)
    clouds = [rng.uniform(-1, 1, (n, 3)) * [4, 4, 300] + offset for n in (4000, 0, 3000)]
    queries = [clouds[0][:9] + 0.1, clouds[0][:1], clouds[2][:9]]
    index = backend.cloud(clouds).build_index(1.0)
    for radius in (None, 0.5):
        options = {"queries": backend.cloud(queries), "metric": metric}
        expected, _ = brute_force(clouds, radius or 1.0, queries, metric)
        assert rows(index.radius_search(radius, **options)) == expected
        assert host(index.count_neighbors(radius, **options)).tolist() == list(map(len, expected))
        (chunk,) = index.iter_radius_search(radius, max_pairs=9999, **options)
        assert rows(chunk) == expected
    with pytest.raises(ValueError, match=r"radius is 1\.5, but this index serves up to 1\.0"):
        index.radius_search(1.5)


def test_an_index_finds_nothing_far_from_its_points(backend):
    index = backend.cloud([np.zeros(200)]).build_index(1.0)
    assert rows(index.radius_search(queries=[[50, 0, 0]])) == [[]]
    assert len(index.radius_search(queries=[[1, 0, 0]]).indices) == 200


@pytest.mark.parametrize("radius", [-1, np.float32("nan"), 10**400])
def test_an_index_needs_a_finite_radius(radius):
    with pytest.raises(ValueError, match="radius must be finite and >= 0"):
        RaggedPointCloud([[0, 0, 0]]).build_index(radius)


def test_rows_of_thousands(backend):
    """On the CPU, such a crowd is counted in bulk, and its walk is too long to record."""
    cloud = np.random.default_rng(9).random((4500, 3), np.float32)
    queries = cloud[:300] / 8
    found = backend.cloud([cloud]).radius_search(1.0, queries=backend.array(queries))
    assert np.array_equal(host(found.edge_index())[::-1], np.nonzero(scores(cloud, queries) <= 1))


@pytest.mark.parametrize("metric", ["L2", "Linf"])
@pytest.mark.parametrize("spread", [0, 1])
def test_radii_of_very_different_sizes(backend, metric, spread):
    """The CPU then groups queries by radius, even equal ones. The largest square overflows."""
    rng = np.random.default_rng(10)
    cloud = rng.random((400, 3), np.float32)
    queries = cloud[:150] * spread + np.float32(0.01)
    radii = rng.choice([0, 1e-3, 0.05, 0.3, 1e3, 1e30], 150) * rng.uniform(1, 2, 150)
    expected, _ = brute_force([cloud], radii, [queries], metric)
    pc, options = backend.cloud([cloud]), {"queries": backend.array(queries), "metric": metric}
    assert rows(pc.radius_search(backend.array(radii), **options)) == expected
    counts = pc.count_neighbors(backend.array(radii), **options)
    assert host(counts).tolist() == list(map(len, expected))


def test_counting_among_crowds_that_share_a_cell(backend):
    pc = backend.cloud([[7.0], np.arange(3600) % 3 * 0.75], np.float32)
    assert (
        host(pc.count_neighbors(1, exclude_self=True)).tolist() == [0] + [2399, 3599, 2399] * 1200
    )


def test_an_index_pickles():
    index = pickle.loads(pickle.dumps(RaggedPointCloud(as_xyz([0, 1, 3])).build_index(1)))
    assert rows(index.radius_search()) == [[0, 1], [0, 1], [2]]


def test_views_of_the_result(backend):
    pc, queries = backend.cloud([[0.0, 1, 3], [7.0]]), backend.cloud([[0.0, 9], [7.5]])
    found = pc.radius_search(1, queries=queries, return_distances=True)
    assert host(found.counts).tolist() == [2, 0, 1]
    assert host(found.to_padded(-1)).tolist() == [[0, 1], [-1, -1], [3, -1]]
    assert host(found.edge_index()).tolist() == [[0, 1, 3], [0, 0, 2]]
    inverse = found.invert()
    assert rows(inverse) == [[0], [0], [], [2]]
    assert host(inverse.distances).tolist() == [0, 1, 0.5]
    assert host(inverse.query_row_splits).tolist() == [0, 3, 4]
    with pytest.raises(AttributeError):
        found.indices = None


def test_the_result_in_other_libraries():
    pytest.importorskip("awkward")
    pytest.importorskip("scipy")
    pc = RaggedPointCloud.from_list([as_xyz([0, 1]), as_xyz([]), as_xyz([0, 5])])
    found = pc.radius_search(1, return_distances=True)
    assert found.to_awkward().tolist() == [[[0, 1], [0, 1]], [], [[0], [1]]]
    assert str(found.to_awkward().type) == "3 * var * var * int64"
    matrix = found.to_scipy()
    assert (matrix.shape, matrix.nnz, matrix[0, 1], matrix[2, 3]) == ((4, 4), 6, 1, 0)


@pytest.mark.parametrize(
    ("radius", "options", "error", "message"),
    [
        (-1, {}, ValueError, "radius must be finite and >= 0, got -1"),
        (np.nan, {}, ValueError, "radius must be finite"),
        (np.inf, {}, ValueError, "radius must be finite"),
        ("1", {}, TypeError, "radius must be numbers"),
        (None, {}, TypeError, "radius"),
        ([1, 2], {}, ValueError, r"one per query, shape \(3,\)"),
        (1, {"metric": "l2"}, ValueError, "metric must be one of 'L2'"),
        (1, {"order": "nearest"}, ValueError, "order must be one of"),
        (1, {"max_neighbors": 0}, ValueError, "max_neighbors must be at least 1"),
        (1, {"max_neighbors": 2.5}, TypeError, "max_neighbors must be an integer"),
        (1, {"index_dtype": "int16"}, ValueError, "index_dtype"),
        (1, {"exclude_self": "yes"}, TypeError, "exclude_self must be True or False"),
        (1, {"exclude_self": True, "queries": [[0, 0, 0]]}, ValueError, "needs queries=None"),
        (1, {"queries": [[0, 0]]}, ValueError, r"queries must have shape \(N, 3\)"),
        (1, {"queries": [[0, np.nan, 0]]}, ValueError, "queries must be finite.*row 0"),
    ],
)
def test_bad_arguments(backend, radius, options, error, message):
    pc = backend.cloud([[0.0, 1, 2]])
    with pytest.raises(error, match=message):
        pc.radius_search(radius, **options)
    with pytest.raises(error, match=message):
        pc.iter_radius_search(radius, max_pairs=9, **options)  # at once, not at the first chunk


def test_queries_must_match_the_batch(backend):
    pc = backend.cloud([[0.0], [1.0]])
    with pytest.raises(TypeError, match="only for one cloud"):
        pc.radius_search(1, queries=[[0, 0, 0]])
    with pytest.raises(ValueError, match="as many clouds as the batch, 2, got 1"):
        pc.radius_search(1, queries=pc[0])
    with pytest.raises(ValueError, match="max_pairs must be at least 1"):
        pc.iter_radius_search(1, max_pairs=0)


def test_mixed_devices(emulated):
    pc = emulated.cloud([[0.0, 1.0]])
    with pytest.raises(ValueError, match=r"queries is on cpu, but .* cuda:1"):
        pc.radius_search(1, queries=pc.to("cpu"))
    with pytest.raises(ValueError, match=r"radius is on cuda:1, but .* cpu"):
        pc.to("cpu").radius_search(emulated.array([1.0, 1.0]))


def test_a_row_too_long_for_one_cut_is_ordered_by_distance():
    x = np.random.default_rng(0).integers(0, 4000, 300_000)
    pc = RaggedPointCloud(np.outer(x, np.float32([1, 0, 0])).astype(np.float32))
    with raggedpc.use_backend("numba"):
        found = pc.radius_search(4000, queries=np.zeros((1, 3), np.float32), order="distance")
    assert rows(found) == [np.argsort(x, kind="stable").tolist()]
