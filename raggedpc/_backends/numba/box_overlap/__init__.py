"""IoU, overlaps and NMS of upright boxes."""

from typing import NamedTuple

import numpy as np

from raggedpc._backends.box_overlap import allocate_overlaps
from raggedpc._backends.numba.box_overlap.pair import frame_at, iou
from raggedpc._backends.numba.box_overlap.tree import (
    ROOT,
    Run,
    bounds_of,
    empty_nodes,
    insert,
    next_leaf,
    past,
    place_of,
)
from raggedpc._backends.numba.runtime.compiling import kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.runtime.threads import for_row_spans, for_spans
from raggedpc._backends.numba.sorting.by_key import SortRoom, sort_by_key, sort_room
from raggedpc._backends.protocol.box_overlap import Suppression
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits, expand_ranges

# In simple steps.
_PAIR_COST = 16
_WALK_COST = 64


class _Forest(NamedTuple):
    """The trees of all clouds."""

    frames: Array
    row_splits: Array
    in_3d: bool
    leaves: Array
    """The box at each position."""
    nodes: Array


def fill_ious(boxes: Boxes, others: Boxes, in_3d: bool, row_splits: Array, ious: Array) -> None:
    def fill(first: int, stop: int) -> None:
        _fill_ious(boxes, others, in_3d, row_splits, ious, first, stop)

    for_row_spans(fill, row_splits, len(ious))


def overlapping(boxes: Boxes, others: Boxes, in_3d: bool, min_iou: float) -> Pairs:
    forest, total = _plant(others, in_3d, None), len(boxes.frames)
    _insert_all(forest)
    counts = np.empty(total, np.int64)

    def search(pairs: Pairs) -> Pairs:
        def span(first: int, stop: int) -> None:
            _find_overlaps(boxes, forest, min_iou, counts, pairs, first, stop)

        for_spans(span, total, total * _WALK_COST)
        return pairs

    search(Pairs(counts[:0], counts[:0], np.empty(0)))
    return search(allocate_overlaps(counts))


def suppress(boxes: Boxes, in_3d: bool, rule: Suppression) -> tuple[Array, Array] | None:
    if np.isnan(rule.scores).any():
        return None
    splits, total = boxes.row_splits, len(boxes.frames)
    forest, ranked = _plant(boxes, in_3d, rule.labels), np.arange(total)
    bits = (0.0 - rule.scores).view(np.int64)
    _sort_clouds((bits ^ (bits >> 63 & 2**63 - 1)).view(np.uint64) ^ 2**63, ranked, splits)
    labels = readonly(np.zeros(total, np.int64) if rule.labels is None else rule.labels)
    seats, counts = np.empty((total, 3), np.int64), np.empty(len(splits) - 1, np.int64)

    def span(first: int, stop: int) -> None:
        _suppress(forest, labels, rule.threshold, rule.max_keep, ranked, seats, counts, first, stop)

    for_row_spans(span, splits, total * _WALK_COST)
    positions, kept_splits = expand_ranges(splits[:-1], counts)
    return ranked[positions], kept_splits


def _plant(boxes: Boxes, in_3d: bool, labels: Array | None) -> _Forest:
    """With no box inserted yet. Each cloud's leaves are ordered by label, then by place."""
    total = len(boxes.frames)
    leaves, places = np.arange(total), np.empty(total, np.int64)
    _find_places(boxes.frames, places)
    _sort_clouds(places.view(np.uint64), leaves, boxes.row_splits)
    if labels is not None:
        _sort_clouds(labels[leaves].view(np.uint64), leaves, boxes.row_splits)
    return _Forest(boxes.frames, boxes.row_splits, in_3d, leaves, empty_nodes(total))


def _sort_clouds(keys: Array, values: Array, row_splits: Array) -> None:
    def span(first: int, stop: int) -> None:
        splits = row_splits[first : stop + 1]
        longest = int(counts_from_splits(splits).max())
        room = sort_room(np.empty(longest, keys.dtype), np.empty(longest, values.dtype))
        _sort_each(keys, values, splits, room)

    for_row_spans(span, row_splits, len(keys))


@kernel
def _sort_each(keys: Array, values: Array, row_splits: Array, room: SortRoom) -> None:
    for row in range(len(row_splits) - 1):
        start, stop = row_splits[row], row_splits[row + 1]
        sort_by_key(keys[start:stop], values[start:stop], room)


