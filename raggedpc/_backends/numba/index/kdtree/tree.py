"""A k-d tree over a whole batch, with no pointers, one vector wide.

A node of level 0 is an aligned run of `LEAF_SIZE` positions, and node n of any other level holds
nodes 8n to 8n + 7 of the level below. A node may hold the end of one cloud and the start of the
next. A cloud's positions and its indices are the same range.

Rounding is monotone, so the score of the gap between a query and a box is at most the score of
any point in the box. Skipping boxes by it, and by their lowest index on a tie, loses nothing.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.kdtree.ordering import PADDING, order_points
from raggedpc._backends.numba.index.scores import L2, score
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

# Two vectors. Smaller leaves cost more boxes than they save points.
LEAF_BITS = 4
LEAF_SIZE = 1 << LEAF_BITS
FANOUT_BITS = 3
_GROUP_SIZE = LEAF_SIZE * LANES


class Tree(NamedTuple):
    coordinates: Array
    """(3, N and padding), in the tree's order."""
    indices: Array
    """int32: the batch's row at each position, and a row of no cloud in the padding."""
    positions: Array
    """(N,) int32: the position of each row."""
    row_splits: Array
    level_starts: Array
    """The children at `level` of node n are group `level_starts[level] + n`."""
    boxes: Array
    """(groups, 6, LANES): the low corner, then the high one."""
    lowest_indices: Array
    """(groups, LANES)."""


class Query(NamedTuple):
    x: float
    y: float
    z: float
    start: int
    stop: int
    """Its cloud's range, which is not empty."""
    excluded: int
    """An index, or -1."""
    metric: int


def build_tree(points: Array, row_splits: Array, shortest: int = LEAF_SIZE) -> Tree:
    """Runs of `shortest` positions, a power of two, stay unordered: cheaper for few queries."""
    return _fitted(*order_points(points, row_splits, shortest), readonly(row_splits))


def thin_out(tree: Tree, indices: Array) -> Tree:
    """The tree without the points that `indices` turns into padding.

    Positions stay, so whole boxes of it cannot be counted.
    """
    return _fitted(tree.coordinates, indices, tree.row_splits, tree.positions)


