"""`keep`, and the searches in any dimension, against brute force."""

import functools

import numpy as np
import pytest

import raggedpc
from raggedpc import RaggedArray, RaggedPointCloud
from raggedpc._backends import wide_tree
from raggedpc._backends.cuda import small_clouds
from raggedpc._basics import memory
from raggedpc._basics.priorities import default_priorities
from raggedpc._ops.wide_search import search_within
from tests.backends import host, rows
from tests.ops import search_cases

SIZES = (0, 150, 1, 0, 37, 70)
KEEPS = ("nearest", "first", "random")


@pytest.fixture(params=["scan", "tree"])
def way(request, monkeypatch):
    if request.param == "tree":
        monkeypatch.setattr(small_clouds, "MAX_SCANNED", 0)
        monkeypatch.setattr(wide_tree, "SCANNED_BASE", 0)


def make(width, sizes=SIZES, kind="normal", dtype=np.float32, seed=0):
    rng, shape = np.random.default_rng(seed), (sum(sizes), width)
    values = rng.integers(-1, 2, shape) if kind == "lattice" else rng.normal(size=shape)
    return RaggedArray.from_counts((values + (5e4 if kind == "far" else 0)).astype(dtype), sizes)


def l2(points, queries):
    with np.errstate(over="ignore"):
        squares = (points[None] - queries[:, None]) ** 2
        return functools.reduce(np.add, np.moveaxis(squares, -1, 0))


def brute_force(values, limit, k, keep, *, queries=None, exclude_self=False, seed=0, score=l2):
    """Each query's kept (index, score), in the rule's order."""
    found, start = [], 0
    asking = values if queries is None else queries
    limits = iter(np.broadcast_to(limit, len(asking.values)))
    for cloud, own in zip(values.to_list(), asking.to_list(), strict=True):
        positions = np.arange(len(cloud))
        for position, scores in enumerate(score(cloud, own)):
            keys = {"nearest": scores, "first": positions}.get(keep)
            keys = ~default_priorities(positions, seed) if keys is None else keys
            order = np.argsort(keys, kind="stable")
            order = order[scores[order] <= next(limits)]
            order = order[order != position] if exclude_self else order
            found.append([(start + index, scores[index]) for index in order[:k].tolist()])
        start += len(cloud)
    return found


def assert_rows(result, expected, distance=np.sqrt):
    assert rows(result) == [[index for index, _ in row] for row in expected]
    if result.distances is not None:
        scores = np.array([score for row in expected for _, score in row])
        np.testing.assert_array_equal(host(result.distances), distance(scores))


def squared(radius, dtype=np.float32):
    return np.asarray(radius, dtype) ** 2


@pytest.mark.parametrize("keep", ["first", "random"])
@pytest.mark.parametrize(("kind", "radius", "cap"), [("lattice", 1, 5), ("normal", 2.5, 40)])
def test_a_cap_keeps_the_first_or_the_highest_priorities(backend, way, keep, kind, radius, cap):
    values = make(3, kind=kind)
    pc = RaggedPointCloud(values.values, values.row_splits).to(backend.device)
    for exclude_self in (False, True):
        options = {"keep": keep, "seed": 2**63 + 5, "exclude_self": exclude_self}
        expected = brute_force(values, squared(radius), cap, **options)
        found = pc.radius_search(
            radius, max_neighbors=cap, return_distances=exclude_self, **options
        )
        assert_rows(found, [sorted(row) for row in expected])


@pytest.mark.parametrize("keep", ["first", "random"])
@pytest.mark.parametrize("metric", ["L1", "Linf"])
def test_keep_with_a_radius_for_each_query_by_distance(backend, way, keep, metric):
    values, queries = make(3, kind="lattice"), make(3, (2, 60, 3, 0, 0, 9), "lattice", seed=1)
    radii = np.resize(np.float32([0, 1, 2, 50]), 74)
    pc, asking = (
        RaggedPointCloud(a.values, a.row_splits).to(backend.device) for a in (values, queries)
    )
    options = {"metric": metric, "order": "distance", "index_dtype": "int32", "max_neighbors": 7}
    found = pc.radius_search(
        backend.array(radii), queries=asking, keep=keep, return_distances=True, **options
    )
    score = functools.partial(search_cases.scores, metric=metric)
    expected = brute_force(values, radii, 7, keep, queries=queries, score=score)
    assert found.indices.dtype == np.int32
    assert_rows(found, [sorted(row, key=lambda pair: pair[::-1]) for row in expected], np.asarray)


