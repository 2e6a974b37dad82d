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


@helper
def sort_keys_by_rank(keys: Array, values: Array, spare_keys: Array, spare_values: Array) -> None:
    """A stable sort of integers, in place. `values` may be `keys`. The spares have `STORE_ROOM`."""
    count = len(keys)
    simd.copy_exactly(keys, spare_keys, count)
    simd.copy_exactly(values, spare_values, count)
    for first in range(0, count, LANES):
        own, ranks = simd.load(spare_keys, first), simd.splat(np.int32(0))
        stop, places = min(first + LANES, count), simd.lane_numbers() + first
        for other in range(np.uint64(first)):
            ranks = simd.select(own >= spare_keys[other], ranks + 1, ranks)
        for other in range(np.uint64(first), np.uint64(stop)):
            follows = (own > spare_keys[other]) | ((own == spare_keys[other]) & (places > other))
            ranks = simd.select(follows, ranks + 1, ranks)
        for other in range(np.uint64(stop), np.uint64(count)):
            ranks = simd.select(own > spare_keys[other], ranks + 1, ranks)
        simd.store(spare_values, count, ranks)
        for at in range(np.uint64(first), np.uint64(stop)):
            rank = np.uint64(spare_values[np.uint64(count - first) + at])
            keys[rank], values[rank] = spare_keys[at], spare_values[at]
