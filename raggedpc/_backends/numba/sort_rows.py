"""Ordering the neighbours within each row."""

import numpy as np

from raggedpc._backends.numba.runtime.compiling import kernel, readonly
from raggedpc._backends.numba.runtime.threads import for_row_spans
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._backends.numba.sorting.by_key import SortRoom, sort_by_key, sort_room
from raggedpc._backends.numba.sorting.by_rank import sort_keys_by_rank
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits

# Sorting by rank is quadratic, but never waits for a branch.
_MAX_RANKED = 64


def sort_rows(pairs: Pairs, by_score: bool) -> Pairs:
    # Scores are never negative, so their bits order as they do.
    carried = (
        pairs.indices if pairs.scores is None else pairs.scores.view(f"i{pairs.scores.itemsize}")
    )
    _sort(pairs.indices, carried, pairs.row_splits)
    if by_score:
        _sort(carried, pairs.indices, pairs.row_splits)
    return pairs


def _sort(keys: Array, values: Array, row_splits: Array) -> None:
    def sort_span(first: int, stop: int) -> None:
        splits = readonly(row_splits[first : stop + 1])
        longest = int(counts_from_splits(splits).max(initial=0)) + STORE_ROOM
        room = sort_room(np.empty(longest, keys.dtype), np.empty(longest, values.dtype))
        _sort_each(keys, values, splits, room)

    for_row_spans(sort_span, row_splits, len(keys))


@kernel
def _sort_each(keys: Array, values: Array, row_splits: Array, room: SortRoom) -> None:
    """Owns these rows."""
    for row in range(len(row_splits) - 1):
        start, stop = row_splits[row], row_splits[row + 1]
        if LANES <= stop - start <= _MAX_RANKED:
            sort_keys_by_rank(keys[start:stop], values[start:stop], room.keys, room.values)
        else:
            sort_by_key(keys[start:stop], values[start:stop], room)