@pytest.mark.parametrize("keep", ["first", "random"])
def test_keep_on_an_index_and_in_chunks(backend, keep):
    values = make(3, (1300, 5))
    pc = RaggedPointCloud(values.values, values.row_splits).to(backend.device)
    index, few = pc.build_index(0.9), make(3, (3, 1), seed=1)
    for seed in (1, 2):  # an index must not remember the last
        options = {"max_neighbors": 4, "keep": keep, "seed": seed}
        expected = brute_force(values, squared(0.9), 4, keep, queries=few, seed=seed)
        found = index.radius_search(queries=few.to(backend.device), **options)
        assert_rows(found, [sorted(row) for row in expected])
    expected = brute_force(values, squared(0.9), 4, keep, exclude_self=True, seed=2)
    chunks = list(pc.iter_radius_search(0.9, max_pairs=900, exclude_self=True, **options))
    assert len(chunks) > 3
    assert [row for chunk in chunks for row in rows(chunk)] == [
        sorted(dict(row)) for row in expected
    ]


@pytest.mark.parametrize("radius", [0.05, 0.3, 2.0])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_first_of_a_large_cloud(radius, is_sorted):
    points = np.random.default_rng(0).random((40_000, 3), np.float32)
    points[:20_000] = points[0]  # one leaf, of more than a bundle's queries
    points = points[np.argsort(points[:, 0])] if is_sorted else points
    with raggedpc.use_backend("numba"):
        found = RaggedPointCloud(points).radius_search(
            radius, max_neighbors=32, keep="first", exclude_self=True
        )
    for query in range(0, len(points), 397):
        inside = np.flatnonzero(l2(points, points[query : query + 1])[0] <= squared(radius))
        row = found.indices[found.row_splits[query] : found.row_splits[query + 1]]
        assert row.tolist() == inside[inside != query][:32].tolist()


@pytest.mark.parametrize(
    ("width", "kind", "k"),
    [(1, "normal", 3), (2, "lattice", 9), (4, "lattice", 20), (5, "far", 70), (33, "normal", 20)],
)
def test_knn(backend, way, width, kind, k):
    values, queries = make(width, kind=kind), make(width, (3, 21, 2, 0, 0, 5), kind, seed=1)
    for options in ({"exclude_self": True}, {"queries": queries}):
        expected = brute_force(values, np.inf, k, "nearest", **options)
        if "queries" in options:
            options["queries"] = queries.to(backend.device)
        assert_rows(raggedpc.knn(values.to(backend.device), k, **options), expected)


@pytest.mark.parametrize(("keep", "cap"), [("nearest", None), *((keep, 6) for keep in KEEPS)])
@pytest.mark.parametrize(("width", "kind"), [(2, "normal"), (5, "lattice")])
def test_radius_search(backend, way, width, kind, keep, cap):
    values = make(width, kind=kind)
    radii = np.resize([0, 2, 1, 1e30], len(values.values))
    options = {"keep": keep, "seed": 3, "exclude_self": True}
    found = raggedpc.radius_search(
        values.to(backend.device),
        backend.array(radii),
        max_neighbors=cap,
        return_distances=True,
        **options,
    )
    with np.errstate(over="ignore"):
        expected = brute_force(values, squared(radii), cap, **options)
    assert_rows(found, [sorted(row) for row in expected])


def test_clouds_of_many_tiles_and_levels(backend, way):
    values, queries = make(4, (5, 2300), "lattice"), make(4, (1, 19), seed=1)
    given = values.to(backend.device), queries.to(backend.device)
    expected = brute_force(values, np.inf, 50, "nearest", queries=queries)
    assert_rows(raggedpc.knn(given[0], 50, queries=given[1]), expected)
    for keep in KEEPS:
        found = raggedpc.radius_search(given[0], 1.5, queries=given[1], max_neighbors=99, keep=keep)
        expected = brute_force(values, squared(1.5), 99, keep, queries=queries)
        assert_rows(found, [sorted(row) for row in expected])


def test_scores_that_overflow_tie(backend, way):
    values = RaggedArray.from_counts(make(4, (90,)).values * np.float32(1e30), [90])
    expected = brute_force(values, np.inf, 3, "nearest")
    assert_rows(raggedpc.knn(values.to(backend.device), 3), expected)


def test_three_columns_equal_the_methods(backend):
    values = make(3).to(backend.device)
    pc = RaggedPointCloud(values.values, values.row_splits)
    found, expected = raggedpc.knn(values, 5), pc.knn(5)
    assert rows(found) == rows(expected)
    np.testing.assert_array_equal(host(found.distances), host(expected.distances))
    assert rows(raggedpc.radius_search(pc, 0.8)) == rows(pc.radius_search(0.8))


