"""Points in boxes: by a plain scan if each cloud has few boxes, else by a tree."""

import numpy as np

from raggedpc._backends.boxes import allocate_members
from raggedpc._backends.numba.boxes.framing import frame_boxes
from raggedpc._backends.numba.boxes.scan import Scan
from raggedpc._backends.numba.boxes.slots import gather_slots
from raggedpc._backends.numba.boxes.tree_search import TreeSearch
from raggedpc._backends.numba.runtime.compiling import readonly
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits

__all__ = ["first_points", "frame_boxes", "gather_slots", "points_in_boxes"]

# Even an unsorted tree costs as much as testing each point this often.
_MAX_TESTS_PER_POINT = 8


def points_in_boxes(points: Array, row_splits: Array, boxes: Boxes) -> Pairs:
    search = _search_for(points, row_splits, boxes)
    no_rows = np.zeros(len(boxes.frames) + 1, np.int64)
    pairs = allocate_members(search.fill(np.empty(0, np.int64), no_rows))
    search.fill(pairs.indices, pairs.row_splits)
    return pairs


def first_points(
    points: Array, row_splits: Array, boxes: Boxes, num_samples: int
) -> tuple[Array, Array]:
    slots = np.empty((len(boxes.frames), num_samples), np.int64)
    slot_splits = np.arange(len(slots) + 1, dtype=np.int64) * num_samples
    return slots, _search_for(points, row_splits, boxes).fill(slots.reshape(-1), slot_splits)


def _search_for(points: Array, row_splits: Array, boxes: Boxes) -> Scan | TreeSearch:
    boxes = boxes._replace(row_splits=readonly(boxes.row_splits))
    num_tests = int(counts_from_splits(row_splits) @ counts_from_splits(boxes.row_splits))
    if num_tests <= _MAX_TESTS_PER_POINT * len(points):
        return Scan(points, row_splits, boxes, num_tests)
    return TreeSearch(points, row_splits, boxes)