@kernel
def _find_places(frames: Array, places: Array) -> None:
    for box in range(len(frames)):
        places[box] = place_of(frames, box)


@kernel
def _insert_all(forest: _Forest) -> None:
    frames, splits, in_3d, leaves, nodes = forest
    for cloud in range(len(splits) - 1):
        run = Run(splits[cloud], splits[cloud + 1] - splits[cloud])
        for position in range(run.first, run.first + run.size):
            allow_interrupt(_WALK_COST)
            insert(nodes, run, position, bounds_of(frame_at(frames, leaves[position], in_3d)))


@kernel
def _fill_ious(
    boxes: Boxes, others: Boxes, in_3d: bool, row_splits: Array, ious: Array, first: int, stop: int
) -> None:
    """Owns these boxes' rows."""
    for box in range(first, stop):
        own, row = frame_at(boxes.frames, box, in_3d), ious[row_splits[box] : row_splits[box + 1]]
        start = others.row_splits[row_of(boxes.row_splits, box)]
        for at in range(len(row)):
            other = frame_at(others.frames, start + at, in_3d)
            reach = (own.length + own.width) + (other.length + other.width)
            da, db = other.a - own.a, other.b - own.b
            row[at] = iou(own, other) if da * da + db * db <= 1.01 * reach * reach else 0.0
        allow_interrupt(len(row) * _PAIR_COST)


@kernel
def _find_overlaps(
    boxes: Boxes,
    forest: _Forest,
    min_iou: float,
    counts: Array,
    pairs: Pairs,
    first: int,
    stop: int,
) -> None:
    """Owns these boxes' counts, and their rows of `pairs` if that has any."""
    frames, splits, in_3d, leaves, nodes = forest
    indices, row_splits, ious = pairs
    for box in range(first, stop):
        allow_interrupt(WALK_STEPS)
        own, cloud = frame_at(boxes.frames, box, in_3d), row_of(boxes.row_splits, box)
        run, bounds, count = (
            Run(splits[cloud], splits[cloud + 1] - splits[cloud]),
            bounds_of(own),
            0,
        )
        leaf = next_leaf(nodes, run, ROOT if run.size else 0, bounds)
        while leaf:
            allow_interrupt(_PAIR_COST)
            other = leaves[run.first + leaf - run.size]
            value = iou(own, frame_at(frames, other, in_3d))
            if value > min_iou:
                if len(indices):
                    indices[row_splits[box] + count], ious[row_splits[box] + count] = other, value
                count += 1
            leaf = next_leaf(nodes, run, past(leaf), bounds)
        counts[box] = count


@kernel
def _suppress(
    forest: _Forest,
    labels: Array,
    threshold: float,
    max_keep: int,
    ranked: Array,
    seats: Array,
    counts: Array,
    first: int,
    stop: int,
) -> None:
    """Owns these clouds, and moves their kept boxes to the front of their part of `ranked`.

    Each label has a tree that holds its kept boxes. A box's seat is that run and its position.
    """
    frames, splits, in_3d, leaves, nodes = forest
    for cloud in range(first, stop):
        start, end = splits[cloud], splits[cloud + 1]
        run_start = start
        for run_stop in range(start + 1, end + 1):
            if run_stop == end or labels[leaves[run_stop]] != labels[leaves[run_start]]:
                for position in range(run_start, run_stop):
                    seat = seats[leaves[position]]
                    seat[0], seat[1], seat[2] = run_start, run_stop - run_start, position
                run_start = run_stop
        count = 0
        for rank in range(start, end):
            if count == max_keep:
                break
            allow_interrupt(WALK_STEPS)
            box = ranked[rank]
            own, run = frame_at(frames, box, in_3d), Run(seats[box, 0], seats[box, 1])
            bounds = bounds_of(own)
            leaf = next_leaf(nodes, run, ROOT if threshold < 1 else 0, bounds)
            while leaf:
                allow_interrupt(_PAIR_COST)
                if (
                    iou(own, frame_at(frames, leaves[run.first + leaf - run.size], in_3d))
                    > threshold
                ):
                    break
                leaf = next_leaf(nodes, run, past(leaf), bounds)
            if not leaf:
                insert(nodes, run, seats[box, 2], bounds)
                ranked[start + count] = box
                count += 1
        counts[cloud] = count
