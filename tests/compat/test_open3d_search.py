import inspect

import numpy as np
import pytest

from raggedpc.compat import open3d as ours
from tests import scans

METRICS = ("L2", "L1", "Linf")
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def scene(dtype=np.float32):
    """Points, queries, radius and both splits, with empty clouds and repeated points."""
    rng = np.random.default_rng(0)
    points, queries = (rng.normal(size=(size, 3)).astype(dtype) for size in (260, 90))
    points[10:20] = queries[:10] = points[:10]
    return (
        points,
        queries,
        0.7,
        np.array([0, 0, 200, 200, 201, 260]),
        np.array([0, 0, 60, 65, 65, 90]),
    )


def tensors(torch, arguments):
    return [torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments]


def their_search(ml3d, torch, arguments, table=None, **options):
    points, queries, radius, splits, query_splits = tensors(torch, arguments)
    table = table or ml3d.ops.build_spatial_hash_table(points, radius, splits, 1 / 32)
    found = ml3d.ops.fixed_radius_search(
        points, queries, radius, splits, query_splits, **table._asdict(), **options
    )
    indices, splits, distances = (part.numpy() for part in found)
    order = np.argsort(pair_keys(indices, splits))
    return indices[order], splits, distances[order] if len(distances) else distances


def pair_keys(indices, splits):
    return np.repeat(np.arange(len(splits) - 1) << 32, np.diff(splits)) + indices


def scores(offsets, metric="L2"):
    x, y, z = np.moveaxis(offsets * offsets if metric == "L2" else np.abs(offsets), -1, 0)
    return np.maximum(np.maximum(x, y), z) if metric == "Linf" else x + y + z


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("dtype", "code"), [(np.float32, 3), (np.float32, 4), (np.float64, 4)])
@pytest.mark.parametrize("ignore", [False, True])
def test_search_equals_open3d(kind, ml3d, torch, metric, dtype, code, ignore):
    options = {"index_dtype": code, "metric": metric, "ignore_query_point": ignore}
    found = kind.call(ours.fixed_radius_search, *scene(dtype), return_distances=True, **options)
    indices, splits, distances = their_search(
        ml3d, torch, scene(dtype), return_distances=True, **options
    )
    assert len(indices) > 100
    np.testing.assert_array_equal(found.neighbors_index, indices, strict=True)
    np.testing.assert_array_equal(found.neighbors_row_splits, splits, strict=True)
    # Open3D rounds its sums of squares in another way.
    rounding = 2 * np.finfo(dtype).eps
    np.testing.assert_allclose(found.neighbors_distance, distances, rtol=rounding, strict=True)


@pytest.mark.parametrize("metric", METRICS)
def test_the_boundary_is_inside(kind, metric):
    points = np.random.default_rng(1).integers(-3, 4, (150, 3)).astype(np.float32)
    splits = np.array([0, 150])
    found = kind.call(
        ours.fixed_radius_search,
        points,
        points,
        2,
        splits,
        splits,
        metric=metric,
        return_distances=True,
    )
    every = scores(points[:, None] - points, metric)
    inside = every <= (4 if metric == "L2" else 2)
    np.testing.assert_array_equal(found.neighbors_index, np.nonzero(inside)[1])
    np.testing.assert_array_equal(np.diff(found.neighbors_row_splits), inside.sum(axis=1))
    np.testing.assert_array_equal(found.neighbors_distance, every[inside], strict=True)


@pytest.mark.parametrize("ignore", [False, True])
def test_defaults_are_open3ds(kind, ml3d, torch, ignore):
    found = kind.call(ours.fixed_radius_search, *scene(), ignore_query_point=ignore)
    expected = their_search(ml3d, torch, scene(), ignore_query_point=ignore)
    for part, their_part in zip(found, expected, strict=True):
        np.testing.assert_array_equal(part, their_part, strict=True)
    assert found.neighbors_distance.shape == (0,)


