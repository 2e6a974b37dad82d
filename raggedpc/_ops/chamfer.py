"""The nearest points between two batches, for the Chamfer distance."""

import numpy as np

from raggedpc._basics.coordinates import as_points, require_finite
from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._ops.knn import knn
from raggedpc._ops.structures import Structures
from raggedpc._types.ragged_array import RaggedArray


@on_own_device
def nearest_both_ways(x: RaggedArray, y: RaggedArray) -> tuple[Array, Array]:
    """For each of `x` its nearest of `y`, and the reverse: int64, or -1 if that cloud is empty."""
    if len(x) != len(y):
        raise ValueError(
            f"x_splits and y_splits must cut equally many clouds, got {len(x)} and {len(y)}"
        )
    for name, rows in (("x", x), ("y", y)):
        require_finite(as_points(rows.values, name), rows.row_splits, name)
    return _nearest(y, x), _nearest(x, y)


def _nearest(points: RaggedArray, queries: RaggedArray) -> Array:
    found, xp = knn(Structures(points), 1, queries, None, False, "int64"), namespace(points.values)
    if len(found.indices) == len(found):
        return found.indices
    padded = xp.concatenate([found.indices, xp.full(1, -1, np.int64)])
    return padded[xp.where(found.counts > 0, found.row_splits[:-1], len(found.indices))]
