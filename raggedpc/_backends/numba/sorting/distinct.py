"""Sorting distinct indices of a known range: a few by rank, and many through a bitmap.

`found[:size]` holds them, with `STORE_ROOM` after. It is long enough to hold a short row twice.
"""

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.simd import LANES, STORE_ROOM, copy_exactly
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
def sort_distinct(
    found: Array, size: int, start: int, stop: int, bitmap: tuple[Array, Array]
) -> None:
    """Sort indices that lie in [start, stop)."""
    if size <= _MAX_RANKED:
        _sort_by_rank(found, size)
    else:
        _sort_by_bitmap(found, size, start, stop, bitmap)


@helper
def count_up_to(found: Array, size: int, bound: int) -> int:
    """A vector of higher numbers must follow the indices."""
    count = 0
    for at in range(0, size, LANES):
        count += simd.popcount(simd.bits(simd.load(found, at) <= bound))
    return count


@helper
def _sort_by_rank(found: Array, size: int) -> None:
    ranked = found[_MAX_RANKED + STORE_ROOM :]
    simd.store(found, size, simd.splat(MAX_INT32))
    for at in range(size):
        ranked[count_up_to(found, size, found[at]) - 1] = found[at]
    copy_exactly(ranked, found, size)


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
