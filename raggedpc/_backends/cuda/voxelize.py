"""Voxel coordinates, in one launch and one wait."""

import numpy as np

from raggedpc._backends.cuda.launcher import REALS, Kernel
from raggedpc._basics.devices import Array, namespace

_fill_coords = Kernel("voxelize.cu", "fill_coords", REALS)


def voxel_coords(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    xp, total = namespace(points), len(points)
    coords, overflowed = xp.empty((3, total), np.int64), xp.zeros((), np.int32)
    _fill_coords[points.dtype](
        points, total, row_splits, len(sizes), origins, sizes, coords, overflowed, threads=total
    )
    return None if int(overflowed) else coords


def voxel_keys(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    return voxel_coords(points, row_splits, origins, sizes)
