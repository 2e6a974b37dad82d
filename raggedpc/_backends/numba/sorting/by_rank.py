"""Sorting a few hundred pairs by (score, index): quadratic, but all in vectors."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.compiling import helper
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._basics.devices import Array


class PairList(NamedTuple):
    scores: Array
    """(1, room), as is `indices`."""
    indices: Array
    keys: Array
    """Scratch, as is `ranks`."""
    ranks: Array


def new_pair_list(size: int, dtype: np.dtype[Any]) -> PairList:
    room = size + STORE_ROOM
    pairs = np.empty((1, room), dtype), np.empty((1, room), np.int32)
    return PairList(*pairs, np.empty(room, np.float32), np.empty(room, np.int32))


@helper
def sort_by_rank(found: PairList, count: int, scores: Array, indices: Array) -> None:
    """Each pair goes to the slot that counts the pairs before it."""
    if not _rank_by_keys(found, count):
        _rank_exactly(found, count)
    for at in range(np.uint64(count)):
        slot = np.uint32(found.ranks[at])
        scores[slot], indices[slot] = found.scores[0, at], found.indices[0, at]


@helper
def _rank_by_keys(found: PairList, count: int) -> bool:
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
def _rank_exactly(found: PairList, count: int) -> None:
    for first in range(0, count, LANES):
        own_scores = simd.load(found.scores, (0, first))
        own_indices = simd.load(found.indices, (0, first))
        ranks = simd.splat(np.int32(0))
        for other in range(np.uint64(count)):
            score, index = found.scores[0, other], found.indices[0, other]
            follows = (own_scores > score) | ((own_scores == score) & (own_indices > index))
            ranks = simd.select(follows, ranks + 1, ranks)
        simd.store(found.ranks, first, ranks)
