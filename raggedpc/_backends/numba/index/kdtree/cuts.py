"""A *cut* at a position moves to its left the points that are lowest along their longest side.

Cuts are stable, so indices ascend within every run that is still to be cut, and equal points end up
in the order of their indices.
"""

from typing import Any

import numpy as np
from numba import int64

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index import point_lists
from raggedpc._backends.numba.index.point_lists import PointLists
from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.simd import LANES, STORE_ROOM, append_to_row
from raggedpc._basics.devices import Array

_DICE_FACTOR, _DICE_STEP = np.uint64(6364136223846793005), np.uint64(1442695040888963407)
_FEW = 2 * LANES


@kernel
def cut_run(
    points: PointLists, row_splits: Array, first: int, span: int, shortest: int, spare: PointLists
) -> None:
    """Halve an aligned run, which a call owns, and its halves, down to runs of `shortest`.

    A cut concerns only the cloud that it falls in.
    """
    half = span >> 1
    while half >= shortest:
        cloud = row_of(row_splits, first)
        for cut in range(first + half, min(first + span, row_splits[-1]), 2 * half):
            while row_splits[cloud + 1] <= cut:
                cloud += 1
            start, stop = max(cut - half, row_splits[cloud]), min(cut + half, row_splits[cloud + 1])
            if start < cut and stop - start >= LANES:
                axis = _longest_axis(points, start, stop)
                pivot, ties = _select(
                    points.xyz[axis, start:], stop - start, cut - start, spare.xyz
                )
                move_left(points, axis, start, stop, pivot, ties, spare)
        half >>= 1


def dividing_value(values: Array, wanted: int) -> Any:
    """A value that none of the `wanted` >= 1 lowest is above, and none of the others is below."""
    rows = np.empty((3, len(values) + STORE_ROOM), values.dtype)
    rows[2, : len(values)] = values
    return values.dtype.type(_dividing_value(rows, len(values), wanted))


@kernel
def _dividing_value(rows: Array, size: int, wanted: int) -> Any:
    return _select(rows[2], size, wanted, rows)[0]


@helper
def _longest_axis(points: PointLists, start: int, stop: int) -> int:
    low = high = point_lists.load(points, stop - LANES)
    for at in range(start, stop - LANES, LANES):
        xs, ys, zs = point_lists.load(points, at)
        low = simd.minimum(xs, low[0]), simd.minimum(ys, low[1]), simd.minimum(zs, low[2])
        high = simd.maximum(xs, high[0]), simd.maximum(ys, high[1]), simd.maximum(zs, high[2])
    x = simd.highest_lane(high[0]) - simd.lowest_lane(low[0])
    y = simd.highest_lane(high[1]) - simd.lowest_lane(low[1])
    z = simd.highest_lane(high[2]) - simd.lowest_lane(low[2])
    return 2 if z > max(x, y) else int64(y > x)


@helper
def _select(values: Array, size: int, wanted: int, rows: Array) -> tuple[Any, int]:
    """The `dividing_value` of `size` values, and its `ties` for `move_left`.

    This is quickselect, which takes turns in two `rows`, until few are left.
    """
    side, source = 0, values
    dice = np.uint64(size)  # unsigned, since LLVM assumes that signed numbers never wrap
    while size > _FEW:
        dice = dice * _DICE_FACTOR + _DICE_STEP  # sorted input is no worse
        a = source[np.uint64((np.int64(dice) >> 40 & 0xFFFFFF) * size >> 24)]
        b = source[np.uint64((np.int64(dice) >> 16 & 0xFFFFFF) * size >> 24)]
        c = source[np.uint64(size >> 1)]
        pivot = simd.maximum(simd.minimum(a, b), simd.minimum(simd.maximum(a, b), c))
        lower = higher = 0
        for at in range(0, size, LANES):
            lanes, valid = simd.load(source, at), simd.first_lanes(size - at)
            lower = append_to_row(rows, (side, lower), lanes, simd.bits(lanes < pivot) & valid)
            higher = append_to_row(
                rows, (1 - side, higher), lanes, simd.bits(lanes > pivot) & valid
            )
        if lower <= wanted <= size - higher:
            return pivot, -1 if wanted == size - higher else wanted - lower
        goes_up = int64(wanted > lower)  # no branch: it could not be foreseen
        side, wanted = side ^ goes_up, wanted - goes_up * (size - higher)
        size, source = lower + goes_up * (higher - lower), rows[np.uint64(side)]
    return _select_of_few(source, size, wanted)


@helper
def _select_of_few(values: Array, size: int, wanted: int) -> tuple[Any, int]:
    """As `_select`, by counting for each value those below it, which takes no branch."""
    lanes = simd.lane_numbers()
    first, second = simd.load(values, 0), simd.load(values, LANES if size > LANES else 0)
    one = other = simd.splat(np.int32(0))
    for at in range(_FEW):
        value = values[at] if at < size else values.dtype.type(np.inf)
        one = simd.select(first > value, one + 1, one)
        other = simd.select(second > value, other + 1, other)
    is_one, is_other = (one < wanted) & (lanes < size), (other < wanted) & (lanes < size - LANES)
    pivot = simd.highest_lane(
        simd.maximum(simd.select(is_one, first, -np.inf), simd.select(is_other, second, -np.inf))
    )
    if simd.popcount(simd.bits(is_one) | simd.bits(is_other) << LANES) == wanted:
        return pivot, -1
    below = simd.maximum(simd.select(is_one, one, 0), simd.select(is_other, other, 0))
    return pivot, wanted - simd.highest_lane(below)


@kernel
def move_left(
    points: PointLists, axis: int, start: int, stop: int, pivot: Any, ties: int, spare: PointLists
) -> None:
    """Of the points at the pivot, the first `ties` go left with the lower ones, or for -1 all."""
    values, left, right = points.xyz[np.uint64(axis)], start, 0
    tail = stop - ((stop - start) & (LANES - 1))
    for at in range(start, tail, LANES):
        lanes = simd.load(values, at)
        is_low = simd.bits(lanes <= pivot) if ties < 0 else simd.bits(lanes < pivot)
        tied = simd.bits(lanes == pivot) if ties > 0 else 0
        while tied and ties:
            is_low, tied, ties = is_low | tied & -tied, tied & (tied - 1), ties - 1
        xyz, rows = point_lists.load(points, at), simd.load(points.rows, at)
        left = point_lists.append(points, left, xyz, rows, is_low)
        right = point_lists.append(spare, right, xyz, rows, is_low ^ 0xFF)
    for at in range(tail, stop):  # a vector could reach into another thread's run
        if values[at] < pivot or (values[at] == pivot and ties):
            ties -= values[at] == pivot
            _copy_point(points, at, points, left)
            left += 1
        else:
            _copy_point(points, at, spare, right)
            right += 1
    for at in range(0, right - LANES + 1, LANES):
        point_lists.append(
            points, left + at, point_lists.load(spare, at), simd.load(spare.rows, at), 0xFF
        )
    for at in range(right & -LANES, right):
        _copy_point(spare, at, points, left + at)


@helper
def _copy_point(source: PointLists, at: int, target: PointLists, slot: int) -> None:
    target.rows[slot] = source.rows[at]
    for axis in range(3):
        target.xyz[axis, slot] = source.xyz[axis, at]
