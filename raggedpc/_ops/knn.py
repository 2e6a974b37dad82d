"""The k nearest points, whole or in chunks of queries."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.knn import Knn
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import on_own_device
from raggedpc._basics.row_splits import chunk_bounds
from raggedpc._basics.validation import as_index_dtype, as_integer
from raggedpc._ops.chunk_sizes import most_pairs, pairs_at_once
from raggedpc._ops.queries import as_queries, as_radii, no_pairs, slice_queries
from raggedpc._ops.structures import Structures
from raggedpc._types.jagged import flattened
from raggedpc._types.neighbors import Neighbors
from raggedpc._types.ragged_array import RaggedArray


@on_own_device
def knn(
    structures: Structures, k: Any, queries: Any, max_distance: Any, exclude_self: Any, dtype: Any
) -> Neighbors:
    k, index_dtype = as_k(k, structures.points), as_index_dtype(dtype)
    rows = structures.checked_queries(queries)
    points = structures.points
    count = len((points if rows is None else rows).values)
    if max_distance is not None:
        max_distance = flattened(max_distance, "max_distance", points if rows is None else rows)
        max_distance = as_radii(max_distance, "max_distance", count, points.device)
    search = as_queries(points, rows, max_distance, exclude_self=exclude_self)
    if k == 0 or count == 0:
        return structures.as_neighbors(search, no_pairs(search, index_dtype))
    return structures.as_neighbors(search, nearest(structures, search, k, index_dtype))


def nearest(structures: Structures, queries: Queries, k: int, index_dtype: np.dtype[Any]) -> Pairs:
    """As `Knn.knn`."""
    backend: Knn = implementation("knn", queries.points)
    return backend.knn(structures.tree(queries.points.dtype), queries, k, index_dtype)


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
    structures, budget = Structures(points), pairs_at_once(points, queries) // pair_cost
    for start, stop in _chunk_bounds(points, queries, k, budget):
        chunk = slice_queries(queries, start, stop)
        yield slice(start, stop), nearest(structures, chunk, k, np.dtype(np.int32))


def _chunk_bounds(
    points: RaggedArray, queries: Queries, k: int, budget: int
) -> Iterable[tuple[int, int]]:
    total, step = len(queries.points), max(budget // k, 1)
    # Where most clouds are smaller than k, their sizes are worth a wait for the GPU.
    if step < total and k * len(points) > len(points.values):
        return chunk_bounds(most_pairs(points, queries, k), budget)
    return ((start, min(start + step, total)) for start in range(0, total, step))
