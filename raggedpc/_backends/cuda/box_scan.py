"""Points in few boxes, with no tree and no sort: see ``kernels/box_scan.cu``."""

from typing import Any

import numpy as np

from raggedpc._backends.boxes import allocate_members
from raggedpc._backends.cuda.launcher import REALS, WARP_SIZE, Kernel
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array, namespace

_mark_members = Kernel("box_scan.cu", "mark_members", REALS)
_add_up_pieces = Kernel("box_scan.cu", "add_up_pieces")
_find_members = Kernel("box_scan.cu", "find_members")


def words_per_box(boxes: Boxes) -> int:
    return max(1, -(-boxes.largest_cloud // WARP_SIZE))


def scene(row_splits: Array, boxes: Boxes) -> tuple[Any, ...]:
    """What `SCENE_PARAMETERS` declares."""
    frames = boxes.frames
    return frames, len(frames), boxes.row_splits, row_splits, len(row_splits) - 1, boxes.up_axis


class BoxScan:
    """A bit for each box and each point of its cloud."""

    def __init__(self, points: Array, row_splits: Array, boxes: Boxes) -> None:
        xp, num_boxes, row_words = namespace(points), len(boxes.frames), words_per_box(boxes)
        num_pieces = -(-row_words // WARP_SIZE)
        words = xp.empty((num_boxes, row_words), np.uint32)
        pieces = xp.empty((num_boxes, num_pieces), np.int32)
        bits = (num_pieces, row_words, words, pieces)
        self.counts = xp.empty(num_boxes, np.int64)
        _mark_members[points.dtype](*scene(row_splits, boxes), points, *bits, warps=pieces.size)
        _add_up_pieces(num_boxes, num_pieces, pieces, self.counts, warps=num_boxes)
        self._marks = (boxes.row_splits, row_splits, len(row_splits) - 1, num_boxes, *bits)

    def members(self) -> Pairs:
        pairs = allocate_members(self.counts)
        self._fill(pairs.indices, pairs.row_splits, 0)
        return pairs

    def fill_slots(self, slots: Array) -> None:
        self._fill(slots, None, slots.shape[1])

    def _fill(self, entries: Array, splits: Array | None, num_samples: int) -> None:
        size = entries.size
        _find_members(*self._marks, self.counts, splits, num_samples, size, entries, threads=size)
