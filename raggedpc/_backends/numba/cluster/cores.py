"""Which points are core points, and which of those is nearest to each other point.

The points of a leaf share one list of the leaves in their reach. Only where that would be long
does each walk the tree, which takes a crowd as a whole.
"""

from typing import Any

import numpy as np

from raggedpc._backends.numba.index.kdtree.counting import count_in_leaf, count_within
from raggedpc._backends.numba.index.kdtree.nearest import offer_leaf, walk_nearest
from raggedpc._backends.numba.index.kdtree.tree import (
    LEAF_SIZE,
    Query,
    Tree,
    box_of,
    scores_between,
)
from raggedpc._backends.numba.index.kdtree.walk import Path, breadth_first, new_path, new_queue
from raggedpc._backends.numba.index.scores import L2
from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import STORE_ROOM
from raggedpc._backends.protocol.ball import Ball
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

WORK_PER_POINT = 16
# Testing the leaves among this many nodes costs about as much as a walk.
_MOST_LISTED = 32


def core_indices(tree: Tree, ball: Ball, min_points: int) -> Array:
    """The tree's indices, with padding for all but the core points."""
    total, indices = len(tree.positions), np.empty_like(tree.indices)
    indices[total:] = MAX_INT32

    def mark(first: int, last: int) -> None:
        scratch = new_path(tree.boxes.dtype), *new_queue(_MOST_LISTED)
        _drop_others(tree, ball.limit, min_points, first, last, *scratch, indices)

    for_spans(mark, total, total * WORK_PER_POINT)
    return indices


def attach_others(tree: Tree, cores: Tree, ball: Ball, parents: Array) -> None:
    """Make the parent of each point that `cores` lacks its nearest one in the ball, or -1."""
    total, dtype = len(tree.positions), tree.boxes.dtype

    def attach(first: int, last: int) -> None:
        heap = np.empty(1 + STORE_ROOM, dtype), np.empty(1 + STORE_ROOM, np.int32)
        scratch = new_path(dtype), *new_queue(_MOST_LISTED), *heap
        _attach_others(tree, cores, ball.limit, first, last, *scratch, parents)

    for_spans(attach, total, total * WORK_PER_POINT)


@helper
def _query_at(tree: Tree, position: int, cloud: int) -> tuple[Query, int]:
    """A position as a query, and its cloud, which is `cloud` or a later one."""
    splits, (xs, ys, zs) = tree.row_splits, tree.coordinates
    while splits[cloud + 1] <= position:
        cloud += 1
    x, y, z = xs[position], ys[position], zs[position]
    return Query(x, y, z, splits[cloud], splits[cloud + 1], -1, L2), cloud


@helper
def _is_in_reach(tree: Tree, query: Query, reach: tuple[Any, Any], group: int) -> Any:
    box, limit = reach
    return scores_between(tree.boxes, group, box) <= limit


_list_nodes_in_reach = breadth_first(_is_in_reach)


@kernel
def _drop_others(
    tree: Tree,
    limit: Any,
    min_points: int,
    first: int,
    last: int,
    path: Path,
    nodes: Array,
    ends: Array,
    indices: Array,
) -> None:
    """A call owns `indices` from `first` to `last`. A point's own leaf often has enough."""
    cloud, listed_until, is_listed = row_of(tree.row_splits, first), first, False
    for at in range(first, last):
        (query, cloud), leaf = _query_at(tree, at, cloud), at // LEAF_SIZE
        count = count_in_leaf(tree, query, limit, leaf)
        if count < min_points <= query.stop - query.start:
            allow_interrupt(WALK_STEPS)
            if at >= listed_until:
                listed_until = min((leaf + 1) * LEAF_SIZE, query.stop)
                reach = box_of(tree, np.int64(0), leaf), limit
                is_listed = _list_nodes_in_reach(tree, query, reach, nodes, ends)
            if is_listed:
                count = 0
                for slot in range(ends[1], ends[0]):
                    count += count_in_leaf(tree, query, limit, np.int64(nodes[0, slot]))
            else:
                count = count_within(tree, query, limit, min_points, path)
        indices[at] = tree.indices[at] if count >= min_points else MAX_INT32


@kernel
def _attach_others(
    tree: Tree,
    cores: Tree,
    limit: Any,
    first: int,
    last: int,
    path: Path,
    nodes: Array,
    ends: Array,
    scores: Array,
    nearest: Array,
    parents: Array,
) -> None:
    """A call owns `parents` from `first` to `last`."""
    cloud, listed_until, is_listed = row_of(tree.row_splits, first), first, False
    one = np.int64(1)
    for at in range(first, last):
        if cores.indices[at] < MAX_INT32:
            continue
        allow_interrupt(WALK_STEPS)
        (query, cloud), leaf = _query_at(tree, at, cloud), at // LEAF_SIZE
        if at >= listed_until:
            listed_until = min((leaf + 1) * LEAF_SIZE, query.stop)
            reach = box_of(tree, np.int64(0), leaf), limit
            is_listed = _list_nodes_in_reach(cores, query, reach, nodes, ends)
        if is_listed:
            scores[0], nearest[0] = limit, MAX_INT32
            for slot in range(ends[1], ends[0]):
                offer_leaf(cores, query, (scores, nearest, one), np.int64(nodes[0, slot]))
        else:
            walk_nearest(cores, query, limit, one, np.bool_(False), path, scores, nearest)
        parents[at] = cores.positions[nearest[0]] if nearest[0] < MAX_INT32 else -1
