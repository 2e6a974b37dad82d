"""One tree of bounds over all boxes, with a vector of children to a node.

Leaves are in order of cloud, label, size class, and then along a Morton curve. So each search
covers one run of positions, and starts at the lowest node above that run.

A search for an IoU above t leaves the share t / (1 + t) of each box out of its bounds, on every
side. If two such bounds are apart, a line between them shows that the boxes have at most that
share of their two volumes in common, which is an IoU of at most t.
"""

import math
from typing import NamedTuple

import numpy as np

from raggedpc._backends.numba.runtime.allocation import empty_aligned
from raggedpc._backends.numba.runtime.compiling import helper, kernel, subroutine
from raggedpc._backends.numba.runtime.threads import for_row_spans
from raggedpc._backends.numba.simd import (
    LANES,
    STORE_ROOM,
    append,
    bits,
    first_lanes,
    highest_lane,
    lane_numbers,
    load,
    prefetch,
)
from raggedpc._backends.numba.sorting.by_key import SortRoom, sort_by_key, sort_room
from raggedpc._backends.protocol.box_overlap import PADDING
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits

_LEVEL_BITS = LANES.bit_length() - 1
_SIDES = 4
_CELL_BITS = 27
# The leading bits of a positive float: sizes within a factor of 16 share them.
_CLASS_MASK = 0x1FF << 2 * _CELL_BITS
_FAR = 2.0**62


class Tree(NamedTuple):
    frames: Array
    row_splits: Array
    in_3d: bool
    trim: float
    """The share of a box that may lie beyond each side of its bounds."""
    leaves: Array
    """The box at each position."""
    nodes: Array
    """(nodes, 4, LANES): of each child, the negated least a and b, and then the greatest."""
    levels: Array
    """Where each level starts in `nodes`, from the leaves' parents up, and then the end."""


