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
    children_of,
    nearest_scores,
    pairs_at,
    root,
)
from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd import LANES, append_to_row
from raggedpc._basics.devices import Array

# Sorting by counting is quadratic, and beyond this length a heap wins.
MAX_ROW = 512
_GUESSES = 3
_TRIMS = 6
_TOO_MANY = -1


class Candidates(NamedTuple):
    nodes: Array
    scores: Array
    indices: Array
    keys: Array
    ranks: Array


def new_candidates(longest_row: int, dtype: np.dtype[Any]) -> Candidates:
    nodes = 64 + min(longest_row, MAX_ROW)  # several times what a fair guess touches
    pairs = (1, (nodes + 1) * LEAF_SIZE)
    return Candidates(
        nodes=np.empty((1, nodes), np.int32),
        scores=np.empty(pairs, dtype),
        indices=np.empty(pairs, np.int32),
        keys=np.empty(pairs[1], np.float32),
        ranks=np.empty(pairs[1], np.int32),
    )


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
            count = _trim(found, count, bound, size)
            if count > most_sorted(size):
                return False
            _sort(found, count, scores, indices)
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
def _gather(tree: Tree, query: Query, bound: float, found: Candidates) -> int:
    """Collect all pairs within `bound`, level by level, and return their number."""
    nodes = found.nodes
    top, nodes[0, 0] = root(query)
    first, end = 0, 1
    for level in range(top, -1, -1):
        last, groups = end, tree.level_starts[level]
        for at in range(np.uint64(first), np.uint64(last)):
            if end + LANES > nodes.shape[1]:
                return _TOO_MANY
            parent = nodes[0, at]
            children, is_own = children_of(query, level, parent)
            is_near = nearest_scores(tree.boxes, groups + parent, query) <= bound
            end = append_to_row(nodes, (0, end), children, simd.bits(is_own & is_near))
        first = last
    count = 0
    for at in range(np.uint64(first), np.uint64(end)):
        start = nodes[0, at] * LEAF_SIZE
        for offset in range(0, LEAF_SIZE, LANES):
            scores, indices, keep = pairs_at(tree, start + offset, query, bound)
            append_to_row(found.scores, (0, count), scores, keep)
            count = append_to_row(found.indices, (0, count), indices, keep)
    return count


@helper
def _trim(found: Candidates, count: int, bound: float, size: int) -> int:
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


@helper
def _sort(found: Candidates, count: int, scores: Array, indices: Array) -> None:
    """Each pair goes to the slot that counts the pairs before it."""
    if not _rank_by_keys(found, count):
        _rank_exactly(found, count)
    for at in range(np.uint64(count)):
        slot = np.uint32(found.ranks[at])
        scores[slot], indices[slot] = found.scores[0, at], found.indices[0, at]


@helper
def _rank_by_keys(found: Candidates, count: int) -> bool:
    """Rank by the scores alone, in float32. That is exact, or else two tie: returns False."""
    for first in range(0, count, LANES):
        simd.store(found.keys, first, simd.load(found.scores, (0, first)))
    for first in range(0, count, LANES):
        own_keys, ranks = simd.load(found.keys, first), simd.splat(np.int32(0))
        for other in range(np.uint64(count)):
            ranks = simd.select(own_keys > found.keys[other], ranks + 1, ranks)
        simd.store(found.ranks, first, ranks)
    total = 0
    for at in range(np.uint64(count)):
        total += found.ranks[at]
    return 2 * total == count * (count - 1)


@helper
def _rank_exactly(found: Candidates, count: int) -> None:
    for first in range(0, count, LANES):
        own_scores = simd.load(found.scores, (0, first))
        own_indices = simd.load(found.indices, (0, first))
        ranks = simd.splat(np.int32(0))
        for other in range(np.uint64(count)):
            score, index = found.scores[0, other], found.indices[0, other]
            follows = (own_scores > score) | ((own_scores == score) & (own_indices > index))
            ranks = simd.select(follows, ranks + 1, ranks)
        simd.store(found.ranks, first, ranks)
