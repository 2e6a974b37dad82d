"""Allocating the rows of a search, between its two passes."""

from typing import Any

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import splits_from_counts
from raggedpc._basics.waits import read_sizes


def allocate_pairs(
    counts: Array, index_dtype: np.dtype[Any], score_dtype: np.dtype[Any] | None
) -> Pairs:
    """Unfilled rows of these lengths, or `MemoryError`. On a GPU this waits once, for the total."""
    row_splits = splits_from_counts(counts)
    (total,) = read_sizes(row_splits[-1])
    return allocate_rows(row_splits, total, index_dtype, score_dtype)


def allocate_rows(
    row_splits: Array, total: int, index_dtype: np.dtype[Any], score_dtype: np.dtype[Any] | None
) -> Pairs:
    """`allocate_pairs` for splits whose last entry the host knows."""
    xp = namespace(row_splits)
    pair_size = index_dtype.itemsize + (0 if score_dtype is None else score_dtype.itemsize)
    require_room_for_pairs(row_splits, total, pair_size)
    scores = None if score_dtype is None else xp.empty(total, score_dtype)
    return Pairs(xp.empty(total, index_dtype), row_splits, scores)


def require_room_for_pairs(like: Array, total: int, pair_size: int) -> None:
    require_memory(
        like,
        total * pair_size,
        f"{total:,} pairs",
        'Ask for fewer (a smaller radius, max_neighbors or k), use index_dtype="int32", take them '
        "in chunks with iter_radius_search, or only count them with count_neighbors.",
    )
