"""Orders points as a k-d tree does: every aligned run of `2**n` positions becomes compact in space.

A *cut* at a position moves to its left the points that are lowest along their longest side. Cuts
are stable, so indices ascend within every run that is still to be cut, and equal points end up in
the order of their indices.
"""

from typing import Any

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.compiling import helper, kernel, subroutine
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.simd import LANES, STORE_ROOM, append_to_row
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

_DICE_FACTOR, _DICE_STEP = np.uint64(6364136223846793005), np.uint64(1442695040888963407)


def cut_run(
    coordinates: Array, indices: Array, row_splits: Array, first: int, span: int, shortest: int
) -> None:
    """Halve the aligned run of `span` positions, and its halves, down to runs of `shortest`."""
    room = min(span, len(indices) - first) + LANES + STORE_ROOM  # the last vector counts whole
    spare = np.empty((2, room), coordinates.dtype), np.empty((2, room), np.int32)
    masks = np.empty(room // LANES, np.uint8)
    _cut_run(coordinates, indices, row_splits, first, span, shortest, *spare, masks)


@kernel
def _cut_run(
    coordinates: Array,
    indices: Array,
    row_splits: Array,
    first: int,
    span: int,
    shortest: int,
    spare: Array,
    spare_indices: Array,
    masks: Array,
) -> None:
    """A call owns one run. A cut concerns only the cloud that it falls in."""
    half = span >> 1
    while half >= shortest:
        cloud = row_of(row_splits, first)
        for cut in range(first + half, min(first + span, row_splits[-1]), 2 * half):
            while row_splits[cloud + 1] <= cut:
                cloud += 1
            start, stop = max(cut - half, row_splits[cloud]), min(cut + half, row_splits[cloud + 1])
            if start < cut and stop - start >= LANES:
                axis = _longest_axis(coordinates, start, stop)
                _mark_lowest(coordinates[axis], indices, start, cut, stop, spare, masks)
                for axis in range(3):
                    _move_marked_left(coordinates[axis], start, stop, masks, spare)
                _move_marked_left(indices, start, stop, masks, spare_indices)
        half >>= 1


@helper
def _longest_axis(coordinates: Array, start: int, stop: int) -> int:
    longest_axis, longest_side = 0, 0.0
    for axis in range(3):
        low = high = simd.load(coordinates, (axis, stop - LANES))
        for at in range(start, stop - LANES, LANES):
            lanes = simd.load(coordinates, (axis, at))
            low, high = simd.minimum(low, lanes), simd.maximum(high, lanes)
        side = simd.highest_lane(high) - simd.lowest_lane(low)
        if side > longest_side:
            longest_axis, longest_side = axis, side
    return longest_axis


@subroutine
def _mark_lowest(
    values: Array, indices: Array, start: int, cut: int, stop: int, spare: Array, masks: Array
) -> None:
    """Set the bits of the `cut - start` lowest values, ties to the lower index."""
    simd.copy_exactly(values[start:], spare[0], stop - start)
    pivot, equals_wanted, equals = _select(spare, stop - start, cut - start)
    last_index = MAX_INT32
    if equals_wanted < equals:
        at = start - 1
        while equals_wanted:
            at += 1
            equals_wanted -= values[at] == pivot
        last_index = indices[at]
    for at in range(start, stop, LANES):
        lanes = simd.load(values, at)
        is_low = (lanes < pivot) | ((lanes == pivot) & (simd.load(indices, at) <= last_index))
        masks[(at - start) >> 3] = simd.bits(is_low) & simd.first_lanes(stop - at)


@helper
def _select(rows: Array, size: int, wanted: int) -> tuple[Any, int, int]:
    """Quickselect on `rows[0, :size]`, which it destroys.

    Returns the highest of the `wanted` lowest values, how often it is among them, and how often
    it is among all.
    """
    side, dice = 0, np.uint64(size)  # unsigned, since LLVM assumes that signed numbers never wrap
    while True:
        dice = dice * _DICE_FACTOR + _DICE_STEP  # sorted input is no worse
        a = rows[side, (np.int64(dice) >> 40 & 0xFFFFFF) * size >> 24]
        b = rows[side, (np.int64(dice) >> 16 & 0xFFFFFF) * size >> 24]
        c = rows[side, size >> 1]
        pivot = simd.maximum(simd.minimum(a, b), simd.minimum(simd.maximum(a, b), c))
        lower = higher = 0
        for at in range(0, size, LANES):
            lanes, valid = simd.load(rows, (side, at)), simd.first_lanes(size - at)
            lower = append_to_row(rows, (side, lower), lanes, simd.bits(lanes < pivot) & valid)
            higher = append_to_row(
                rows, (1 - side, higher), lanes, simd.bits(lanes > pivot) & valid
            )
        if wanted <= lower:
            size = lower
        elif wanted <= size - higher:
            return pivot, wanted - lower, size - higher - lower
        else:
            side, wanted, size = 1 - side, wanted - (size - higher), higher


@subroutine
def _move_marked_left(values: Array, start: int, stop: int, masks: Array, spare: Array) -> None:
    left = right = 0
    for at in range(start, stop, LANES):
        lanes, marked = simd.load(values, at), np.int64(masks[(at - start) >> 3])
        left = append_to_row(spare, (0, left), lanes, marked)
        right = append_to_row(spare, (1, right), lanes, marked ^ 0xFF)
    simd.copy_exactly(spare[0], values[start:], left)
    simd.copy_exactly(spare[1], values[start + left :], stop - start - left)
