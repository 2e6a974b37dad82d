"""Picking, again and again, the point that is farthest from those picked so far."""

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.farthest_point_sample import (
    UNPICKED,
    FarthestPointSample,
    FusedFarthestPointSample,
)
from raggedpc._basics.devices import Array, ArrayLike, is_cuda, namespace, on_own_device, to_host
from raggedpc._basics.errors import OutOfRangeError
from raggedpc._basics.row_splits import counts_from_splits, rows_of, splits_from_counts
from raggedpc._basics.validation import require_searchable
from raggedpc._ops.sample_sizes import as_count_per_cloud
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import sound_points


@on_own_device
def farthest_points(points: RaggedArray, num_samples: ArrayLike, start: ArrayLike) -> RaggedArray:
    """Each cloud's picks in order, as rows of the batch."""
    require_searchable(len(points.values))
    wanted = as_count_per_cloud(num_samples, "num_samples", points)
    starts = as_count_per_cloud(start, "start", points)
    points = sound_points(points)
    values, row_splits, xp = points.values, points.row_splits, namespace(points.values)
    if len(points) == 0:
        return RaggedArray._trusted(xp.empty(0, np.int64), xp.zeros(1, np.int64))
    if is_cuda(values):
        fused: FusedFarthestPointSample = implementation("farthest_point_sample", values)
        found = fused.sample_farthest(values, row_splits, wanted, starts)
        if found is None:
            raise _bad_start(to_host(starts), counts_from_splits(to_host(row_splits)))
        return RaggedArray._trusted(*found)

    counts = points.counts
    if _is_beyond(starts, counts).any():
        raise _bad_start(starts, counts)
    pick_splits = splits_from_counts(np.minimum(wanted, counts))
    if pick_splits[-1] == 0:
        return RaggedArray._trusted(np.empty(0, np.int64), pick_splits)
    backend: FarthestPointSample = implementation("farthest_point_sample", values)
    picks = backend.pick_farthest(values, row_splits, row_splits[:-1] + starts, pick_splits)
    _fill_with_duplicates(picks, pick_splits, points)
    return RaggedArray._trusted(picks, pick_splits)


def _is_beyond(starts: Array, counts: Array) -> Array:
    return (starts >= counts) & (counts > 0)


def _bad_start(starts: Array, counts: Array) -> OutOfRangeError:
    cloud = int(np.argmax(_is_beyond(starts, counts)))
    return OutOfRangeError(
        f"start counts within each cloud, so for cloud {cloud} it must be below {counts[cloud]}, "
        f"got {starts[cloud % len(starts)]}. You can give one start per cloud."
    )


def _fill_with_duplicates(picks: Array, pick_splits: Array, points: RaggedArray) -> None:
    """Where a back end stopped, all other points tie at distance zero: they follow by index."""
    open_slots = np.flatnonzero(picks == UNPICKED)
    if len(open_slots) == 0:
        return
    is_left = np.ones(len(points.values), np.bool_)
    is_left[picks[picks != UNPICKED]] = False
    left = np.flatnonzero(is_left)
    shifts: Array = left.searchsorted(points.row_splits) - open_slots.searchsorted(pick_splits)
    ranks = np.arange(len(open_slots), dtype=np.int64)
    picks[open_slots] = left[ranks + shifts[rows_of(pick_splits, open_slots)]]
