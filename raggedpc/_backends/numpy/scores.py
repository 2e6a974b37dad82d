"""The left-hand side of the distance test."""

import functools

import numpy as np

from raggedpc._basics.devices import Array


def score(metric: str, first: Array, second: Array) -> Array:
    """The scores between (..., D) positions, in their dtype, from left to right.

    A score never falls as an offset grows, even as rounded, so a box's nearest and farthest
    corners bound the scores of its points exactly.
    """
    with np.errstate(over="ignore", under="ignore"):
        offsets = np.moveaxis(first - second, -1, 0)
        if metric == "L2":
            return functools.reduce(np.add, (offset * offset for offset in offsets))
        return functools.reduce(np.add if metric == "L1" else np.maximum, map(abs, offsets))
