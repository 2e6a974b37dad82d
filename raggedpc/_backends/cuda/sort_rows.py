"""Sorting rows in place, with no scratch memory for the pairs: see ``kernels/sort_rows.cu``."""

from typing import Any

import numpy as np

from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.devices import device_of, namespace, on_device
from raggedpc._basics.row_splits import counts_from_splits, splits_from_counts

# As in sort_rows.cuh and sort_rows.cu.
_MAX_WARP_ROW = 256
_TILE_SIZE = 2048

_sort_short_rows = Kernel("sort_rows.cu", "sort_short_rows", REALS, INDICES)
_sort_tiles = Kernel("sort_rows.cu", "sort_tiles", REALS, INDICES)
_compare_tiles = Kernel("sort_rows.cu", "compare_tiles", REALS, INDICES)


def sort_rows(pairs: Pairs, by_score: bool) -> Pairs:
    if len(pairs.indices) == 0:
        return pairs
    with on_device(device_of(pairs.indices)):
        counts = counts_from_splits(pairs.row_splits)
        longest = int(counts.max())
        _sort_short_rows[_types(pairs)](*_arguments(pairs, by_score), warps=len(counts))
        sort_long_rows(pairs, by_score, longest)
    return pairs


def sort_long_rows(pairs: Pairs, by_score: bool, longest: int) -> None:
    """Sort the rows that are too long for one warp. If there are any, this waits once."""
    if longest <= _MAX_WARP_ROW:
        return
    counts = counts_from_splits(pairs.row_splits)
    tiles = namespace(counts).where(counts > _MAX_WARP_ROW, (counts - 1) // _TILE_SIZE + 1, 0)
    tile_splits = splits_from_counts(tiles)
    num_tiles = int(tile_splits[-1])
    types, arguments = _types(pairs), (*_arguments(pairs, by_score), tile_splits)

    span = _TILE_SIZE
    _sort_tiles[types](*arguments, span, blocks=num_tiles)
    while span < longest:
        distance, span = span, 2 * span
        while distance >= _TILE_SIZE:
            _compare_tiles[types](*arguments, span, distance, blocks=num_tiles)
            distance //= 2
        _sort_tiles[types](*arguments, span, blocks=num_tiles)


def _types(pairs: Pairs) -> tuple[Any, Any]:
    return np.float32 if pairs.scores is None else pairs.scores.dtype, pairs.indices.dtype


def _arguments(pairs: Pairs, by_score: bool) -> tuple[Any, ...]:
    return pairs.indices, pairs.scores, pairs.row_splits, len(pairs.row_splits) - 1, by_score