@pytest.mark.parametrize("width", [1, 2, 40])
def test_cosine(backend, width):
    plain = make(width, (60,), dtype=np.float64).values
    plain[[7, 30]] = 0
    scales = np.resize([1, 2.0**600, 2.0**-600], 60)[:, None]
    values = RaggedArray.from_counts(plain * scales, [60])
    found = raggedpc.knn(values.to(backend.device), 60, metric="cosine")
    units = plain / np.maximum(np.linalg.norm(plain, axis=1, keepdims=True), 1e-300)
    expected = 1 - units @ units.T
    expected[np.ix_([7, 30], [7, 30])] = 0
    indices, distances = (host(each).reshape(60, 60) for each in (found.indices, found.distances))
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, 1), atol=1e-14)
    np.testing.assert_allclose(distances, np.sort(expected), atol=1e-14)
    with raggedpc.use_backend("numpy"):
        twin = raggedpc.knn(values, 60, metric="cosine")
    assert rows(found) == rows(twin)
    np.testing.assert_array_equal(distances.ravel(), twin.distances)


def test_a_strict_boundary(backend):
    values = RaggedArray(np.float32([[0, 0], [3, 4], [3, 3]]), [0, 3]).to(backend.device)
    assert rows(search_within(values, 5, below=25)) == [[0, 2], [1, 2], [0, 1, 2]]
    assert rows(search_within(values, 0, below=0, exclude_self=True)) == [[], [], []]


@pytest.mark.parametrize("sizes", [(), (0, 0)])
def test_nothing_to_search(backend, sizes):
    empty = make(5, sizes).to(backend.device)
    assert rows(raggedpc.knn(empty, 3, metric="cosine")) == []
    queries = make(5, (1,) * len(sizes)).to(backend.device)
    assert rows(raggedpc.radius_search(empty, 1, queries=queries)) == [[]] * len(sizes)
    assert rows(raggedpc.knn(queries, 2, queries=empty)) == []
    assert rows(raggedpc.knn(queries, 2, exclude_self=True)) == [[]] * len(sizes)


@pytest.mark.parametrize(("given", "searched"), [("f2", "f4"), ("i4", "f8"), ("f8", "f8")])
def test_dtypes(backend, given, searched):
    values, queries = make(6, (9,), "lattice", given), make(6, (4,))
    found = raggedpc.knn(values.to(backend.device), 2, queries=queries.to(backend.device))
    wider = (RaggedArray(a.values.astype(searched), a.row_splits) for a in (values, queries))
    assert found.distances.dtype == searched
    assert_rows(found, brute_force(next(wider), np.inf, 2, "nearest", queries=next(wider)))


@pytest.mark.parametrize("width", [2, 3, 6])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_values_that_are_not_finite_are_named(backend, way, width, bad):
    good, spoilt = make(width, (3, 40)).to(backend.device), make(width, (3, 40))
    spoilt.values[5, -1] = bad
    with pytest.raises(ValueError, match="values must be finite, but cloud 1, row 2"):
        raggedpc.knn(spoilt.to(backend.device), 2)
    with pytest.raises(ValueError, match="queries must be finite, but cloud 1, row 2"):
        raggedpc.radius_search(good, 1, queries=spoilt.to(backend.device))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: raggedpc.knn(a.values, 2), TypeError, "values must be a RaggedArray, got nd"),
        (lambda a: raggedpc.knn(a, 0), ValueError, "k must be"),
        (lambda a: raggedpc.knn(a, 2, metric="L1"), ValueError, "'L2', 'cosine', got 'L1'"),
        (lambda a: raggedpc.knn(a, 2, queries=make(5)), ValueError, "columns as values, 4, got 5"),
        (lambda a: raggedpc.knn(a, 2, queries=a[:2]), ValueError, "rows as values, 6, got 2"),
        (lambda a: raggedpc.knn(a, 2, queries=a, exclude_self=True), ValueError, "queries=None"),
        (lambda a: raggedpc.knn(make(0), 2), ValueError, r"D >= 1, got \(258, 0\)"),
        (lambda a: raggedpc.knn(make(4, dtype=bool), 2), TypeError, "integers, got bool"),
        (lambda a: raggedpc.radius_search(a, -1), ValueError, "radius must be"),
        (lambda a: raggedpc.radius_search(a, 1, keep="last"), ValueError, "keep must be one of"),
        (lambda a: raggedpc.radius_search(a, 1, seed=-1), ValueError, "seed must be"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(make(4))


def test_a_large_cap_is_refused_only_if_its_pairs_do_not_fit(monkeypatch):
    monkeypatch.setattr(memory, "_free_on_host", lambda: 0)
    pc = RaggedPointCloud(make(3, (4000,)).values)
    with raggedpc.use_backend("numba"):
        assert len(pc.radius_search(0, max_neighbors=4000, keep="first").indices) == 4000
        with pytest.raises(MemoryError, match="16,000,000 pairs"):
            pc.radius_search(99, max_neighbors=4000, keep="first")
