"""What the box searches of all back ends share."""

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import splits_from_counts


def turn(a: Array, b: Array, cos: Array, sin: Array) -> tuple[Array, Array]:
    """A horizontal offset as distances along a box's heading and to its left."""
    return a * cos + b * sin, b * cos - a * sin


def take_slots(values: Array, slots: Array, counts: Array) -> Array:
    """`values[slots]` for a NumPy array of any dtype, with zeros for empty boxes."""
    gathered = values.take(slots, axis=0)
    gathered[counts == 0] = np.zeros((), values.dtype)
    return gathered


def allocate_members(counts: Array, copies: int = 1) -> Pairs:
    """Unfilled rows of these lengths, or `MemoryError` unless `copies` of them would fit."""
    row_splits = splits_from_counts(counts)
    total = int(row_splits[-1])
    require_memory(
        counts,
        total * copies * np.dtype(np.int64).itemsize,
        f"{total:,} pairs of a box and a point",
        "Pass fewer boxes at a time, or use roi_pool, which gives each box's count and its first "
        "points.",
    )
    return Pairs(namespace(counts).empty(total, np.int64), row_splits, None)
