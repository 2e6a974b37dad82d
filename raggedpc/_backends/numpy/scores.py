"""The left-hand side of the distance test."""

import numpy as np

from raggedpc._basics.devices import Array


def score(metric: str, first: Array, second: Array) -> Array:
    """The scores between (..., 3) positions, in their dtype.

    A score never falls as an offset grows, even as rounded, so a box's nearest and farthest
    corners bound the scores of its points exactly.
    """
    with np.errstate(over="ignore", under="ignore"):
        dx, dy, dz = np.moveaxis(first - second, -1, 0)
        if metric == "L2":
            return (dx * dx + dy * dy) + dz * dz
        if metric == "L1":
            return (abs(dx) + abs(dy)) + abs(dz)
        return np.maximum(np.maximum(abs(dx), abs(dy)), abs(dz))
