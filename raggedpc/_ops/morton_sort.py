"""Ordering points along the Z-order curve of their voxels."""

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.memory import cached_runs
from raggedpc._ops.group_keys import group_keys
from raggedpc._ops.per_point import per_point
from raggedpc._ops.voxelize import Lattice
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.reduce_rows import reduce_rows
from raggedpc._types.sound_points import on_sound_points

_BITS_PER_WORD = 21  # of each axis: three such fields fill a non-negative int64
# Each step halves the runs of bits and moves them apart, until two zeros separate any two bits.
_SPREAD_STEPS = (
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
)


@on_sound_points
def morton_order(points: RaggedArray, voxel_size: ArrayLike) -> Array:
    """The rows of the batch, with each cloud's in Morton order."""
    return group_keys(_codes(points, voxel_size), points.row_splits).indices


def _codes(points: RaggedArray, voxel_size: ArrayLike) -> Array:
    """(words, N) int64, the most significant word first."""
    coords = Lattice.for_points(points, voxel_size, 0.0).coords(points)
    for axis in coords:
        axis -= per_point(reduce_rows(axis, points.row_splits, "min"), points)
    offsets = coords.view(np.uint64)  # a difference that wraps in int64 is right in uint64
    width = int(offsets.max()).bit_length() if offsets.size else 0
    shifts = range(0, max(width, 1), _BITS_PER_WORD)[::-1]
    codes = namespace(offsets).zeros((len(shifts), offsets.shape[1]), np.uint64)
    for run in cached_runs(offsets[0]):
        for word, shift in zip(codes[:, run], shifts, strict=True):
            for axis in offsets[:, run]:
                word <<= np.uint64(1)
                word |= _spread_bits(axis >> np.uint64(shift), width - shift)
    return codes.view(np.int64)


def _spread_bits(values: Array, width: int) -> Array:
    """Move bit i to bit 3 i, in place, for those of the `width` bits that fit a word."""
    values &= np.uint64(2**_BITS_PER_WORD - 1)
    for distance, mask in _SPREAD_STEPS:
        if width > distance // 2:  # the lowest bit that this step moves
            values |= values << np.uint64(distance)
            values &= np.uint64(mask)
    return values
