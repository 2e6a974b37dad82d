"""Votes for planes, from a table of distances for a few points at a time."""

import itertools

import numpy as np

from raggedpc._basics.devices import Array
from raggedpc._basics.patience import give_up_if_late

_TABLE_SIZE = 1 << 15


def count_votes(points: Array, row_splits: Array, planes: Array, threshold: float) -> Array:
    votes, step = np.zeros(planes.shape[1:], np.int64), -(-_TABLE_SIZE // planes.shape[2])
    for cloud, (start, stop) in enumerate(itertools.pairwise(row_splits)):
        a, b, c, d = planes[:, cloud]
        for first in range(start, stop, step):
            give_up_if_late()
            x, y, z = points[first : min(first + step, stop)].T[:, :, None]
            with np.errstate(all="ignore"):
                votes[cloud] += (abs(a * x + b * y + c * z + d) <= threshold).sum(axis=0)
    return votes
