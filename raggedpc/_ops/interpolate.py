"""Carrying values from points to queries, by inverse distance."""

import math
from typing import Any

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array, ArrayLike, as_array, namespace, on_own_device
from raggedpc._basics.masks import any_true
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import positions_in_rows, row_ids, spread, take
from raggedpc._basics.validation import require_rows
from raggedpc._ops.knn import as_k, nearest_in_chunks
from raggedpc._ops.queries import as_queries, query_points
from raggedpc._types.jagged import flattened
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.reduce_rows import reduce_rows
from raggedpc._types.sound_points import sound_pair

# The float64 temporaries of the weights, in pairs' worth of memory. Each channel adds about one.
_WEIGHT_COST = 3


@on_own_device
def interpolate(points: RaggedArray, values: ArrayLike, queries: Any, k: Any) -> Array:
    k = as_k(k, points)
    values = as_array(flattened(values, "values", points), "values", points.device)
    require_rows(values, "values", len(points.values), "point")
    if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
        raise TypeError(f"values must be bools, integers or floats, got {values.dtype}")
    points, rows = _sound_search(points, queries)

    shape = (len(rows.values), *values.shape[1:])
    dtype = values.dtype if values.dtype.kind == "f" else np.dtype(np.float64)
    size = math.prod(shape) * dtype.itemsize
    require_memory(values, size, f"values of shape {shape}", "Interpolate fewer queries at a time.")
    result = namespace(values).empty(shape, dtype)
    if result.size:
        table = values.reshape(len(values), -1)
        search, pair_cost = as_queries(points, rows, None), _WEIGHT_COST + table.shape[1]
        for chunk, pairs in nearest_in_chunks(points, search, k, pair_cost):
            result[chunk] = _blend(table, pairs).reshape(-1, *shape[1:])
    return result


@on_own_device
def sources_and_weights(points: RaggedArray, queries: Any, k: Any) -> tuple[Array, Array]:
    """The points that `interpolate` blends for each query, padded with -1, and their weights.

    They are int64 and float64, of shape (Q, min(k, N)).
    """
    k, xp = as_k(k, points), namespace(points.values)
    points, rows = _sound_search(points, queries)
    shape = (len(rows.values), k)
    require_memory(rows.values, 16 * math.prod(shape), f"weights of shape {shape}", "Lower k.")
    sources, weights = xp.full(shape, -1, np.int64), xp.zeros(shape, np.float64)
    if sources.size:
        search = as_queries(points, rows, None)
        for chunk, pairs in nearest_in_chunks(points, search, k, 2 * _WEIGHT_COST):
            splits, total = pairs.row_splits, len(pairs.indices)
            query, rank = row_ids(splits, total), positions_in_rows(splits, total)
            shares, is_hit = _weights(pairs)
            sources[chunk][query, rank] = xp.where(is_hit[query] & (rank > 0), -1, pairs.indices)
            weights[chunk][query, rank] = xp.where(is_hit[query], 1.0, shares)
    return sources, weights


def _sound_search(points: RaggedArray, queries: Any) -> tuple[RaggedArray, RaggedArray]:
    rows = query_points(points, queries)
    if rows is None:
        raise TypeError("queries must be a RaggedPointCloud or a (Q, 3) array, got None")
    points, rows = sound_pair(points, rows)
    stranded = (points.counts == 0) & (rows.counts > 0)
    if any_true(stranded):
        raise ValueError(
            f"queries has points in cloud {int(namespace(stranded).argmax(stranded))}, where the "
            "batch has none to take values from. Leave that cloud out of both."
        )
    return points, rows


def _weights(pairs: Pairs) -> tuple[Array, Array]:
    """Each pair's share of its row, in float64, and which rows start at a distance of zero."""
    xp, splits = namespace(pairs.indices), pairs.row_splits
    distances = xp.sqrt(pairs.scores).astype(np.float64, copy=False)
    nearest = distances[splits[:-1]]
    with np.errstate(all="ignore"):
        # Relative to the nearest point's, a weight is at most 1 and cannot overflow.
        weights = spread(nearest, splits, len(distances))
        weights = xp.where(distances == weights, 1.0, weights / distances)
        weights /= spread(reduce_rows(weights, splits, "sum"), splits, len(distances))
    return weights, nearest == 0


def _blend(table: Array, pairs: Pairs) -> Array:
    """Each row's weighted mean of the (N, C) `table`, in float64."""
    xp, splits, (weights, is_hit) = namespace(table), pairs.row_splits, _weights(pairs)
    with np.errstate(all="ignore"):
        blended = reduce_rows(take(table, pairs.indices) * weights[:, None], splits, "sum")
    return xp.where(is_hit[:, None], take(table, pairs.indices[splits[:-1]]), blended)
