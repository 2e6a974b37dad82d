"""DBSCAN, and the outlier filter that keeps its core points."""

from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.cluster import Cluster
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import splits_from_counts
from raggedpc._basics.validation import as_integer
from raggedpc._ops.ball import as_ball
from raggedpc._ops.per_point import per_point
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points


@on_sound_points
def cluster(points: RaggedArray, radius: Any, min_points: Any) -> Array:
    ball, total = as_ball(radius, points), len(points.values)
    min_points = as_integer(min_points, "min_points", minimum=1)
    if min_points > total:
        return namespace(points.values).full(total, -1, np.int64)
    backend: Cluster = implementation("cluster", points.values)
    clusters = backend.find_clusters(points.values, points.row_splits, ball, min_points)
    return _numbered_by_first_member(clusters, points)


@on_sound_points
def radius_inliers(points: RaggedArray, radius: Any, min_neighbors: Any) -> Array:
    """(N,) bool: which points to keep."""
    ball, total = as_ball(radius, points), len(points.values)
    min_points = as_integer(min_neighbors, "min_neighbors") + 1
    if min_points > total:
        return namespace(points.values).zeros(total, np.bool_)
    backend: Cluster = implementation("cluster", points.values)
    return backend.find_cores(points.values, points.row_splits, ball, min_points)


def _numbered_by_first_member(clusters: Array, points: RaggedArray) -> Array:
    xp, total = namespace(clusters), len(clusters)
    rows, is_member = xp.arange(total, dtype=np.int32), clusters >= 0
    slots = xp.where(is_member, clusters, rows)  # noise offers `total`, which changes nothing
    firsts = xp.full(total, total, np.int32)
    xp.minimum.at(firsts, slots, xp.where(is_member, rows, np.int32(total)))
    firsts = firsts.take(slots)
    clusters_before = splits_from_counts(is_member & (firsts == rows))
    in_earlier_clouds = per_point(clusters_before.take(points.row_splits[:-1]), points)
    return xp.where(is_member, clusters_before.take(firsts) - in_earlier_clouds, -1)