@pytest.mark.parametrize(
    "name",
    [
        "build_spatial_hash_table",
        "fixed_radius_search",
        "roi_pool",
        "trilinear_devoxelize_forward",
        "trilinear_devoxelize_backward",
    ],
)
def test_arguments_have_open3ds_names_and_order(ml3d, name):
    mine, theirs = (inspect.signature(getattr(each, name)) for each in (ours, ml3d.ops))
    assert list(mine.parameters) == list(theirs.parameters)


def test_index_dtype_in_every_spelling(torch):
    for code, name in [(3, "int32"), (4, "int64")]:
        for spelling in (code, name, getattr(np, name), np.dtype(name), getattr(torch, name)):
            assert ours.fixed_radius_search(*scene(), index_dtype=spelling)[0].dtype == name


def test_only_equal_coordinates_are_ignored(kind):
    points, splits = np.float32([[0, 0, 0], [1e-30, 0, 0], [-0.0, 0, 0]]), np.array([0, 3])
    found = kind.call(
        ours.fixed_radius_search, points, points, 1, splits, splits, ignore_query_point=True
    )
    assert (found[0].tolist(), found[1].tolist()) == ([1, 0, 2, 1], [0, 1, 3, 4])


@pytest.mark.parametrize(("size", "queries"), [(0, 0), (0, 2), (2, 0)])
def test_nothing_to_search(kind, size, queries):
    points, splits = np.zeros((size, 3), np.float32), np.array([0, size])
    table = kind.call(ours.build_spatial_hash_table, points, 1.0, splits, 0.5)
    assert [part.tolist() for part in table] == [list(range(size)), [0, size], [0, 1]]
    found = kind.call(
        ours.fixed_radius_search,
        *(points, np.zeros((queries, 3), np.float32), 1.0, splits, np.array([0, queries])),
        *(table.hash_table_splits, table.hash_table_index, table.hash_table_cell_splits),
        ignore_query_point=True,
        return_distances=True,
    )
    assert [part.tolist() for part in found] == [[], [0] * (queries + 1), []]
    assert [part.dtype for part in found] == [np.int32, np.int64, np.float32]


def assert_same_table(table, theirs):
    index, cell_splits, splits = (part.numpy() for part in theirs)
    np.testing.assert_array_equal(table.hash_table_splits, splits, strict=True)
    np.testing.assert_array_equal(table.hash_table_cell_splits, cell_splits, strict=True)
    ascending = index[np.argsort(pair_keys(index, cell_splits))]  # its threads race in a bucket
    np.testing.assert_array_equal(table.hash_table_index, ascending, strict=True)


@DTYPES
@pytest.mark.parametrize(("factor", "most"), [(1 / 32, 2**25), (1.37, 2**25), (3, 77), (0, 9)])
def test_the_table_equals_open3ds(kind, ml3d, torch, dtype, factor, most):
    points, _, _, splits, _ = scene(dtype)
    points[50:80] *= 1e4  # their hashes wrap
    points[80:85] *= 1e12  # their cells do not fit int32
    arguments = (points, 0.1, splits, factor, most)
    theirs = ml3d.ops.build_spatial_hash_table(*tensors(torch, arguments))
    assert_same_table(kind.call(ours.build_spatial_hash_table, *arguments), theirs)


@DTYPES
def test_open3d_searches_our_table_and_we_accept_its_table(ml3d, torch, dtype):
    arguments = tensors(torch, scene(dtype))
    points, _, radius, splits, _ = arguments
    found = their_search(
        ml3d, torch, arguments, ours.build_spatial_hash_table(points, radius, splits, 0.5)
    )
    table = ml3d.ops.build_spatial_hash_table(points, radius, splits, 0.5)
    expected = ours.fixed_radius_search(*arguments, **table._asdict())
    assert len(found[0]) > 200
    np.testing.assert_array_equal(found[0], expected.neighbors_index)
    np.testing.assert_array_equal(found[1], expected.neighbors_row_splits)


