"""Sorts in one pass, for keys so small that each can have a counter."""

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._basics.devices import Array


@helper
def sort_by_digit(source: Array, target: Array, counters: Array, shift: int) -> None:
    """A stable pass of a radix sort. The digit has as many values as there are `counters`."""
    mask = np.uint64(len(counters) - 1)
    for digit in range(len(counters)):
        counters[digit] = 0
    for at in range(len(source)):
        counters[source[at] >> np.uint64(shift) & mask] += 1
    total = 0
    for digit in range(len(counters)):
        counters[digit], total = total, total + counters[digit]
    for at in range(len(source)):
        word = source[at]
        bucket = word >> np.uint64(shift) & mask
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
