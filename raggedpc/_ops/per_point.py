"""Bringing each cloud's parameters to its points."""

from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import spread
from raggedpc._types.ragged_array import RaggedArray


def per_point(per_cloud: Array, points: RaggedArray) -> Array:
    """An entry for each point, or where one serves all clouds, that entry left to broadcast."""
    if len(per_cloud) == 1:
        return per_cloud
    return spread(per_cloud, points.row_splits, len(points.values))
