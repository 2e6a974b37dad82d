"""Sorts in one pass, for keys so small that each can have a counter."""

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._basics.devices import Array


@helper
def sort_by_digit(source: Array, target: Array, counters: Array, shift: int) -> None:
    """A stable pass of a radix sort. The digit has half as many values as there are `counters`.

    In a scan's order digits repeat, and each step waits for the counter of the one before. So the
    two halves of `source` take turns, with counters of their own.
    """
    size, half, by = len(counters) // 2, len(source) // 2, np.uint64(shift)
    mask, early, late, rest = np.uint64(size - 1), counters[:size], counters[size:], source[half:]
    for digit in range(len(counters)):
        counters[digit] = 0
    for at in range(half):
        early[source[at] >> by & mask] += 1
        late[rest[at] >> by & mask] += 1
    if len(rest) > half:
        late[rest[half] >> by & mask] += 1
    total = 0
    for digit in range(size):
        middle = total + early[digit]
        early[digit], late[digit], total = total, middle, middle + late[digit]
    for at in range(half):
        _place(source[at], by, mask, early, target)
        _place(rest[at], by, mask, late, target)
    if len(rest) > half:
        _place(rest[half], by, mask, late, target)


@helper
def _place(
    word: np.uint64, shift: np.uint64, mask: np.uint64, counters: Array, target: Array
) -> None:
    bucket = word >> shift & mask
    slot = counters[bucket]
    counters[bucket] = slot + 1
    target[slot] = word


@helper
def sort_into_buckets(num_buckets: int, slots: Array, splits: Array) -> None:
    """Turn each point's bucket, in `slots`, into its slot in bucket order. It is stable."""
    for bucket in range(num_buckets + 1):
        splits[bucket] = 0
    for point in range(len(slots)):
        splits[np.uint32(slots[point])] += 1
    total = 0
    for bucket in range(num_buckets + 1):
        total += splits[bucket]
        splits[bucket] = total
    for step in range(len(slots)):
        last = np.uint64(len(slots) - 1 - step)
        own = np.uint32(slots[last])
        splits[own] -= 1
        slots[last] = splits[own]
