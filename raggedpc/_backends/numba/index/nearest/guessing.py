"""The fast way to one query's row: guess its reach, gather every pair within it, and sort those.

With a fixed bound there is no heap and no order of visits, so nearly everything is a vector
operation. If the bound holds at least as many pairs as the row, it holds the row. A guess that
turns out too far off costs bounded work, and leaves the query to `walk_nearest`.
"""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.kdtree.tree import (
    LEAF_SIZE,
    Query,
    Tree,
    nearest_scores,
    pairs_at,
)
from raggedpc._backends.numba.index.kdtree.walk import breadth_first, new_queue
from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd import LANES, append_to_row
from raggedpc._backends.numba.sorting.by_rank import PairList, new_pair_list, sort_by_rank
from raggedpc._basics.devices import Array

# Sorting by counting is quadratic, and beyond this length a heap wins.
MAX_ROW = 512
_GUESSES = 3
_TRIMS = 6
_TOO_MANY = -1


class Candidates(NamedTuple):
    nodes: Array
    level_ends: Array
    pairs: PairList


def new_candidates(longest_row: int, dtype: np.dtype[Any]) -> Candidates:
    nodes = 64 + min(longest_row, MAX_ROW)  # several times what a fair guess touches
    return Candidates(*new_queue(nodes), new_pair_list(nodes * LEAF_SIZE, dtype))


@helper
def guess_nearest(
    tree: Tree,
    query: Query,
    guess: float,
    limit: float,
    size: int,
    found: Candidates,
    scores: Array,
    indices: Array,
) -> bool:
    """As `walk_nearest`, or False if it gives up. The arrays have `most_sorted(size)` entries."""
    for _ in range(_GUESSES):
        bound = simd.minimum(limit, guess)
        count = _gather(tree, query, bound, found)
        if count >= size:
            count = _trim(found.pairs, count, bound, size)
            if count > most_sorted(size):
                return False
            sort_by_rank(found.pairs, count, scores, indices)
            return True
        if not 0 < bound < np.inf:
            break
        # On a surface, the count grows as the score does.
        guess = bound * (0.125 if count == _TOO_MANY else 1.75 * (size + 1) / (count + 1))
    return False


@helper
def most_sorted(size: int) -> int:
    return 2 * size + 4 * LANES


@helper
def _is_within(tree: Tree, query: Query, bound: float, group: int) -> Any:
    return nearest_scores(tree.boxes, group, query) <= bound


_list_nodes_within = breadth_first(_is_within)


@helper
def _gather(tree: Tree, query: Query, bound: float, found: Candidates) -> int:
    """Collect all pairs within `bound`, and return their number."""
    nodes, ends, pairs = found
    if not _list_nodes_within(tree, query, bound, nodes, ends):
        return _TOO_MANY
    count = 0
    for at in range(np.uint64(ends[1]), np.uint64(ends[0])):
        start = nodes[0, at] * LEAF_SIZE
        for offset in range(0, LEAF_SIZE, LANES):
            scores, indices, keep = pairs_at(tree, start + offset, query, bound)
            append_to_row(pairs.scores, (0, count), scores, keep)
            count = append_to_row(pairs.indices, (0, count), indices, keep)
    return count


@helper
def _trim(found: PairList, count: int, bound: float, size: int) -> int:
    """Lower the bound until few more than `size` pairs are left, and drop the others."""
    plenty = (size + (size >> 3) + 2 * LANES - 3) & -LANES
    if count <= plenty:
        return count
    simd.store(found.scores, (0, count), simd.splat(found.scores.dtype.type(np.nan)))
    low, high = np.float64(0), np.float64(bound)
    too_few, enough = 0, count
    for _ in range(_TRIMS):
        trial = low + (high - low) * (0.5 * (size + plenty) - too_few) / (enough - too_few)
        within = 0
        for at in range(0, count, LANES):
            within += simd.popcount(simd.bits(simd.load(found.scores, (0, at)) <= trial))
        if within < size:
            low, too_few = trial, within
        else:
            high, enough = trial, within
            if within <= plenty:
                break
    kept = 0
    for at in range(0, count, LANES):
        scores = simd.load(found.scores, (0, at))
        keep = simd.bits(scores <= high)
        append_to_row(found.scores, (0, kept), scores, keep)
        kept = append_to_row(found.indices, (0, kept), simd.load(found.indices, (0, at)), keep)
    return kept
