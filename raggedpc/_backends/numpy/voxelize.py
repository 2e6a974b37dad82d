"""Voxel coordinates, straight from the rule."""

import numpy as np

from raggedpc._backends.protocol.voxelize import Limits
from raggedpc._backends.voxel_rule import fits_int64, real_coords
from raggedpc._basics.devices import Array


def voxel_coords(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    coords = real_coords(points, row_splits, origins, sizes)
    return coords.T.astype(np.int64, order="C") if fits_int64(coords).all() else None


def voxel_keys(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    return voxel_coords(points, row_splits, origins, sizes)


def limited_voxels(
    points: Array, row_splits: Array, origins: Array, sizes: Array, limits: Limits
) -> None:
    """The twin is the array code that any back end can fall back on."""
