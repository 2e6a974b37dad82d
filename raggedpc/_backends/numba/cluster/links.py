"""Linking the close points of two nodes of the k-d tree, by walking down both at once.

A node is *whole* once all its points are known to be core points of one set. Two whole nodes of
one set need no further look, so a crowd costs no more than its points.
"""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.cluster.union_find import find, unite
from raggedpc._backends.numba.index.kdtree.tree import FANOUT_BITS, LEAF_SIZE, Tree, span_bits
from raggedpc._backends.numba.index.scores import L2, score
from raggedpc._backends.numba.runtime.compiling import helper, kernel, subroutine
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.simd import LANES
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import spread

_WHOLE, _CORELESS = 1, 2


class Sets(NamedTuple):
    limit: Any
    cores: Array
    """For each leaf, a bit for each of its core points."""
    cloud_stops: Array
    """For each position, where its cloud ends."""
    parents: Array
    nearest_cores: Array
    """For any other position than a core point's, the nearest of those seen so far, or -1."""
    nearest_scores: Array
    states: Array
    """(groups, LANES), as the boxes: `_WHOLE`, `_CORELESS`, or 0 if neither or not yet done."""


def new_sets(tree: Tree, cores: Array, limit: Any) -> Sets:
    total, splits = len(tree.positions), tree.row_splits
    return Sets(
        limit,
        cores,
        cloud_stops=spread(splits[1:].astype(np.int32), splits, total),
        parents=np.arange(len(tree.indices), dtype=np.uint32).view(np.int32),
        nearest_cores=np.full(total, -1, np.int32),
        nearest_scores=np.empty(total, tree.coordinates.dtype),
        states=np.zeros((len(tree.boxes) + 1, LANES), np.uint8),
    )


def link_nodes(tree: Tree, sets: Sets, level: int, first: int, last: int) -> None:
    """Link all points within each of these nodes, whose children are done."""
    # A step down either node of a pair leaves at most LANES pairs waiting.
    stack = np.empty((2 * LANES * (level + 1), 4), np.int64)
    _link_nodes(tree, sets, level, first, last, stack, np.empty(LEAF_SIZE, tree.boxes.dtype))


@kernel
def _link_nodes(
    tree: Tree, sets: Sets, level: int, first: int, last: int, stack: Array, scores: Array
) -> None:
    total = len(sets.cloud_stops)
    for node in range(first, last):
        start, stop = node << span_bits(level), min((node + 1) << span_bits(level), total)
        allow_interrupt(WALK_STEPS << level)
        if level == 0:
            _link_leaves(tree, sets, node, node, scores)
            step, state = 1, _WHOLE if sets.cores[node] else _CORELESS
        else:
            step, state = 1 << span_bits(level - 1), _WHOLE | _CORELESS
            for child in range(node * LANES, node * LANES + (stop - start + step - 1) // step):
                _link_to_earlier_siblings(tree, sets, level - 1, child, stack, scores)
                state &= _state(tree, sets, level - 1, child)
        # Only core points are ever united, so one root means that all are.
        root = find(sets.parents, start)
        for position in range(start, stop, step):
            if find(sets.parents, position) != root:
                state &= ~_WHOLE
        sets.states[tree.level_starts[level] + (node >> FANOUT_BITS), node % LANES] = state


@helper
def _link_to_earlier_siblings(
    tree: Tree, sets: Sets, level: int, node: int, stack: Array, scores: Array
) -> None:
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
            _link_leaves(tree, sets, min(node, other), max(node, other), scores)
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
    own, lane = tree.boxes[tree.level_starts[level] + (node >> FANOUT_BITS)], node % LANES
    boxes = tree.boxes[tree.level_starts[child_level] + parent]
    dx = _gaps(boxes, 0, own[0, lane], own[3, lane])
    dy = _gaps(boxes, 1, own[1, lane], own[4, lane])
    dz = _gaps(boxes, 2, own[2, lane], own[5, lane])
    present = ((len(sets.cloud_stops) - 1) >> span_bits(child_level)) + 1 - parent * LANES
    lanes &= simd.bits(score(L2, dx, dy, dz) <= sets.limit) & simd.first_lanes(present)
    while lanes:
        stack[height, 0], stack[height, 1], stack[height, 2] = level, node, child_level
        stack[height, 3] = parent * LANES + simd.trailing_zeros(lanes)
        height += 1
        lanes &= lanes - 1
    return height


@helper
def _gaps(boxes: Array, axis: int, low: float, high: float) -> Any:
    above = simd.load(boxes, (axis, 0)) - high
    below = simd.splat(low) - simd.load(boxes, (3 + axis, 0))
    return simd.maximum(simd.maximum(above, below), 0)


@helper
def _state(tree: Tree, sets: Sets, level: int, node: int) -> int:
    return sets.states[tree.level_starts[level] + (node >> FANOUT_BITS), node % LANES]


@helper
def _is_worth_a_look(
    tree: Tree, sets: Sets, level: int, node: int, other_level: int, other: int
) -> bool:
    start, other_start = node << span_bits(level), other << span_bits(other_level)
    earlier_stop = min((node + 1) << span_bits(level), (other + 1) << span_bits(other_level))
    if sets.cloud_stops[earlier_stop - 1] <= max(start, other_start):
        return False
    shared = _state(tree, sets, level, node) & _state(tree, sets, other_level, other)
    if shared == _WHOLE:
        return find(sets.parents, start) != find(sets.parents, other_start)
    return shared != _CORELESS


@subroutine
def _link_leaves(tree: Tree, sets: Sets, leaf: int, later: int, scores: Array) -> None:
    """Deal with every close pair of a point of `leaf` and one after it in the leaf `later`."""
    xs, ys, zs = tree.coordinates
    start, others, their_cores = leaf * LEAF_SIZE, later * LEAF_SIZE, np.int64(sets.cores[later])
    are_whole = _state(tree, sets, 0, leaf) & _state(tree, sets, 0, later) == _WHOLE
    for at in range(start, min(start + LEAF_SIZE, len(sets.cloud_stops))):
        close = 0
        for lane in range(0, LEAF_SIZE, LANES):
            dx, dy = simd.load(xs, others + lane) - xs[at], simd.load(ys, others + lane) - ys[at]
            lanes = score(L2, dx, dy, simd.load(zs, others + lane) - zs[at])
            simd.store(scores, lane, lanes)
            close |= simd.bits(lanes <= sets.limit) << lane
        close &= _below(sets.cloud_stops[at] - others) & ~_below(at + 1 - others)
        if not close:
            continue
        if sets.cores[leaf] >> (at - start) & 1:
            _unite_with_all(sets.parents, at, others, close & their_cores)
            if are_whole:
                return
            mixed, is_core = close & ~their_cores, True
        else:
            mixed, is_core = close & their_cores, False
        while mixed:
            lane = simd.trailing_zeros(mixed)
            core, border = (at, others + lane) if is_core else (others + lane, at)
            _offer(tree, sets, border, core, scores[lane])
            mixed &= mixed - 1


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


@helper
def _offer(tree: Tree, sets: Sets, border: int, core: int, found: float) -> None:
    best, best_score = sets.nearest_cores[border], sets.nearest_scores[border]
    is_tied = found == best_score and tree.indices[core] < tree.indices[best]
    if best < 0 or found < best_score or is_tied:
        sets.nearest_cores[border], sets.nearest_scores[border] = core, found
