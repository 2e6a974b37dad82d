"""What the back ends' searches for overlapping boxes share."""

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import splits_from_counts
from raggedpc._basics.waits import read_sizes


def require_room_for_overlaps(like: Array, count: int, bytes_each: int = 16) -> None:
    ways_out = "Raise min_iou, or thin the boxes first, as with nms."
    require_memory(like, count * bytes_each, f"{count:,} pairs of boxes", ways_out)


def allocate_overlaps(counts: Array) -> Pairs:
    """Unfilled rows of these lengths, or `MemoryError`."""
    xp, row_splits = namespace(counts), splits_from_counts(counts)
    (total,) = read_sizes(row_splits[-1])
    require_room_for_overlaps(counts, total)
    return Pairs(xp.empty(total, np.int64), row_splits, xp.empty(total, np.float64))
