"""IoU, overlaps and NMS of upright boxes. A tree proposes pairs, and vectors decide them."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from raggedpc._backends.box_overlap import allocate_overlaps
from raggedpc._backends.numba.box_overlap.pairs import COLUMNS, ious_with
from raggedpc._backends.numba.box_overlap.tree import (
    Tree,
    build_tree,
    by_place,
    new_queue,
    prefetch_leaf,
    remove,
    search,
)
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.runtime.threads import for_row_spans, for_spans
from raggedpc._backends.numba.simd import LANES, STORE_ROOM, prefetch
from raggedpc._backends.numba.sorting.by_key import SortRoom, sort_by_key, sort_room
from raggedpc._backends.protocol.box_overlap import Suppression
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits, splits_from_counts

_BOX_COST = 64  # in simple steps
# What `_find_overlaps` writes.
_COUNTS, _PAIRS, _EVERY_PAIR = range(3)
_GONE = -1
_AHEAD = 8  # boxes, for a prefetch
_SIGN_BIT = -(2**63)


class _Scratch(NamedTuple):
    queue: Array
    lanes: Array
    ious: Array


def fill_ious(boxes: Boxes, others: Boxes, in_3d: bool, row_splits: Array, ious: Array) -> None:
    ious.fill(0)
    pairs = Pairs(row_splits[:0], row_splits, ious)
    tree, order = build_tree(others, in_3d, 0.0), np.arange(len(boxes.frames))
    _search(boxes, order, tree, 0.0, _EVERY_PAIR, pairs)


def overlapping(boxes: Boxes, others: Boxes, in_3d: bool, min_iou: float) -> Pairs:
    tree, counts = build_tree(others, in_3d, min_iou), np.empty(len(boxes.frames), np.int64)
    order = tree.leaves if boxes is others else by_place(boxes)  # so that searches share the cache
    _search(boxes, order, tree, min_iou, _COUNTS, Pairs(counts, counts[:0], np.empty(0)))
    pairs = allocate_overlaps(counts)
    _search(boxes, order, tree, min_iou, _PAIRS, pairs)
    return pairs


def suppress(boxes: Boxes, in_3d: bool, rule: Suppression) -> tuple[Array, Array] | None:
    if np.isnan(rule.scores).any():
        return None
    splits, total = boxes.row_splits, len(boxes.frames)
    tree = build_tree(boxes, in_3d, rule.threshold, rule.labels)
    labels = np.zeros(total, np.int64) if rule.labels is None else rule.labels
    rule = rule._replace(
        scores=readonly(rule.scores.astype("f8", copy=False)), labels=readonly(labels)
    )
    ranked, seats = np.arange(total), np.empty((total, 3), np.int32)
    counts = np.empty(len(splits) - 1, np.int64)

    def span(first: int, stop: int) -> None:
        longest = _longest(splits[first : stop + 1])
        room = sort_room(np.empty(longest, np.uint64), np.empty(longest, np.int64))
        scratch, keys = _scratch(tree, longest), np.empty(longest, np.uint64)
        _suppress(tree, rule, ranked, seats, counts, scratch, keys, room, first, stop)

    for_row_spans(span, splits, total * _BOX_COST)
    return ranked[ranked != _GONE], splits_from_counts(counts)


def _search(boxes: Boxes, order: Array, tree: Tree, min_iou: float, job: int, pairs: Pairs) -> None:
    total, longest = len(boxes.frames), _longest(tree.row_splits)

    def span(first: int, stop: int) -> None:
        _find_overlaps(boxes, tree, min_iou, job, pairs, _scratch(tree, longest), order[first:stop])

    for_spans(span, total, total * _BOX_COST + len(pairs.indices))


def _longest(row_splits: Array) -> int:
    return int(counts_from_splits(row_splits).max())


def _scratch(tree: Tree, longest: int) -> _Scratch:
    lanes = np.empty(COLUMNS * LANES)
    return _Scratch(new_queue(tree, longest), lanes, np.empty(longest + STORE_ROOM))


@kernel
def _find_overlaps(
    boxes: Boxes,
    tree: Tree,
    min_iou: float,
    job: int,
    pairs: Pairs,
    scratch: _Scratch,
    order: Array,
) -> None:
    """Owns these boxes' rows. Counts go in the place of the indices."""
    values: Array
    (indices, row_splits, values), (queue, lanes, ious) = pairs, scratch
    for turn, box in enumerate(order):
        prefetch(boxes.frames, order[min(turn + _AHEAD, len(order) - 1)])
        cloud, own = row_of(boxes.row_splits, box), boxes.frames[box]
        start = tree.row_splits[cloud]
        head, tail = search(tree, own, start, tree.row_splits[cloud + 1], queue)
        near, count = queue[head:tail], 0
        ious_with(own, tree.frames, near, tree.in_3d, lanes, ious)
        allow_interrupt(WALK_STEPS + len(near))
        for at in range(len(near)):
            if job == _EVERY_PAIR:
                values[row_splits[box] + near[at] - start] = ious[at]
            elif job == _PAIRS and ious[at] > min_iou:
                indices[row_splits[box] + count] = near[at]
                values[row_splits[box] + count] = ious[at]
            count += ious[at] > min_iou
        if job == _COUNTS:
            indices[box] = count


