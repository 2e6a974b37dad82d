"""Keeping the lowest of a box's points, and writing them to its row.

`found[:size]` holds distinct indices in any order, with `STORE_ROOM` after them.
"""

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.simd import LANES, append
from raggedpc._backends.numba.sorting.distinct import count_up_to
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32


@subroutine
def keep_lowest(found: Array, size: int, wanted: int, low: int, high: int) -> tuple[int, int]:
    """Of indices in [low, high], keep the `wanted` lowest and few more, by bisection.

    Returns the new size, and a bound on the indices that can still be among the lowest.
    """
    simd.store(found, size, simd.splat(MAX_INT32))
    below = size
    while below > wanted + (wanted >> 3):
        middle = (low + high) >> 1
        count = count_up_to(found, size, middle)
        if count < wanted:
            low = middle + 1
        else:
            high, below = middle, count
    if below < size:
        kept = 0
        for at in range(0, size, LANES):
            indices = simd.load(found, at)
            kept = append(found, kept, indices, simd.bits(indices <= high))
    return below, high


@subroutine
def write_row(found: Array, size: int, row: Array) -> None:
    """Fill `row` with the indices, over and over, or with -1 if there are none."""
    if size == 0:
        found[0], size = -1, 1
    simd.copy_exactly(found, row, min(size, len(row)))
    repeat_start(row, size)


@helper
def repeat_start(row: Array, filled: int) -> None:
    """Fill `row` with copies of its first `filled` >= 1 entries."""
    while filled < len(row):
        simd.copy_exactly(row, row[filled:], min(filled, len(row) - filled))
        filled *= 2
