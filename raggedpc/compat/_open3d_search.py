"""Open3D's fixed-radius search, and the hash table that its own search reads."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import splits_from_counts, spread
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import MAX_INT32, as_integer, as_number
from raggedpc._types.ragged_array import RaggedArray
from raggedpc.compat._caller import Caller, calling, group_by_index
from raggedpc.compat._open3d_pairs import Options, as_clouds, as_sides

_HASH_FACTORS = (73856096, 193649663, 83492791)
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


@untraced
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
        rows = as_clouds(caller, points, points_row_splits, "points")
        xp, total = namespace(rows.values), len(rows.values)
        sizes = xp.clip(rows.counts * factor, 1, most).astype(np.int64)
        table_splits = splits_from_counts(sizes)
        num_buckets = _require_room(table_splits, total)
        moduli = spread(sizes, rows.row_splits, total).astype(np.uint64)
        buckets = (_hashes(rows.values, radius) % moduli).astype(np.int64)
        buckets += spread(table_splits[:-1], rows.row_splits, total)
        table = *group_by_index(buckets, num_buckets), table_splits
        return SpatialHashTable(*map(caller.give_int32, table))


@untraced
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
    options = Options.check(None, index_dtype, ignore_query_point, return_distances)
    with calling(points=points, queries=queries) as caller:
        rows, query_rows = as_sides(caller, points, queries, points_row_splits, queries_row_splits)
        _check_table(caller, rows, hash_table_splits, hash_table_index, hash_table_cell_splits)
        _, pairs = options.search(rows, query_rows, radius, metric)
        return FixedRadiusNeighbors(*options.give(caller, pairs, rows, query_rows))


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
