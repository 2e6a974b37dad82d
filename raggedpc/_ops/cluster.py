"""DBSCAN, and the outlier filter that keeps its core points."""

from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.cluster import Cluster
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.validation import as_integer
from raggedpc._ops.ball import as_ball
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points


@on_sound_points
def cluster(points: RaggedArray, radius: Any, min_points: Any) -> Array:
    ball, total = as_ball(radius, points), len(points.values)
    min_points = as_integer(min_points, "min_points", minimum=1)
    if min_points > total:
        return namespace(points.values).full(total, -1, np.int64)
    backend: Cluster = implementation("cluster", points.values)
    return backend.find_clusters(points.values, points.row_splits, ball, min_points)


@on_sound_points
def radius_inliers(points: RaggedArray, radius: Any, min_neighbors: Any) -> Array:
    """(N,) bool: which points to keep."""
    ball, total = as_ball(radius, points), len(points.values)
    min_points = as_integer(min_neighbors, "min_neighbors") + 1
    if min_points > total:
        return namespace(points.values).zeros(total, np.bool_)
    backend: Cluster = implementation("cluster", points.values)
    return backend.find_cores(points.values, points.row_splits, ball, min_points)
