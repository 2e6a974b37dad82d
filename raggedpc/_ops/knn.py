"""The k nearest points, whole or in chunks of queries."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.knn import Knn
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import on_own_device
from raggedpc._basics.validation import as_index_dtype, as_integer, as_one_or_each
from raggedpc._ops.queries import as_neighbors, as_queries, no_pairs, query_points, slice_queries
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray

# A chunk's pairs take about as much memory as the tree does, unless both are tiny.
_CHUNK_PAIRS_PER_POINT = 4
_MIN_CHUNK_PAIRS = 1 << 16


@on_own_device
def knn(
    points: RaggedArray, k: Any, queries: Any, max_distance: Any, exclude_self: Any, dtype: Any
) -> Neighbors:
    k, index_dtype = as_k(k, points), as_index_dtype(dtype)
    rows = query_points(points, queries)
    count = len((points if rows is None else rows).values)
    if max_distance is not None:
        max_distance = as_one_or_each(
            max_distance, "max_distance", count, "query", points.device, sign="non-negative"
        )
    search = as_queries(points, rows, max_distance, exclude_self=exclude_self)
    if k == 0 or count == 0:
        return as_neighbors(points, search, no_pairs(search, index_dtype))
    backend, tree = _build(points, search)
    return as_neighbors(points, search, backend.knn(tree, search, k, index_dtype))


def as_k(k: Any, points: RaggedArray) -> int:
    """The user's `k`, lowered to the number of points."""
    return min(as_integer(k, "k", minimum=1), len(points.values))


def nearest_in_chunks(
    points: RaggedArray, queries: Queries, k: int, pair_cost: int = 1
) -> Iterator[tuple[slice, Pairs]]:
    """Slices of the queries and their int32 rows, in memory that does not grow with `k`.

    There is at least one point, and its device is current. `pair_cost` is how many times a pair's
    own memory the caller needs for it.
    """
    backend, tree = _build(points, queries)
    total = len(queries.points)
    budget = max(_CHUNK_PAIRS_PER_POINT * max(total, len(points.values)), _MIN_CHUNK_PAIRS)
    step = max(budget // (k * pair_cost), 1)
    for start in range(0, total, step):
        stop = min(start + step, total)
        chunk = slice_queries(queries, start, stop)
        yield slice(start, stop), backend.knn(tree, chunk, k, np.dtype(np.int32))


def _build(points: RaggedArray, queries: Queries) -> tuple[Knn, Any]:
    backend: Knn = implementation("knn", points.values)
    values = points.values.astype(queries.points.dtype, copy=False)
    return backend, backend.build_tree(values, points.row_splits)
