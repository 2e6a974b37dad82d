"""One query's depth-first walks of the tree. They serve any k, any density and any ties."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.kdtree.tree import (
    LEAF_SIZE,
    Query,
    Tree,
    children_of,
    farthest_scores,
    nearest_scores,
    pairs_at,
    root,
    score_at,
    span_bits,
)
from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.simd import LANES
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

_MAX_LEVELS = 10  # enough for 2**31 positions


class Path(NamedTuple):
    """For each level of a walk, the children that it has yet to visit."""

    pending: Array
    """Their `bits`."""
    nearest: Array
    """(levels, LANES): their `nearest_scores`."""


def new_path(dtype: np.dtype[Any]) -> Path:
    return Path(np.empty(_MAX_LEVELS, np.int64), np.empty((_MAX_LEVELS, LANES), dtype))


@helper
def home_position(tree: Tree, query: Query) -> int:
    """A position near the query, from one descent."""
    top, node = root(query)
    for level in range(top, -1, -1):
        _, is_own = children_of(query, level, node)
        nearest = nearest_scores(tree.boxes, tree.level_starts[level] + node, query)
        nearest = simd.select(is_own, nearest, np.inf)
        is_best = is_own & (nearest == simd.lowest_lane(nearest))
        node = node * LANES + simd.trailing_zeros(simd.bits(is_best))
    return max(node * LEAF_SIZE, query.start)


@helper
def count_within(tree: Tree, query: Query, limit: float, enough: int, path: Path) -> int:
    """How many points score at most `limit`, up to `enough`. Boxes inside count whole."""
    top, parent = root(query)
    level, count, descended = top, 0, True
    while level <= top and count < enough:
        if descended:
            group = tree.level_starts[level] + parent
            _, is_own = children_of(query, level, parent)
            touching = simd.bits(is_own & (nearest_scores(tree.boxes, group, query) <= limit))
            inside = touching & simd.bits(farthest_scores(tree.boxes, group, query) <= limit)
            path.pending[level] = touching ^ inside
            while inside:
                count += _share(query, level, parent * LANES + simd.trailing_zeros(inside))
                inside &= inside - 1
        pending = path.pending[level]
        descended = pending != 0 and level > 0
        if not pending:
            level, parent = level + 1, parent // LANES
            continue
        path.pending[level] = pending & (pending - 1)
        node = parent * LANES + simd.trailing_zeros(pending)
        if descended:
            level, parent = level - 1, node
            continue
        for position in range(node * LEAF_SIZE, (node + 1) * LEAF_SIZE, LANES):
            count += simd.popcount(pairs_at(tree, position, query, limit)[2])
    return min(count, enough)


@subroutine
def walk_nearest(
    tree: Tree,
    query: Query,
    limit: float,
    size: int,
    hinted: bool,
    path: Path,
    scores: Array,
    indices: Array,
) -> None:
    """Write the `size` lowest pairs, in order, to the start of `scores` and `indices`.

    They are a heap until the end, with the worst pair, which bounds the walk, on top. The arrays
    have `LANES` spare entries. If `hinted`, `indices` starts with `size` distinct points.
    """
    bound = _first_bound(tree, query, limit, size, indices) if hinted else (limit, MAX_INT32)
    for slot in range(size):
        scores[slot], indices[slot] = bound
    top, parent = root(query)
    level, descended = top, True
    while level <= top:
        group = tree.level_starts[level] + parent
        if descended:
            path.pending[level] = simd.bits(children_of(query, level, parent)[1])
            simd.store(path.nearest, (level, 0), nearest_scores(tree.boxes, group, query))
        lane = _take_best(path, level, tree.lowest_indices, group, scores[0], indices[0])
        descended = lane >= 0 and level > 0
        node = parent * LANES + lane
        if lane < 0:
            level, parent = level + 1, parent // LANES
        elif descended:
            level, parent = level - 1, node
        else:
            _offer_leaf(tree, query, node, scores, indices, size)
            allow_interrupt(LEAF_SIZE)
    for last in range(size - 1, 0, -1):
        allow_interrupt(1)
        score, index = scores[last], indices[last]
        scores[last], indices[last] = scores[0], indices[0]
        _replace_top(scores, indices, last, score, index)


@helper
def _first_bound(
    tree: Tree, query: Query, limit: float, size: int, indices: Array
) -> tuple[float, int]:
    """A pair that the whole row precedes. Far queries have nearly the same rows as each other."""
    worst_score, worst_index = tree.coordinates.dtype.type(-1), 0
    for slot in range(size):
        index = indices[slot]
        if not query.start <= index < query.stop or index == query.excluded:
            return limit, MAX_INT32
        score = score_at(tree, tree.positions[index], query)
        if _precedes(worst_score, worst_index, score, index):
            worst_score, worst_index = score, index
    if worst_score > limit:
        return limit, MAX_INT32
    return worst_score, worst_index + 1


@helper
def _share(query: Query, level: int, node: int) -> int:
    """How many of a node's points are in the query's cloud."""
    stop = min((node + 1) << span_bits(level), query.stop)
    return stop - max(node << span_bits(level), query.start)


@helper
def _precedes(score: Any, index: Any, other_score: Any, other_index: Any) -> Any:
    return (score < other_score) | ((score == other_score) & (index < other_index))


@helper
def _take_best(
    path: Path, level: int, lowest_indices: Array, group: int, score: float, index: int
) -> int:
    """Take the most promising pending child, or -1 if none may hold a pair before this one."""
    nearest, lowest = simd.load(path.nearest, (level, 0)), simd.load(lowest_indices, (group, 0))
    rest = pending = path.pending[level] & simd.bits(_precedes(nearest, lowest, score, index))
    best = -1
    while rest:
        lane = simd.trailing_zeros(rest)
        if _precedes(path.nearest[level, lane], lowest_indices[group, lane], score, index):
            best, score, index = lane, path.nearest[level, lane], lowest_indices[group, lane]
        rest &= rest - 1
    path.pending[level] = pending & ~(1 << max(best, 0))
    return best


@helper
def _offer_leaf(
    tree: Tree, query: Query, leaf: int, scores: Array, indices: Array, size: int
) -> None:
    for position in range(leaf * LEAF_SIZE, (leaf + 1) * LEAF_SIZE, LANES):
        lanes, _, rest = pairs_at(tree, position, query, scores[0])
        simd.store(scores, size, lanes)
        while rest:
            lane = simd.trailing_zeros(rest)
            score, index = scores[size + lane], tree.indices[position + lane]
            if _precedes(score, index, scores[0], indices[0]):
                _replace_top(scores, indices, size, score, index)
            rest &= rest - 1


@helper
def _replace_top(scores: Array, indices: Array, size: int, score: float, index: int) -> None:
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        is_lesser = _precedes(scores[child], indices[child], scores[child + 1], indices[child + 1])
        child += is_lesser & (child + 1 < size)
        if not _precedes(score, index, scores[child], indices[child]):
            break
        scores[slot], indices[slot] = scores[child], indices[child]
        slot = child
    scores[slot], indices[slot] = score, index
