"""Counting the points within a limit of one query. Boxes that lie inside count whole."""

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.kdtree.tree import (
    LEAF_SIZE,
    Query,
    Tree,
    children_of,
    farthest_scores,
    nearest_scores,
    pairs_at,
    span_bits,
)
from raggedpc._backends.numba.index.kdtree.walk import Path, depth_first
from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd import LANES


@helper
def _admit(tree: Tree, query: Query, limit: float, path: Path, level: int, parent: int) -> int:
    group = tree.level_starts[level] + parent
    _, is_own = children_of(query, level, parent)
    touching = simd.bits(is_own & (nearest_scores(tree.boxes, group, query) <= limit))
    inside = touching & simd.bits(farthest_scores(tree.boxes, group, query) <= limit)
    path.pending[level], count = touching ^ inside, 0
    while inside:
        count += _share(query, level, parent * LANES + simd.trailing_zeros(inside))
        inside &= inside - 1
    return count


@helper
def _share(query: Query, level: int, node: int) -> int:
    """How many of a node's points are in the query's cloud."""
    stop = min((node + 1) << span_bits(level), query.stop)
    return stop - max(node << span_bits(level), query.start)


@helper
def _take_first(tree: Tree, limit: float, path: Path, level: int, parent: int) -> int:
    pending = path.pending[level]
    path.pending[level] = pending & (pending - 1)
    return simd.trailing_zeros(pending) if pending else -1


@helper
def count_in_leaf(tree: Tree, query: Query, limit: float, leaf: int) -> int:
    count = 0
    for position in range(leaf * LEAF_SIZE, (leaf + 1) * LEAF_SIZE, LANES):
        count += simd.popcount(pairs_at(tree, position, query, limit)[2])
    return count


count_within = depth_first(_admit, _take_first, count_in_leaf)
"""`count_within(tree, query, limit, enough, path)`: how many score at most `limit`, to `enough`."""
