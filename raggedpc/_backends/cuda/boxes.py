"""Points in boxes: few are scanned, and many walk the tree of ``kernels/kdtree.cuh``."""

from typing import Any

import numpy as np

from raggedpc._backends.boxes import allocate_members
from raggedpc._backends.cuda.box_scan import BoxScan, scene, words_per_box
from raggedpc._backends.cuda.kdtree import build_tree
from raggedpc._backends.cuda.launcher import REALS, WARP_SIZE, Kernel
from raggedpc._backends.cuda.sort_rows import sort_rows
from raggedpc._backends.protocol.boxes import CONVENTIONS, Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import splits_from_counts
from raggedpc._basics.waits import read_sizes, spare_words

# Up to this many tests for each point of the batch, a scan costs less than the sorts and launches
# that build the tree, and its bits take no more memory.
MAX_TESTS_PER_POINT = 512
# Four of the nodes that the warps of one box take turns at, which evens out their shares.
_POINTS_PER_WARP = 4096
# About as many as the largest GPUs run at once.
_COUNTING_WARPS = 8192
# A box lists up to this many times the points that pooling needs. More means longer rows to sort,
# and fewer means more trials to find the bound.
_SURPLUS = 3

_count_members = Kernel("boxes.cu", "count_members", REALS)
_bound_members = Kernel("boxes.cu", "bound_members", REALS)
_list_members = Kernel("boxes.cu", "list_members", REALS)
_fill_slots = Kernel("boxes.cu", "fill_slots")
_frame_boxes = Kernel("box_frames.cu", "frame_boxes", REALS, REALS)
_gather_slots = Kernel("box_slots.cu", "gather_slots", (np.uint8, np.uint16, np.uint32))
_move_into_frames = Kernel("box_slots.cu", "move_into_frames", REALS, REALS)


def frame_boxes(
    values: Array,
    box_splits: Array,
    row_splits: Array,
    convention: str,
    margin: Array,
    dtype: np.dtype[Any],
) -> tuple[Array, int] | None:
    frames, words = namespace(values).empty((len(values), 8), dtype), spare_words(values)
    _frame_boxes[values.dtype, dtype](
        *(values, len(values), box_splits, row_splits, len(row_splits) - 1),
        *(CONVENTIONS.index(convention), *margin, frames, words.view(np.uint64)),
        threads=len(values),
    )
    is_unsound, largest_cloud, *_ = read_sizes(words)
    return None if is_unsound else (frames, largest_cloud)


def points_in_boxes(points: Array, row_splits: Array, boxes: Boxes) -> Pairs:
    if _are_few(boxes, points):
        return BoxScan(points, row_splits, boxes).members()
    walk = _walk(points, row_splits, boxes)
    return _list(walk, points, _count(walk, points, boxes), None)


def first_points(
    points: Array, row_splits: Array, boxes: Boxes, num_samples: int
) -> tuple[Array, Array]:
    xp, num_boxes = namespace(points), len(boxes.frames)
    slots = xp.empty((num_boxes, num_samples), np.int64)
    if _are_few(boxes, points):
        scan = BoxScan(points, row_splits, boxes)
        scan.fill_slots(slots)
        return slots, scan.counts
    walk = _walk(points, row_splits, boxes)
    counts = _count(walk, points, boxes)
    last_indices, kept = xp.empty(num_boxes, np.int32), xp.empty_like(counts)
    room = _SURPLUS * num_samples + WARP_SIZE
    _bound_members[points.dtype](
        *walk, counts, num_samples, room, last_indices, kept, warps=num_boxes
    )
    members, member_splits, _ = _list(walk, points, kept, last_indices)
    _fill_slots(members, member_splits, num_boxes, num_samples, slots, threads=slots.size)
    return slots, counts


def gather_slots(tables: list[Array], slots: Array, counts: Array) -> list[Array]:
    return [_gather(table, slots) for table in tables]


def move_into_frames(pooled: Array, boxes: Boxes, counts: Array) -> None:
    num_slots = pooled.size // 3
    _move_into_frames[pooled.dtype, boxes.frames.dtype](
        boxes.frames, boxes.up_axis, counts, pooled.shape[1], num_slots, pooled, threads=num_slots
    )


def _gather(words: Array, slots: Array) -> Array:
    width = words.shape[1]
    gathered = namespace(words).empty((*slots.shape, width), words.dtype)
    _gather_slots[words.dtype](words, width, slots, slots.size, gathered, threads=gathered.size)
    return gathered


def _are_few(boxes: Boxes, points: Array) -> bool:
    tests = len(boxes.frames) * words_per_box(boxes) * WARP_SIZE
    return tests <= MAX_TESTS_PER_POINT * len(points)


def _walk(points: Array, row_splits: Array, boxes: Boxes) -> tuple[Any, ...]:
    """The first arguments of the kernels that walk the tree."""
    return *build_tree(points, row_splits)[:5], *scene(row_splits, boxes)


def _count(walk: tuple[Any, ...], points: Array, boxes: Boxes) -> Array:
    num_boxes = len(boxes.frames)
    counts = namespace(points).zeros(num_boxes, np.int64)
    crew = 1 + min(len(points) // _POINTS_PER_WARP, _COUNTING_WARPS // num_boxes)
    _count_members[points.dtype](*walk, crew, counts.view(np.uint64), warps=num_boxes * crew)
    return counts


def _list(walk: tuple[Any, ...], points: Array, counts: Array, last: Array | None) -> Pairs:
    """The ascending rows of these lengths: each box's points, up to its `last` index if given."""
    pairs = allocate_members(counts)
    crew_splits = splits_from_counts((counts + (_POINTS_PER_WARP - 1)) // _POINTS_PER_WARP)
    most_warps = len(counts) + len(pairs.indices) // _POINTS_PER_WARP  # spares a wait
    cursors = pairs.row_splits.astype(np.uint64)
    _list_members[points.dtype](*walk, crew_splits, last, cursors, pairs.indices, warps=most_warps)
    return sort_rows(pairs, by_score=False)