def _fitted(
    coordinates: Array, indices: Array, row_splits: Array, positions: Array | None = None
) -> Tree:
    total = len(indices) - PADDING
    groups = [-(-total // _GROUP_SIZE)]
    while groups[-1] > 1:
        groups.append(-(-groups[-1] // LANES))
    level_starts = np.array([0, *itertools.accumulate(groups)], np.int64)
    boxes = np.empty((sum(groups), 6, LANES), coordinates.dtype)
    lowest_indices = np.empty((len(boxes), LANES), np.int32)
    partial = level_starts[1:] - 1  # only a level's last group can lack nodes
    boxes[partial, :3], boxes[partial, 3:], lowest_indices[partial] = np.inf, -np.inf, MAX_INT32
    if positions is None:
        positions = np.empty(total, np.int32)
    tree = Tree(coordinates, indices, positions, row_splits, level_starts, boxes, lowest_indices)

    def fit(first: int, last: int) -> None:
        _fit_leaves(tree, first * _GROUP_SIZE, min(last * _GROUP_SIZE, total))

    for_spans(fit, groups[0], total // 2)
    _fit_parents(tree)
    return tree


@kernel
def _fit_leaves(tree: Tree, first: int, last: int) -> None:
    """A call owns whole leaves, and the rows at their positions."""
    for position in range(first, last):
        if tree.indices[position] < MAX_INT32:
            tree.positions[tree.indices[position]] = position
    infinity = tree.boxes.dtype.type(np.inf)
    for start in range(first, last, LEAF_SIZE):
        group, lane = start >> (LEAF_BITS + FANOUT_BITS), (start >> LEAF_BITS) & (LANES - 1)
        for axis in range(3):
            low, high = simd.splat(infinity), simd.splat(-infinity)
            for at in range(start, start + LEAF_SIZE, LANES):
                is_point = simd.load(tree.indices, at) < MAX_INT32
                lanes = simd.load(tree.coordinates, (axis, at))
                low = simd.select(is_point, simd.minimum(low, lanes), low)
                high = simd.select(is_point, simd.maximum(high, lanes), high)
            tree.boxes[group, axis, lane] = simd.lowest_lane(low)
            tree.boxes[group, 3 + axis, lane] = simd.highest_lane(high)
        lowest = simd.load(tree.indices, start)
        for at in range(start + LANES, start + LEAF_SIZE, LANES):
            lowest = simd.minimum(lowest, simd.load(tree.indices, at))
        tree.lowest_indices[group, lane] = simd.lowest_lane(lowest)


@kernel
def _fit_parents(tree: Tree) -> None:
    starts, boxes, lowest = tree.level_starts, tree.boxes, tree.lowest_indices
    for level in range(1, len(starts) - 1):
        for node in range(starts[level] - starts[level - 1]):
            children = starts[level - 1] + node
            group, lane = starts[level] + (node >> FANOUT_BITS), node & (LANES - 1)
            for low in range(3):
                high = 3 + low
                boxes[group, low, lane] = simd.lowest_lane(simd.load(boxes, (children, low, 0)))
                boxes[group, high, lane] = simd.highest_lane(simd.load(boxes, (children, high, 0)))
            lowest[group, lane] = simd.lowest_lane(simd.load(lowest, (children, 0)))


@helper
def span_bits(level: int) -> int:
    """A node of `level` has room for `2**span_bits(level)` positions."""
    return LEAF_BITS + FANOUT_BITS * level


@helper
def root(query: Query) -> tuple[int, int]:
    """The lowest parent that holds the whole cloud: its children's level, and its number."""
    level = 0
    while (query.start ^ (query.stop - 1)) >> span_bits(level + 1):
        level += 1
    return level, query.start >> span_bits(level + 1)


@helper
def children_of(query: Query, level: int, parent: int) -> tuple[Any, Any]:
    """The children's numbers in their `level`, and a mask of those that hold some of the cloud."""
    nodes = simd.lane_numbers() + parent * LANES
    first, last = query.start >> span_bits(level), (query.stop - 1) >> span_bits(level)
    return nodes, (nodes >= first) & (nodes <= last)


@helper
def nearest_scores(boxes: Array, group: int, query: Query) -> Any:
    """For each box of a group, a score that none of its points is below."""
    dx = simd.maximum(simd.maximum(*_outside(boxes, group, 0, query.x)), 0)
    dy = simd.maximum(simd.maximum(*_outside(boxes, group, 1, query.y)), 0)
    dz = simd.maximum(simd.maximum(*_outside(boxes, group, 2, query.z)), 0)
    return score(query.metric, dx, dy, dz)


@helper
def farthest_scores(boxes: Array, group: int, query: Query) -> Any:
    """For each box of a group, a score that none of its points is above."""
    dx = simd.minimum(*_outside(boxes, group, 0, query.x))
    dy = simd.minimum(*_outside(boxes, group, 1, query.y))
    dz = simd.minimum(*_outside(boxes, group, 2, query.z))
    return score(query.metric, dx, dy, dz)


@helper
def box_of(tree: Tree, level: int, node: int) -> tuple[Any, ...]:
    """The low corner, then the high one."""
    boxes, lane = tree.boxes[tree.level_starts[level] + (node >> FANOUT_BITS)], node & (LANES - 1)
    return (
        boxes[0, lane],
        boxes[1, lane],
        boxes[2, lane],
        boxes[3, lane],
        boxes[4, lane],
        boxes[5, lane],
    )


@helper
def scores_between(boxes: Array, group: int, box: tuple[Any, ...]) -> Any:
    """For each box of a group, an L2 score that no pair with a point of `box` is below."""
    dx, dy = _gaps(boxes, group, 0, box[0], box[3]), _gaps(boxes, group, 1, box[1], box[4])
    return score(L2, dx, dy, _gaps(boxes, group, 2, box[2], box[5]))


@helper
def _gaps(boxes: Array, group: int, axis: int, low: float, high: float) -> Any:
    above = simd.load(boxes, (group, axis, 0)) - high
    below = simd.splat(low) - simd.load(boxes, (group, 3 + axis, 0))
    return simd.maximum(simd.maximum(above, below), 0)


@helper
def score_at(tree: Tree, position: int, query: Query) -> float:
    dx = tree.coordinates[0, position] - query.x
    dy = tree.coordinates[1, position] - query.y
    return score(query.metric, dx, dy, tree.coordinates[2, position] - query.z)


@helper
def pairs_at(tree: Tree, position: int, query: Query, bound: float) -> tuple[Any, Any, int]:
    """The scores and indices from `position` on, and the bits of the query's pairs in `bound`."""
    dx = simd.load(tree.coordinates, (0, position)) - query.x
    dy = simd.load(tree.coordinates, (1, position)) - query.y
    dz = simd.load(tree.coordinates, (2, position)) - query.z
    scores, indices = score(query.metric, dx, dy, dz), simd.load(tree.indices, position)
    is_own = (indices >= query.start) & (indices < query.stop) & (indices != query.excluded)
    return scores, indices, simd.bits(is_own & (scores <= bound))


@helper
def _outside(boxes: Array, group: int, axis: int, coordinate: float) -> tuple[Any, Any]:
    """How far `coordinate` is below the low faces, and above the high faces."""
    below = simd.load(boxes, (group, axis, 0)) - coordinate
    return below, simd.splat(coordinate) - simd.load(boxes, (group, 3 + axis, 0))
