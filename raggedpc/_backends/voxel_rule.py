"""The rule that puts a point in a voxel."""

import numpy as np

from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import spread

INT64_END = 2.0**63


def real_coords(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array:
    """(N, 3) whole numbers in float64, which are infinite where the arithmetic overflows."""
    with np.errstate(over="ignore"):
        coords = points - spread(origins, row_splits, len(points))
        coords /= spread(sizes, row_splits, len(points))
    return namespace(points).floor(coords, out=coords)


def fits_int64(coords: Array) -> Array:
    return (coords >= -INT64_END) & (coords < INT64_END)