@kernel
def _suppress(
    tree: Tree,
    rule: Suppression,
    ranked: Array,
    seats: Array,
    counts: Array,
    scratch: _Scratch,
    keys: Array,
    room: SortRoom,
    first: int,
    stop: int,
) -> None:
    """Owns these clouds: sorts their part of `ranked`, and strikes out the boxes that lose."""
    queue, lanes, ious = scratch
    for cloud in range(first, stop):
        start, end = tree.row_splits[cloud], tree.row_splits[cloud + 1]
        for box in range(start, end):
            word = np.float64(0.0 - rule.scores[box]).view(np.int64)
            keys[box - start] = word ^ (word >> 63 | _SIGN_BIT)  # in the order of the floats
        sort_by_key(keys[: end - start], ranked[start:end], room)
        _take_seats(tree.leaves, rule.labels, start, end, seats)
        count = 0
        for rank in range(start, end):
            seat = seats[ranked[rank]]
            if seat[0] == _GONE or count == rule.max_keep:
                ranked[rank] = _GONE
                continue
            if rank + 2 * _AHEAD < end:
                prefetch(seats, ranked[rank + 2 * _AHEAD])
                prefetch(tree.frames, ranked[rank + _AHEAD])
                prefetch_leaf(tree, max(int64(seats[ranked[rank + _AHEAD], 0]), 0))
            count += 1
            remove(tree, int64(seat[0]))
            own, run_stop = tree.frames[ranked[rank]], seat[2] if rule.threshold < 1 else seat[1]
            head, tail = search(tree, own, int64(seat[1]), int64(run_stop), queue)
            near = queue[head:tail]
            ious_with(own, tree.frames, near, tree.in_3d, lanes, ious)
            allow_interrupt(WALK_STEPS + len(near))
            for at in range(len(near)):
                if ious[at] > rule.threshold:
                    remove(tree, int64(seats[near[at], 0]))
                    seats[near[at], 0] = _GONE
        counts[cloud] = count


@helper
def _take_seats(leaves: Array, labels: Any, start: int, end: int, seats: Array) -> None:
    """For each box of a cloud, its position and the start and stop of its label's run."""
    run_start = start
    for run_stop in range(start + 1, end + 1):
        if run_stop == end or labels[leaves[run_stop]] != labels[leaves[run_start]]:
            for position in range(run_start, run_stop):
                seat = seats[leaves[position]]
                seat[0], seat[1], seat[2] = position, run_start, run_stop
            run_start = run_stop
