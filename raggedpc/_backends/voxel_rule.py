"""The rule that puts a point in a voxel."""

import math

import numpy as np

from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.masks import true_positions
from raggedpc._basics.row_splits import spread, take

INT64_END = 2.0**63


def real_coords(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array:
    """(N, 3) whole numbers in float64, which are infinite where the arithmetic overflows."""
    with np.errstate(over="ignore"):
        coords = points - spread(origins, row_splits, len(points))
        coords /= spread(sizes, row_splits, len(points))
    return namespace(points).floor(coords, out=coords)


def fits_int64(coords: Array) -> Array:
    return (coords >= -INT64_END) & (coords < INT64_END)


def grid_ends(shape: tuple[int, ...]) -> tuple[float, ...]:
    """For each side, the float64 that a coordinate is below just if it is below the side."""
    sides = [min(side, 2**63) for side in shape]
    return tuple(float(n) if float(n) >= n else math.nextafter(n, math.inf) for n in sides)


def coords_in_grid(
    points: Array, row_splits: Array, origins: Array, sizes: Array, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """The rows whose voxels are from 0 to `shape - 1`, and those voxels as (3, rows) int64."""
    coords = real_coords(points, row_splits, origins, sizes)
    x, y, z = ((c >= 0) & (c < end) for c, end in zip(coords.T, grid_ends(shape), strict=True))
    rows = true_positions(x & y & z)
    return rows, take(coords, rows).T.astype(np.int64, order="C")
