"""Linking the close points of two nodes of a tree of core points, by walking down both at once.

A node is *whole* once all its points are known to be in one set. Two whole nodes of
one set need no further look, so a crowd costs no more than its points.
"""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.cluster.union_find import find, unite
from raggedpc._backends.numba.index.kdtree.tree import (
    FANOUT_BITS,
    LEAF_SIZE,
    Tree,
    box_of,
    scores_between,
    span_bits,
)
from raggedpc._backends.numba.index.scores import L2, score
from raggedpc._backends.numba.runtime.compiling import helper, kernel, subroutine
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits
from raggedpc._basics.validation import MAX_INT32

_NOT_WHOLE, _EMPTY = -1, -2


class Sets(NamedTuple):
    limit: Any
    cloud_stops: Array
    """For each position, where its cloud ends."""
    parents: Array
    members: Array
    """(groups, LANES), as the boxes: a position in a whole node, `_NOT_WHOLE` or `_EMPTY`."""


def new_sets(tree: Tree, limit: Any) -> Sets:
    total, splits = len(tree.positions), tree.row_splits
    cloud_stops, parents = np.empty(total, np.int32), np.empty_like(tree.indices)

    def fill(start: int, stop: int) -> None:
        first, last = splits.searchsorted([start, stop - 1], side="right")
        own = splits[first - 1 : last + 1]
        cloud_stops[start:stop] = own[1:].repeat(counts_from_splits(own.clip(start, stop)))
        parents[start:stop] = np.arange(start, stop, dtype=np.int32)

    parents[total:] = -1
    for_spans(fill, total, total // 4)
    members = np.full((len(tree.boxes) + 1, LANES), _NOT_WHOLE, np.int32)
    return Sets(limit, cloud_stops, parents, members)


def link_nodes(tree: Tree, sets: Sets, level: int, first: int, last: int) -> None:
    """Link all points within each of these nodes, whose children are done."""
    # A step down either node of a pair leaves at most LANES pairs waiting.
    stack = np.empty((2 * LANES * (level + 1), 4), np.int64)
    _link_nodes(tree, sets, level, first, last, stack)


@kernel
def _link_nodes(tree: Tree, sets: Sets, level: int, first: int, last: int, stack: Array) -> None:
    for node in range(first, last):
        allow_interrupt(WALK_STEPS << level)
        member = np.int64(_EMPTY)
        if level == 0:
            _link_leaves(tree, sets, node, node)
            rest = _points_of(tree, node)
            while rest:
                member = _common(sets, member, node * LEAF_SIZE + simd.trailing_zeros(rest))
                rest &= rest - 1
        else:
            stop = min((node + 1) * LANES, _num_nodes(sets, level - 1))
            for child in range(node * LANES, stop):
                _link_to_earlier_siblings(tree, sets, level - 1, child, stack)
            for child in range(node * LANES, stop):
                member = _common(sets, member, _member(tree, sets, level - 1, child))
        sets.members[tree.level_starts[level] + (node >> FANOUT_BITS), node % LANES] = member


@helper
def _common(sets: Sets, member: int, other: int) -> int:
    """The entry in `members` of two nodes together."""
    if min(member, other) == _EMPTY:
        return max(member, other)
    is_whole = min(member, other) >= 0 and find(sets.parents, member) == find(sets.parents, other)
    return member if is_whole else _NOT_WHOLE


@helper
def _num_nodes(sets: Sets, level: int) -> int:
    return ((len(sets.cloud_stops) - 1) >> span_bits(level)) + 1


@helper
def _points_of(tree: Tree, leaf: int) -> int:
    """A bit for each position of the leaf that is no padding."""
    found = 0
    for lane in range(0, LEAF_SIZE, LANES):
        found |= simd.bits(simd.load(tree.indices, leaf * LEAF_SIZE + lane) < MAX_INT32) << lane
    return found


@helper
def _link_to_earlier_siblings(tree: Tree, sets: Sets, level: int, node: int, stack: Array) -> None:
    earlier = simd.first_lanes(node % LANES)
    height = _push_close(tree, sets, level, node, level, node >> FANOUT_BITS, earlier, stack, 0)
    while height:
        allow_interrupt(LEAF_SIZE)
        height -= 1
        level, node, other_level, other = stack[height]
        if not _is_worth_a_look(tree, sets, level, node, other_level, other):
            continue
        if level > other_level:
            level, node, other_level, other = other_level, other, level, node
        if other_level == 0:
            _link_leaves(tree, sets, min(node, other), max(node, other))
        else:
            height = _push_close(tree, sets, level, node, other_level - 1, other, -1, stack, height)


@subroutine
def _push_close(
    tree: Tree,
    sets: Sets,
    level: int,
    node: int,
    child_level: int,
    parent: int,
    lanes: int,
    stack: Array,
    height: int,
) -> int:
    """Pair `node` with each of these children of `parent` whose box is in reach of its own."""
    scores = scores_between(
        tree.boxes, tree.level_starts[child_level] + parent, box_of(tree, level, node)
    )
    present = _num_nodes(sets, child_level) - parent * LANES
    lanes &= simd.bits(scores <= sets.limit) & simd.first_lanes(present)
    while lanes:
        stack[height, 0], stack[height, 1], stack[height, 2] = level, node, child_level
        stack[height, 3] = parent * LANES + simd.trailing_zeros(lanes)
        height += 1
        lanes &= lanes - 1
    return height


@helper
def _member(tree: Tree, sets: Sets, level: int, node: int) -> int:
    group = tree.level_starts[level] + (node >> FANOUT_BITS)
    return int(np.int64(sets.members[group, node % LANES]))


@helper
def _is_worth_a_look(
    tree: Tree, sets: Sets, level: int, node: int, other_level: int, other: int
) -> bool:
    start, other_start = node << span_bits(level), other << span_bits(other_level)
    earlier_stop = min((node + 1) << span_bits(level), (other + 1) << span_bits(other_level))
    if sets.cloud_stops[earlier_stop - 1] <= max(start, other_start):
        return False
    members = _member(tree, sets, level, node), _member(tree, sets, other_level, other)
    return min(members) != _EMPTY and _common(sets, members[0], members[1]) == _NOT_WHOLE


@subroutine
def _link_leaves(tree: Tree, sets: Sets, leaf: int, later: int) -> None:
    """Unite every close pair of a point of `leaf` and one after it in the leaf `later`."""
    xs, ys, zs = tree.coordinates
    rest, theirs, others = _points_of(tree, leaf), _points_of(tree, later), later * LEAF_SIZE
    leaves = np.int64(0)
    are_whole = min(_member(tree, sets, leaves, leaf), _member(tree, sets, leaves, later)) >= 0
    while rest:
        at, close = leaf * LEAF_SIZE + simd.trailing_zeros(rest), 0
        rest &= rest - 1
        for lane in range(0, LEAF_SIZE, LANES):
            dx, dy = simd.load(xs, others + lane) - xs[at], simd.load(ys, others + lane) - ys[at]
            lanes = score(L2, dx, dy, simd.load(zs, others + lane) - zs[at])
            close |= simd.bits(lanes <= sets.limit) << lane
        close &= theirs & _below(sets.cloud_stops[at] - others) & ~_below(at + 1 - others)
        if close:
            _unite_with_all(sets.parents, at, others, close)
            if are_whole:
                return


@helper
def _below(count: int) -> int:
    """The bits of a leaf's first `count` points, of which there may be fewer, or none."""
    return (1 << min(max(count, 0), LEAF_SIZE)) - 1


@helper
def _unite_with_all(parents: Array, position: int, others: int, chosen: int) -> None:
    root = find(parents, position)
    for lane in range(0, LEAF_SIZE, LANES):
        chosen &= ~(simd.bits(simd.load(parents, others + lane) == root) << lane)
    while chosen:
        root = unite(parents, root, others + simd.trailing_zeros(chosen))
        chosen &= chosen - 1
