"""Open3D's fixed-radius search, and the hash table that its own search reads."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._basics.coordinates import as_points, require_finite
from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.masks import true_positions
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import as_row_splits, rows_of, splits_from_counts, spread
from raggedpc._basics.validation import MAX_INT32, as_flag, as_integer, as_number
from raggedpc._ops.radius_search import Searcher, as_layout, plan
from raggedpc._ops.structures import Structures
from raggedpc._types.ragged_array import RaggedArray
from raggedpc.compat._caller import Caller, calling, group_by_index

_HASH_FACTORS = (73856096, 193649663, 83492791)
_PYTORCH_CODES = {3: "int32", 4: "int64"}
# Two int64 arrays on the way to each bucket's int32 split.
_BYTES_PER_BUCKET = 20


class SpatialHashTable(NamedTuple):
    hash_table_index: Any
    hash_table_cell_splits: Any
    hash_table_splits: Any


class FixedRadiusNeighbors(NamedTuple):
    neighbors_index: Any
    neighbors_row_splits: Any
    neighbors_distance: Any


def build_spatial_hash_table(
    points: ArrayLike,
    radius: float,
    points_row_splits: ArrayLike,
    hash_table_size_factor: float,
    max_hash_table_size: int = 33554432,
) -> SpatialHashTable:
    """Build the table that Open3D's own search needs. The search here does without it.

    Parameters
    ----------
    points : array, shape (N, 3)
    radius : float, > 0
    points_row_splits : array of int, shape (B + 1,)
    hash_table_size_factor : float, >= 0
        Buckets per point. Each cloud has at least one.
    max_hash_table_size : int
        The most buckets for one cloud.

    Returns
    -------
    hash_table_index, hash_table_cell_splits, hash_table_splits : arrays of int32
        The points grouped by bucket, the splits of those groups, and each cloud's buckets.
    """
    radius = as_number(radius, "radius", sign="positive")
    factor = as_number(hash_table_size_factor, "hash_table_size_factor", sign="non-negative")
    most = min(as_integer(max_hash_table_size, "max_hash_table_size", minimum=1), 2**31)
    with calling(points=points, points_row_splits=points_row_splits) as caller:
        rows = _as_clouds(caller, points, points_row_splits, "points")
        xp, total = namespace(rows.values), len(rows.values)
        sizes = xp.clip(rows.counts * factor, 1, most).astype(np.int64)
        table_splits = splits_from_counts(sizes)
        num_buckets = _require_room(table_splits, total)
        moduli = spread(sizes, rows.row_splits, total).astype(np.uint64)
        buckets = (_hashes(rows.values, radius) % moduli).astype(np.int64)
        buckets += spread(table_splits[:-1], rows.row_splits, total)
        table = *group_by_index(buckets, num_buckets), table_splits
        return SpatialHashTable(*map(caller.give_int32, table))


def fixed_radius_search(
    points: ArrayLike,
    queries: ArrayLike,
    radius: float,
    points_row_splits: ArrayLike,
    queries_row_splits: ArrayLike,
    hash_table_splits: ArrayLike = None,
    hash_table_index: ArrayLike = None,
    hash_table_cell_splits: ArrayLike = None,
    index_dtype: Any = "int32",
    metric: str = "L2",
    ignore_query_point: bool = False,
    return_distances: bool = False,
) -> FixedRadiusNeighbors:
    """Find the points within `radius` of each query, by `RaggedPointCloud.radius_search`.

    Parameters
    ----------
    points, queries : arrays, shapes (N, 3) and (Q, 3)
    radius : float, >= 0
        The boundary is inside.
    points_row_splits, queries_row_splits : arrays of int, shape (B + 1,)
    hash_table_splits, hash_table_index, hash_table_cell_splits : arrays, optional
        Only their shapes are checked. The search uses a grid of its own, because a look-up in
        this table can lose neighbours.
    index_dtype : int32 or int64
        A name, a NumPy or PyTorch dtype, or PyTorch's code for it, 3 or 4.
    metric : {"L2", "L1", "Linf"}
    ignore_query_point : bool
        Drop every point whose coordinates equal the query's.
    return_distances : bool

    Returns
    -------
    neighbors_index, neighbors_row_splits, neighbors_distance
        Rows are ascending global indices. Distances are **squared** for L2, and of length 0
        unless asked for. There is no gradient.

    Examples
    --------
    >>> from raggedpc.compat.open3d import fixed_radius_search
    >>> points = [[0, 0, 0], [2, 0, 0], [9, 0, 0]]
    >>> found = fixed_radius_search(points, [[0, 0, 0]], 2, [0, 3], [0, 1], return_distances=True)
    >>> found.neighbors_index.tolist(), found.neighbors_distance.tolist()
    ([0, 1], [0.0, 4.0])
    """
    radius = as_number(radius, "radius", sign="non-negative")
    ignore_equal = as_flag(ignore_query_point, "ignore_query_point")
    with_scores = as_flag(return_distances, "return_distances") or ignore_equal
    if isinstance(index_dtype, int):
        index_dtype = _PYTORCH_CODES.get(index_dtype, index_dtype)
    layout = as_layout(None, "index", with_scores, index_dtype)
    with calling(points=points, queries=queries) as caller:
        rows = _as_clouds(caller, points, points_row_splits, "points")
        query_rows = _as_clouds(caller, queries, queries_row_splits, "queries")
        if len(query_rows) != len(rows):
            raise ValueError(
                "queries_row_splits must have as many entries as points_row_splits, "
                f"{len(rows) + 1}, got {len(query_rows) + 1}"
            )
        _check_table(caller, rows, hash_table_splits, hash_table_index, hash_table_cell_splits)
        same = points is queries and points_row_splits is queries_row_splits
        structures = Structures(rows)
        _, checked = plan(structures, radius, None if same else query_rows, metric, False)
        indices, splits, scores = Searcher(structures, radius).pairs(checked, layout)
        if ignore_equal:
            indices, splits, scores = _drop_equal(rows, query_rows, indices, splits, scores)
        if not return_distances:
            scores = namespace(indices).empty(0, checked.points.dtype)
        return FixedRadiusNeighbors(*map(caller.give, (indices, splits, scores)))


def _as_clouds(caller: Caller, points: ArrayLike, row_splits: ArrayLike, name: str) -> RaggedArray:
    points, label = as_points(caller.array(points, name), name), f"{name}_row_splits"
    row_splits = caller.fetch(row_splits, label)
    try:
        row_splits = as_row_splits(row_splits, len(points), caller.device)
    except ValueError as error:
        raise ValueError(f"{name}_{error}") from None
    require_finite(points, row_splits, name)
    return RaggedArray._trusted(points, row_splits)


def _require_room(table_splits: Array, num_points: int) -> int:
    num_buckets = int(table_splits[-1])
    what = f"a table of {num_buckets:,} buckets for {num_points:,} points"
    ways_out = "Lower hash_table_size_factor, or call fixed_radius_search without a table."
    if max(num_buckets, num_points) > MAX_INT32:
        raise ValueError(f"{what} does not fit int32. {ways_out}")
    require_memory(table_splits, num_buckets * _BYTES_PER_BUCKET, what, ways_out)
    return num_buckets


def _hashes(points: Array, radius: float) -> Array:
    """Open3D's hash of each point's cell, which wraps in int32, sign-extended to uint64."""
    xp, real = namespace(points), points.dtype.type
    with np.errstate(all="ignore"):
        cells = xp.floor(points * (real(1) / (real(2) * real(radius))))
    # What a cast gives on x86 for a cell beyond int32.
    cells = xp.where(xp.abs(cells) < 2.0**31, cells, -(2.0**31)).astype(np.int64)
    x, y, z = (cells[:, axis] * factor for axis, factor in enumerate(_HASH_FACTORS))
    return (x ^ y ^ z).astype(np.int32).astype(np.int64).view(np.uint64)


def _check_table(
    caller: Caller, points: RaggedArray, splits: ArrayLike, index: ArrayLike, cells: ArrayLike
) -> None:
    if index is not None:
        caller.array(index, "hash_table_index", len(points.values))
    num_splits: int | str = "buckets + 1"
    if splits is not None:
        splits = caller.fetch(splits, "hash_table_splits")
        num_splits = int(caller.array(splits, "hash_table_splits", len(points) + 1)[-1]) + 1
    if cells is not None:
        caller.array(cells, "hash_table_cell_splits", num_splits)


def _drop_equal(
    points: RaggedArray, queries: RaggedArray, indices: Array, splits: Array, scores: Array
) -> tuple[Array, Array, Array]:
    """A score of zero is not enough: the square of a tiny offset underflows."""
    xp = namespace(indices)
    zeros = true_positions(scores == 0)
    equal = points.values[indices[zeros]] == queries.values[rows_of(splits, zeros)]
    dropped = zeros[equal[:, 0] & equal[:, 1] & equal[:, 2]]
    keep = xp.ones(len(indices), np.bool_)
    keep[dropped] = False
    return indices[keep], splits - xp.searchsorted(dropped, splits), scores[keep]