def test_on_a_sweep_we_find_the_pairs_that_open3d_loses(ml3d, torch):
    points = np.ascontiguousarray(scans.sweep(1)[:, :3])
    splits = np.array([0, len(points)])
    arguments = (points, points, 0.1, splits, splits)
    table_arguments = tensors(torch, (points, 0.1, splits, 1 / 32))
    table = ours.build_spatial_hash_table(*table_arguments)
    assert_same_table(
        table._make(part.numpy() for part in table),
        ml3d.ops.build_spatial_hash_table(*table_arguments),
    )
    indices, row_splits, _ = ours.fixed_radius_search(*arguments)
    mine = pair_keys(indices, row_splits)
    theirs = pair_keys(*their_search(ml3d, torch, arguments, table)[:2])
    assert len(mine) == 991_454
    disputed = np.setxor1d(mine, theirs, assume_unique=True)
    assert len(disputed) == len(mine) - len(theirs) < 200  # it finds none that we lack
    assert scores(points[disputed >> 32] - points[disputed & 0xFFFFFFFF]).min() < 0.04**2
    for query in np.unique(disputed >> 32):
        near = np.flatnonzero(scores(points - points[query]) <= np.float32(0.1) ** 2)
        np.testing.assert_array_equal(indices[row_splits[query] : row_splits[query + 1]], near)


def test_tensors_that_require_a_gradient_are_searched_without_it(torch):
    points = torch.zeros(2, 3, requires_grad=True)
    found = ours.fixed_radius_search(points, points, 1, [0, 2], [0, 2], return_distances=True)
    assert found.neighbors_index.tolist() == [0, 1, 0, 1]
    assert not found.neighbors_distance.requires_grad


def test_splits_may_stay_on_the_cpu_but_queries_may_not(emulated):
    points, splits = emulated.array(np.zeros((2, 3))), np.array([0, 2])
    assert len(ours.fixed_radius_search(points, points, 1, splits, splits).neighbors_index) == 4
    with pytest.raises(ValueError, match="queries is on cpu"):
        ours.fixed_radius_search(points, np.zeros((2, 3)), 1, splits, splits)


POINTS = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"points": np.zeros((2, 4))}, ValueError, r"points must have shape \(N, 3\)"),
        ({"queries": [[0, 0, 0], [0, np.nan, 0]]}, ValueError, "queries.*finite.*row 1"),
        ({"radius": -1}, ValueError, "radius must be finite and >= 0"),
        ({"radius": "1"}, TypeError, "radius must be a number"),
        ({"points_row_splits": [0, 1]}, ValueError, "points_row_splits must"),
        ({"queries_row_splits": [1, 2]}, ValueError, "queries_row_splits must"),
        ({"queries_row_splits": [0.0, 2.0]}, TypeError, "queries_row_splits must be integers"),
        ({"queries_row_splits": [0, 1, 2]}, ValueError, "as points_row_splits, 2, got 3"),
        ({"metric": "L3"}, ValueError, "metric must be one of"),
        ({"index_dtype": 6}, ValueError, "index_dtype must be"),
        ({"hash_table_index": [0]}, ValueError, r"hash_table_index must have shape \(2,\)"),
        ({"hash_table_splits": [0]}, ValueError, r"hash_table_splits must have shape \(2,\)"),
        (
            {"hash_table_splits": [0, 4], "hash_table_cell_splits": [0, 2]},
            ValueError,
            r"hash_table_cell_splits must have shape \(5,\), got \(2,\)",
        ),
    ],
)
def test_bad_searches(change, error, message):
    splits = {"points_row_splits": [0, 2], "queries_row_splits": [0, 2]}
    with pytest.raises(error, match=message):
        ours.fixed_radius_search(
            **{"points": POINTS, "queries": POINTS, "radius": 1, **splits, **change}
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, [0, 2], 1), "radius must be finite and > 0"),
        ((1, [0, 2], -1), "hash_table_size_factor must be"),
        ((1, [0, 2], 1, 0), "max_hash_table_size must be at least 1"),
        ((1, [0, 2], 1e300, 2**70), "does not fit int32"),
    ],
)
def test_bad_tables(arguments, message):
    with pytest.raises(ValueError, match=message):
        ours.build_spatial_hash_table(POINTS, *arguments)
