"""Keeping the lowest of a box's points, in order, without comparing them with each other.

`found[:size]` holds distinct indices in any order, with a vector of room after them. It is
long enough to hold a short row twice.
"""

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.simd import LANES, append
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

# Up to here, counting the lower indices for each index is quicker than reading a bitmap.
_MAX_RANKED = 32
_WORD_BITS = 6


def allocate_bitmap(num_points: int) -> tuple[Array, Array]:
    """A bit for each point of a cloud, and a bit for each word of those. All zero between rows."""
    words = (num_points >> _WORD_BITS) + 1
    return np.zeros(words, np.int64), np.zeros((words >> _WORD_BITS) + 1, np.int64)


@subroutine
def keep_lowest(found: Array, size: int, wanted: int, low: int, high: int) -> tuple[int, int]:
    """Of indices in [low, high], keep the `wanted` lowest and few more, by bisection.

    Returns the new size, and a bound on the indices that can still be among the lowest.
    """
    simd.store(found, size, simd.splat(MAX_INT32))
    below = size
    while below > wanted + (wanted >> 3):
        middle = (low + high) >> 1
        count = _count_up_to(found, size, middle)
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
def sort_found(found: Array, size: int, start: int, stop: int, bitmap: tuple[Array, Array]) -> None:
    """Sort indices that lie in [start, stop)."""
    if size <= _MAX_RANKED:
        _sort_by_rank(found, size)
    else:
        _sort_by_bitmap(found, size, start, stop, bitmap)


@subroutine
def write_row(found: Array, size: int, row: Array) -> None:
    """Fill `row` with the indices, over and over, or with -1 if there are none."""
    if size == 0:
        found[0], size = -1, 1
    _copy(found, row, min(size, len(row)))
    repeat_start(row, size)


@helper
def repeat_start(row: Array, filled: int) -> None:
    """Fill `row` with copies of its first `filled` >= 1 entries."""
    while filled < len(row):
        _copy(row, row[filled:], min(filled, len(row) - filled))
        filled *= 2


@helper
def _copy(source: Array, target: Array, size: int) -> None:
    """Writes nothing past the end, where another thread may be at work."""
    if size < LANES:
        for at in range(size):
            target[at] = source[at]
        return
    for at in range(0, size - LANES, LANES):
        simd.store(target, at, simd.load(source, at))
    simd.store(target, size - LANES, simd.load(source, size - LANES))


@helper
def _count_up_to(found: Array, size: int, bound: int) -> int:
    count = 0
    for at in range(0, size, LANES):
        count += simd.popcount(simd.bits(simd.load(found, at) <= bound))
    return count


@helper
def _sort_by_rank(found: Array, size: int) -> None:
    ranked = found[_MAX_RANKED + LANES :]
    simd.store(found, size, simd.splat(MAX_INT32))
    for at in range(size):
        ranked[_count_up_to(found, size, found[at]) - 1] = found[at]
    _copy(ranked, found, size)


@helper
def _sort_by_bitmap(
    found: Array, size: int, start: int, stop: int, bitmap: tuple[Array, Array]
) -> None:
    words, summary = bitmap
    for at in range(size):
        point = found[at] - start
        word = point >> _WORD_BITS
        words[np.uint64(word)] |= 1 << (point & 63)
        summary[np.uint64(word >> _WORD_BITS)] |= 1 << (word & 63)
    rank = np.uint64(0)
    for group in range(((stop - 1 - start) >> 2 * _WORD_BITS) + 1):
        used, summary[group] = summary[group], 0
        while used:
            word = np.uint64((group << _WORD_BITS) + simd.trailing_zeros(used))
            marks, words[word] = words[word], 0
            while marks:
                found[rank] = start + (np.int64(word) << _WORD_BITS) + simd.trailing_zeros(marks)
                rank += np.uint64(1)
                marks &= marks - 1
            used &= used - 1