def build_tree(boxes: Boxes, in_3d: bool, min_iou: float, labels: Array | None = None) -> Tree:
    total, leaves = len(boxes.frames), by_place(boxes)
    if labels is not None:
        _sort_clouds(labels[leaves], leaves, boxes.row_splits)
    levels, size = [0], total
    while size > 1 or len(levels) == 1:
        size = -(-size // LANES)
        levels.append(levels[-1] + size)
    nodes = empty_aligned((levels[-1], _SIDES, LANES), np.float64)
    nodes.fill(-np.inf)
    trim = max(min_iou / (1 + min_iou) - PADDING, 0.0)
    tree = Tree(boxes.frames, boxes.row_splits, in_3d, trim, leaves, nodes, np.array(levels))
    _fill_nodes(tree)
    return tree


def by_place(boxes: Boxes) -> Array:
    order, places = np.arange(len(boxes.frames)), np.empty(len(boxes.frames), np.int64)
    _find_places(boxes.frames, places)
    _sort_clouds(places, order, boxes.row_splits)
    return order


def new_queue(tree: Tree, longest: int) -> Array:
    """For `search`, in runs of up to this many boxes. A level has its share, and two ends."""
    return np.empty(longest + longest // (LANES - 1) + 2 * len(tree.levels) + STORE_ROOM, np.int64)


def _sort_clouds(keys: Array, values: Array, row_splits: Array) -> None:
    """Both in place and stably, by the bits of the int64 keys."""

    def span(first: int, stop: int) -> None:
        splits = row_splits[first : stop + 1]
        longest = int(counts_from_splits(splits).max())
        room = sort_room(np.empty(longest, np.uint64), np.empty(longest, values.dtype))
        _sort_each(keys.view(np.uint64), values, splits, room)

    for_row_spans(span, row_splits, len(keys))


@subroutine
def search(tree: Tree, frame: Array, first: int, stop: int, queue: Array) -> tuple[int, int]:
    """The part of `queue` that gets the boxes at these positions whose bounds meet the frame's."""
    left, below, right, above = _bounds(frame, tree)
    top = 0
    while first >> _LEVEL_BITS * (top + 1) < stop - 1 >> _LEVEL_BITS * (top + 1):
        top += 1
    queue[0], head, tail = first >> _LEVEL_BITS * (top + 1), 0, int(first < stop)
    for level in range(top, -1, -1):
        lowest, highest = first >> _LEVEL_BITS * level, stop - 1 >> _LEVEL_BITS * level
        parents, head = range(head, tail), tail
        for at in parents:
            node, child = tree.nodes[tree.levels[level] + queue[at]], queue[at] * LANES
            meet = bits(
                (load(node, (0, 0)) >= -right)
                & (load(node, (1, 0)) >= -above)
                & (load(node, (2, 0)) >= -left)
                & (load(node, (3, 0)) >= -below)
            )
            meet &= first_lanes(highest + 1 - child) & ~first_lanes(max(lowest - child, 0))
            tail = append(queue, tail, lane_numbers() + child, meet)
    for at in range(head, tail):
        queue[at] = tree.leaves[queue[at]]
    return head, tail


@helper
def prefetch_leaf(tree: Tree, position: int) -> None:
    """What a search around this leaf is sure to read."""
    prefetch(tree.leaves, position)
    for level in range(min(2, len(tree.levels) - 1)):
        for side in range(_SIDES):
            node = tree.levels[level] + (position >> _LEVEL_BITS * (level + 1))
            prefetch(tree.nodes[node], side)


@helper
def remove(tree: Tree, position: int) -> None:
    """No search finds this leaf any more."""
    tree.nodes[position >> _LEVEL_BITS, 0, position & LANES - 1] = -np.inf


@kernel
def _sort_each(keys: Array, values: Array, row_splits: Array, room: SortRoom) -> None:
    for row in range(len(row_splits) - 1):
        start, stop = row_splits[row], row_splits[row + 1]
        sort_by_key(keys[start:stop], values[start:stop], room)


@kernel
def _find_places(frames: Array, places: Array) -> None:
    """Cells suit a box's size and wrap around, so no outlier can coarsen them."""
    for box in range(len(frames)):
        a, b, size = frames[box, 0], frames[box, 1], frames[box, 3] + frames[box, 4] + 1e-300
        size_class = np.float64(size).view(np.int64) & _CLASS_MASK
        unit = np.int64(size_class).view(np.float64)
        places[box] = size_class | _spread(a / unit) << 1 | _spread(b / unit)


@helper
def _spread(cells: float) -> int:
    """The low bits of the cell's number, each followed by a zero."""
    word = math.floor(min(max(cells, -_FAR), _FAR)) & (1 << _CELL_BITS) - 1
    word = (word | word << 16) & 0x0000FFFF0000FFFF
    word = (word | word << 8) & 0x00FF00FF00FF00FF
    word = (word | word << 4) & 0x0F0F0F0F0F0F0F0F
    word = (word | word << 2) & 0x3333333333333333
    return (word | word << 1) & 0x5555555555555555


@kernel
def _fill_nodes(tree: Tree) -> None:
    nodes, levels = tree.nodes, tree.levels
    for position in range(len(tree.leaves)):
        bounds = _bounds(tree.frames[tree.leaves[position]], tree)
        for side in range(_SIDES):
            nodes[position >> _LEVEL_BITS, side, position & LANES - 1] = bounds[side]
    for level in range(len(levels) - 2):
        for child in range(levels[level + 1] - levels[level]):
            parent = nodes[levels[level + 1] + (child >> _LEVEL_BITS)]
            for side in range(_SIDES):
                greatest = highest_lane(load(nodes, (levels[level] + child, side, 0)))
                parent[side, child & LANES - 1] = greatest


@helper
def _bounds(frame: Array, tree: Tree) -> tuple[float, float, float, float]:
    """A box without volume meets nothing."""
    length, width, cos, sin = frame[3], frame[4], abs(frame[6]), abs(frame[7])
    has_volume = (length > 0) & (width > 0) & ((frame[5] > 0) | (not tree.in_3d))
    padding = (length + width) * PADDING if has_volume else -np.inf
    a = _reach(length * cos, width * sin, tree.trim) + padding
    b = _reach(length * sin, width * cos, tree.trim) + padding
    return a - frame[0], b - frame[1], frame[0] + a, frame[1] + b


@helper
def _reach(one: float, other: float, trim: float) -> float:
    """On an axis, a box is a trapezoid: the sum of two even spreads of these half widths."""
    cut = 2 * trim * max(one, other)
    return max(one, other) - cut + max(min(one, other) - cut, 0.0)
