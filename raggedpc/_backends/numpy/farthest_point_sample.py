"""The plain loop, with one step for all unfinished clouds at a time."""

import numpy as np

from raggedpc._backends.protocol.farthest_point_sample import UNPICKED
from raggedpc._basics.devices import Array
from raggedpc._basics.patience import give_up_if_late
from raggedpc._basics.row_splits import counts_from_splits, expand_ranges


def pick_farthest(points: Array, row_splits: Array, starts: Array, pick_splits: Array) -> Array:
    picks = np.full(pick_splits[-1], UNPICKED, np.int64)
    distances = np.full(len(points), np.inf, points.dtype)
    counts, wanted = counts_from_splits(row_splits), counts_from_splits(pick_splits)
    clouds = np.flatnonzero(wanted)
    latest, step = starts[clouds], 0
    while len(clouds):  # gathers the unfinished clouds anew whenever one finishes
        rows, splits = expand_ranges(row_splits[clouds], counts[clouds])
        axes, nearest = np.ascontiguousarray(points[rows].T), distances[rows]
        going = np.ones(len(clouds), np.bool_)
        while going.all():
            give_up_if_late()
            picks[pick_splits[clouds] + step] = latest
            step += 1
            np.minimum(nearest, _squares(axes, splits, points[latest]), out=nearest)
            farthest = _first_maxima(nearest, splits)
            latest, going = rows[farthest], (nearest[farthest] > 0) & (step < wanted[clouds])
        distances[rows] = nearest
        clouds, latest = clouds[going], latest[going]
    return picks


def _squares(axes: Array, splits: Array, centers: Array) -> Array:
    """Each point's squared distance to its own cloud's centre."""
    with np.errstate(over="ignore"):
        offsets = axes - _spread(centers.T, splits)
        offsets *= offsets
        return (offsets[0] + offsets[1]) + offsets[2]


def _first_maxima(values: Array, splits: Array) -> Array:
    maxima = np.flatnonzero(values == _spread(np.maximum.reduceat(values, splits[:-1]), splits))
    return maxima[np.searchsorted(maxima, splits[:-1])]


def _spread(per_cloud: Array, splits: Array) -> Array:
    """Along the last axis. One cloud's entry is left to broadcast."""
    return per_cloud if len(splits) == 2 else per_cloud.repeat(np.diff(splits), axis=-1)
