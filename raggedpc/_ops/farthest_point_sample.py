"""Picking, again and again, the point that is farthest from those picked so far."""

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.farthest_point_sample import UNPICKED, FarthestPointSample
from raggedpc._basics.devices import Array, ArrayLike, namespace, on_own_device
from raggedpc._basics.errors import OutOfRangeError
from raggedpc._basics.row_splits import rows_of, splits_from_counts
from raggedpc._basics.validation import require_searchable
from raggedpc._ops.sample_sizes import as_count_per_cloud, sample_sizes
from raggedpc._types.ragged_array import RaggedArray


@on_own_device
def farthest_points(points: RaggedArray, num_samples: ArrayLike, start: ArrayLike) -> RaggedArray:
    """Each cloud's picks in order, as rows of the batch."""
    require_searchable(len(points.values))
    pick_splits = splits_from_counts(sample_sizes(num_samples, points))
    starts = _as_start_rows(start, points)
    if int(pick_splits[-1]) == 0:
        return RaggedArray._trusted(namespace(starts).empty(0, np.int64), pick_splits)
    backend: FarthestPointSample = implementation("farthest_point_sample", points.values)
    picks = backend.pick_farthest(points.values, points.row_splits, starts, pick_splits)
    _fill_with_duplicates(picks, pick_splits, points)
    return RaggedArray._trusted(picks, pick_splits)


def _as_start_rows(start: ArrayLike, points: RaggedArray) -> Array:
    starts, counts = as_count_per_cloud(start, "start", points), points.counts
    beyond = (starts >= counts) & (counts > 0)
    if beyond.any():
        cloud = int(namespace(beyond).argmax(beyond))
        raise OutOfRangeError(
            f"start counts within each cloud, so for cloud {cloud} it must be below "
            f"{int(counts[cloud])}, got {int(starts[cloud])}. You can give one start per cloud."
        )
    return points.row_splits[:-1] + starts


def _fill_with_duplicates(picks: Array, pick_splits: Array, points: RaggedArray) -> None:
    """Where a back end stopped, all other points tie at distance zero: they follow by index."""
    xp = namespace(picks)
    open_slots = xp.flatnonzero(picks == UNPICKED)
    if len(open_slots) == 0:
        return
    is_left = xp.ones(len(points.values), np.bool_)
    is_left[picks[picks != UNPICKED]] = False
    left = xp.flatnonzero(is_left)
    shifts = xp.searchsorted(left, points.row_splits) - xp.searchsorted(open_slots, pick_splits)
    ranks = xp.arange(len(open_slots), dtype=np.int64)
    picks[open_slots] = left[ranks + shifts[rows_of(pick_splits, open_slots)]]
