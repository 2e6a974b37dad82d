"""The nearest points between two batches, for the Chamfer distance."""

import numpy as np

from raggedpc._basics.coordinates import require_finite
from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._ops.wide_search import knn
from raggedpc._types.ragged_array import RaggedArray


@on_own_device
def nearest_both_ways(x: RaggedArray, y: RaggedArray) -> tuple[Array, Array]:
    """For each of `x` its nearest of `y`, and the reverse: int64, or -1 if that cloud is empty."""
    if len(x) != len(y):
        raise ValueError(
            f"x_splits and y_splits must cut equally many clouds, got {len(x)} and {len(y)}"
        )
    shapes = x.values.shape, y.values.shape
    if len(shapes[0]) != 2 or shapes[0][1:] != shapes[1][1:] or not shapes[0][1]:
        raise ValueError(
            f"x and y must have shapes (N, D) and (M, D), got {shapes[0]} and {shapes[1]}. For "
            "(B, N, 3), pass x.flatten(0, 1) with the splits N * torch.arange(B + 1)."
        )
    for name, rows in (("x", x), ("y", y)):
        require_finite(rows.values, rows.row_splits, name)
    return _nearest(y, x), _nearest(x, y)


def _nearest(points: RaggedArray, queries: RaggedArray) -> Array:
    found, xp = knn(points, 1, queries=queries), namespace(points.values)
    if len(found.indices) == len(found):
        return found.indices
    padded = xp.concatenate([found.indices, xp.full(1, -1, np.int64)])
    return padded[xp.where(found.counts > 0, found.row_splits[:-1], len(found.indices))]
