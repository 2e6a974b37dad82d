"""The nearest points to one query, by a heap. It serves any k, any density and any ties."""

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.kdtree.tree import (
    LEAF_SIZE,
    Query,
    Tree,
    children_of,
    nearest_scores,
    pairs_at,
    score_at,
)
from raggedpc._backends.numba.index.kdtree.walk import Path, depth_first
from raggedpc._backends.numba.runtime.compiling import helper, subroutine
from raggedpc._backends.numba.simd import LANES
from raggedpc._backends.numba.sorting.by_heap import Heap, precedes, replace_top, sort_heap
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32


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
    have `STORE_ROOM`. If `hinted`, `indices` starts with `size` distinct points.
    """
    bound = _first_bound(tree, query, limit, size, indices) if hinted else (limit, MAX_INT32)
    for slot in range(size):
        scores[slot], indices[slot] = bound
    _fill_heap(tree, query, (scores, indices, size), 1, path)
    sort_heap(scores, indices, size)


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
        if precedes(worst_score, worst_index, score, index):
            worst_score, worst_index = score, index
    if worst_score > limit:
        return limit, MAX_INT32
    return worst_score, worst_index + 1


@helper
def _admit(tree: Tree, query: Query, heap: Heap, path: Path, level: int, parent: int) -> int:
    group = tree.level_starts[level] + parent
    path.pending[level] = simd.bits(children_of(query, level, parent)[1])
    simd.store(path.nearest, (level, 0), nearest_scores(tree.boxes, group, query))
    return 0


@helper
def take_best(tree: Tree, heap: Heap, path: Path, level: int, parent: int) -> int:
    """Take the most promising pending child, or -1 if none may hold a pair before the top one."""
    group, lowest_indices = tree.level_starts[level] + parent, tree.lowest_indices
    score, index = heap[0][0], heap[1][0]
    nearest, lowest = simd.load(path.nearest, (level, 0)), simd.load(lowest_indices, (group, 0))
    rest = pending = path.pending[level] & simd.bits(precedes(nearest, lowest, score, index))
    best = -1
    while rest:
        lane = simd.trailing_zeros(rest)
        if precedes(path.nearest[level, lane], lowest_indices[group, lane], score, index):
            best, score, index = lane, path.nearest[level, lane], lowest_indices[group, lane]
        rest &= rest - 1
    path.pending[level] = pending & ~(1 << max(best, 0))
    return best


@helper
def offer_leaf(tree: Tree, query: Query, heap: Heap, leaf: int) -> int:
    scores, indices, size = heap
    for position in range(leaf * LEAF_SIZE, (leaf + 1) * LEAF_SIZE, LANES):
        lanes, _, rest = pairs_at(tree, position, query, scores[0])
        simd.store(scores, size, lanes)
        while rest:
            lane = simd.trailing_zeros(rest)
            score, index = scores[size + lane], tree.indices[position + lane]
            if precedes(score, index, scores[0], indices[0]):
                replace_top(scores, indices, size, score, index)
            rest &= rest - 1
    return 0


_fill_heap = depth_first(_admit, take_best, offer_leaf)
