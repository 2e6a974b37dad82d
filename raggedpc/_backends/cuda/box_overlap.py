"""IoU, overlaps and NMS of upright boxes: see ``kernels/box_overlap.cu``."""

import numpy as np

from raggedpc._backends.box_overlap import allocate_overlaps
from raggedpc._backends.cuda.launcher import REALS, WARP_SIZE, Kernel
from raggedpc._backends.protocol.box_overlap import Suppression
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.waits import read_sizes

# As in the kernels.
_LEAF_KEYS, _RANK_KEYS = 3, 2
_SIDES = 6

_fill_ious = Kernel("box_overlap.cu", "fill_ious")
_key_boxes = Kernel("box_overlap.cu", "key_boxes", REALS)
_insert_boxes = Kernel("box_overlap.cu", "insert_boxes")
_find_overlaps = Kernel("box_overlap.cu", "find_overlaps")
_suppress = Kernel("box_overlap.cu", "suppress")
_split_kept = Kernel("box_overlap.cu", "split_kept")
_list_kept = Kernel("box_overlap.cu", "list_kept")


def fill_ious(boxes: Boxes, others: Boxes, in_3d: bool, row_splits: Array, ious: Array) -> None:
    _fill_ious(*_pair(boxes, others), in_3d, row_splits, len(ious), ious, threads=len(ious))


def overlapping(boxes: Boxes, others: Boxes, in_3d: bool, min_iou: float) -> Pairs:
    _, leaves, nodes = _plant(others, None, None)
    num_clouds, total = len(boxes.row_splits) - 1, len(boxes.frames)
    _insert_boxes(*_one(others), num_clouds, in_3d, leaves, nodes, threads=len(leaves))
    counts = namespace(leaves).empty(total, np.int64)
    search = *_pair(boxes, others), in_3d, leaves, nodes, np.float64(min_iou), counts
    _find_overlaps(*search, None, None, None, threads=total)
    pairs = allocate_overlaps(counts)
    _find_overlaps(*search, *pairs, threads=total)
    return pairs


def suppress(boxes: Boxes, in_3d: bool, rule: Suppression) -> tuple[Array, Array] | None:
    xp, num_clouds = namespace(boxes.frames), len(boxes.row_splits) - 1
    keys, leaves, nodes = _plant(boxes, rule.labels, rule.scores)
    ranked = xp.lexsort(keys[_LEAF_KEYS:])
    seats, kept_splits = xp.empty(len(leaves), np.int32), xp.empty(num_clouds + 1, np.int64)
    _suppress(
        *(*_one(boxes), in_3d, keys, leaves, nodes, np.float64(rule.threshold), rule.max_keep),
        *(ranked, seats, kept_splits),
        blocks=num_clouds,
    )
    _split_kept(kept_splits, num_clouds, warps=1, block_size=WARP_SIZE)
    (total,) = read_sizes(kept_splits[-1])
    if total < 0:
        return None
    kept = xp.empty(total, np.int64)
    _list_kept(ranked, boxes.row_splits, kept_splits, num_clouds, total, kept, threads=total)
    return kept, kept_splits


def _plant(boxes: Boxes, labels: Array | None, scores: Array | None) -> tuple[Array, Array, Array]:
    """The boxes' keys, and the leaves and empty nodes of each cloud's tree."""
    xp, total = namespace(boxes.frames), len(boxes.frames)
    keys = xp.empty((_LEAF_KEYS + _RANK_KEYS, total), np.uint64)
    nodes = xp.empty((2 * total, _SIDES), np.uint64)
    key_boxes = _key_boxes[np.float64 if scores is None else scores.dtype]
    key_boxes(*_one(boxes), len(boxes.row_splits) - 1, labels, scores, keys, nodes, threads=total)
    return keys, xp.lexsort(keys[:_LEAF_KEYS]), nodes


def _one(boxes: Boxes) -> tuple[Array, Array, int]:
    return boxes.frames, boxes.row_splits, len(boxes.frames)


def _pair(boxes: Boxes, others: Boxes) -> tuple[Array, Array, int, Array, Array, int]:
    return *_one(boxes), others.frames, others.row_splits, len(others.row_splits) - 1
