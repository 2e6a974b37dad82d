"""A stable sort of non-negative integer keys that carry a value each.

A range is cut into about as many buckets as it has keys, by the leading bits in which they differ.
Long buckets are cut again, and one pass of insertion then finishes all the short ones.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.simd import leading_zeros
from raggedpc._backends.numba.sorting.by_insertion import MAX_INSERTION, sort_by_insertion
from raggedpc._basics.devices import Array

_MAX_DIGIT_BITS = 16  # the counters stay in an L2 cache
# Far more keys than counters would leave much to insertion, so they are first cut into a few runs.
_MOST_FOR_ONE_CUT = 4 << _MAX_DIGIT_BITS
_COARSE_DIGIT_BITS = 6


class SortRoom(NamedTuple):
    keys: Array
    values: Array
    counters: Array
    uncut: Array


def sort_room(keys: Array, values: Array) -> SortRoom:
    """Scratch for sorting as many entries as these spare arrays hold."""
    size = len(values)
    return SortRoom(
        keys,
        values,
        np.empty(1 << min(size.bit_length(), _MAX_DIGIT_BITS), np.uint32),
        np.empty((size // MAX_INSERTION + 1, 2), np.int64),
    )


@subroutine
def sort_by_key(keys: Array, values: Array, room: SortRoom) -> None:
    """Sort both in place. `values` may be `keys` itself."""
    room.uncut[0, 0], room.uncut[0, 1] = 0, len(keys)
    waiting = int64(len(keys) > MAX_INSERTION)
    while waiting:
        start, stop = room.uncut[waiting - 1, 0], room.uncut[waiting - 1, 1]
        allow_interrupt(stop - start)
        waiting = _cut(keys[start:stop], values[start:stop], start, room, waiting - 1)
    sort_by_insertion(keys, values)


@helper
def _cut(keys: Array, values: Array, offset: int, room: SortRoom, waiting: int) -> int:
    """Order by the leading digit, and add the long buckets to the `waiting` rows of `uncut`."""
    lowest, highest, in_order = keys[0], keys[0], True
    for at in range(len(keys) - 1):
        lowest, highest = min(lowest, keys[at + 1]), max(highest, keys[at + 1])
        in_order &= keys[at] <= keys[at + 1]
    if in_order:
        return waiting
    base, span = np.uint64(lowest), np.uint64(highest) - np.uint64(lowest)
    digit_bits = min(64 - leading_zeros(np.uint64(len(keys))), _MAX_DIGIT_BITS)
    if len(keys) > _MOST_FOR_ONE_CUT:
        digit_bits = _COARSE_DIGIT_BITS
    shift = np.uint64(max(64 - leading_zeros(span) - digit_bits, 0))
    counters = room.counters[: int64(span >> shift) + 1]
    for digit in range(len(counters)):
        counters[digit] = 0
    for at in range(len(keys)):
        room.keys[at], room.values[at] = keys[at], values[at]
        counters[np.uint64(keys[at]) - base >> shift] += 1
    total = 0
    for digit in range(len(counters)):
        size, counters[digit] = int64(counters[digit]), total
        if size > MAX_INSERTION:
            room.uncut[waiting, 0], room.uncut[waiting, 1] = offset + total, offset + total + size
            waiting += 1
        total += size
    for at in range(len(keys)):
        bucket = np.uint64(room.keys[at]) - base >> shift
        slot = counters[bucket]
        counters[bucket] = slot + 1
        keys[slot], values[slot] = room.keys[at], room.values[at]
    return waiting
