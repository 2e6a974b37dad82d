"""Finding the points that are unusually far from their nearest neighbours."""

from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.masks import all_true
from raggedpc._basics.row_splits import rows_of
from raggedpc._basics.validation import as_number
from raggedpc._ops.knn import as_k, nearest_in_chunks
from raggedpc._ops.queries import as_queries
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.reduce_rows import reduce_rows
from raggedpc._types.sound_points import on_sound_points


@on_sound_points
def statistical_inliers(points: RaggedArray, k: Any, std_ratio: Any) -> Array:
    """(N,) bool: which points to keep."""
    k, std_ratio = as_k(k, points), as_number(std_ratio, "std_ratio", sign="non-negative")
    if k == 0:
        return namespace(points.values).zeros(0, np.bool_)
    spacings = RaggedArray._trusted(_mean_distances(points, k), points.row_splits)
    _require_no_overflow(points, spacings.values)
    return spacings.values <= spacings.broadcast(_thresholds(spacings, std_ratio)).values


def _mean_distances(points: RaggedArray, k: int) -> Array:
    xp = namespace(points.values)
    means = xp.empty(len(points.values), np.float64)
    for chunk, pairs in nearest_in_chunks(points, as_queries(points, None, None), k):
        distances = xp.sqrt(pairs.scores, out=pairs.scores)
        means[chunk] = reduce_rows(distances, pairs.row_splits, "mean", unrounded=True)
        del pairs, distances  # before the next chunk is allocated
    return means


def _thresholds(spacings: RaggedArray, std_ratio: float) -> Array:
    xp, mean = namespace(spacings.values), spacings.mean()
    deviations = spacings.values - spacings.broadcast(mean).values
    squares = reduce_rows(deviations * deviations, spacings.row_splits, "sum")
    std = xp.sqrt(squares / xp.maximum(spacings.counts - 1, 1))
    # The mean of equal numbers can round to just below them, which would drop a whole cloud.
    return xp.maximum(mean + std_ratio * std, spacings.min())


def _require_no_overflow(points: RaggedArray, spacings: Array) -> None:
    xp = namespace(spacings)
    if all_true(xp.isfinite(spacings)):
        return
    row = xp.argmax(spacings).reshape(1)
    raise ValueError(
        f"points of cloud {int(rows_of(points.row_splits, row)[0])} are so far apart that squared "
        f"distances overflow {points.values.dtype}, as from row {int(row[0])} of the batch. "
        "Remove such points with crop first."
    )
