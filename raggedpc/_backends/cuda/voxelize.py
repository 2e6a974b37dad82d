"""Points by voxel, with one wait for the voxels' bounds and one for their number."""

import math
from typing import Any

import numpy as np

from raggedpc._backends.cuda.group_keys import KEYS, group_keys, group_packed
from raggedpc._backends.cuda.launcher import REALS, Kernel
from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._backends.protocol.voxelize import VoxelGroups
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.waits import read_sizes, spare_words

# As in voxelize.cu.
_POINTS_PER_THREAD = 8
_OVERFLOWS, _IS_VAST = 1, 2

_fill_coords = Kernel("voxelize.cu", "fill_coords", REALS)
_bound_voxels = Kernel("voxelize.cu", "bound_voxels", REALS)
_pack_voxels = Kernel("voxelize.cu", "pack_voxels", REALS, KEYS)
_locate_groups = Kernel("voxelize.cu", "locate_groups", REALS)


def voxel_coords(points: Array, row_splits: Array, origins: Array, sizes: Array) -> Array | None:
    coords, words = namespace(points).empty((3, len(points)), np.int64), spare_words(points)
    lattice = _lattice(points, row_splits, origins, sizes)
    _fill_coords[points.dtype](*lattice, coords, words.view(np.uint64), threads=len(points))
    return None if read_sizes(words)[0] else coords


def group_voxels(
    points: Array, row_splits: Array, origins: Array, sizes: Array
) -> VoxelGroups | None:
    lattice, words = _lattice(points, row_splits, origins, sizes), spare_words(points)
    threads = -(-len(points) // _POINTS_PER_THREAD)
    _bound_voxels[points.dtype](*lattice, words.view(np.uint64), threads=threads)
    *bounds, remarks = read_sizes(words)[:7]
    if remarks & _OVERFLOWS:
        return None
    lows = [2**63 - 1 - word % 2**64 for word in bounds[:3]]
    spans = [word % 2**64 - 2**63 - low + 1 for word, low in zip(bounds[3:], lows, strict=True)]
    num_keys = len(sizes) * math.prod(spans)
    if len(points) and num_keys < 2**64:
        keys = namespace(points).empty(len(points), np.uint32 if num_keys <= 2**32 else np.uint64)
        _pack_voxels[points.dtype, keys.dtype](
            *lattice, *lows, *map(np.uint64, spans), keys, threads=len(points)
        )
        groups = group_packed(keys, row_splits, words[7:])
    else:
        groups = group_keys(voxel_coords(points, row_splits, origins, sizes), row_splits)
    return VoxelGroups(groups, may_overflow=bool(remarks & _IS_VAST))


def group_coords(
    points: Array, row_splits: Array, origins: Array, sizes: Array, groups: Groups
) -> Array:
    count = len(groups.row_splits) - 1
    coords = namespace(points).empty((count, 3), np.int64)
    lattice = _lattice(points, row_splits, origins, sizes)
    _locate_groups[points.dtype](
        *lattice, groups.indices, groups.row_splits, count, coords, threads=count
    )
    return coords


def _lattice(points: Array, row_splits: Array, origins: Array, sizes: Array) -> tuple[Any, ...]:
    """What `LATTICE_PARAMETERS` declares."""
    return points, len(points), row_splits, len(sizes), origins, sizes
