"""Row reduction in four launches, without a wait for the device."""

from typing import Any

import numpy as np

from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from raggedpc._backends.cuda.partials import fill_partials
from raggedpc._backends.protocol.reduce_rows import CHUNK, REDUCTIONS, accumulator
from raggedpc._basics.devices import Array, namespace

_VALUES = (*REALS, np.int64)
_fold_pieces = Kernel("reduce_rows.cu", "fold_pieces", _VALUES, INDICES)
_finish_rows = Kernel("reduce_rows.cu", "finish_rows", _VALUES, INDICES)
_find_piece_winners = Kernel("reduce_rows.cu", "find_piece_winners", REALS, INDICES)
_find_winners = Kernel("reduce_rows.cu", "find_winners", REALS, INDICES)


def reduce_rows(
    values: Array, row_splits: Array, indices: Array | None, how: str, dtype: np.dtype[Any]
) -> Array:
    xp = namespace(values)
    rows, channels = len(row_splits) - 1, values.shape[1]
    entries = len(values if indices is None else indices)
    if entries == 0:
        return xp.zeros((rows, channels), dtype)
    types = (values.dtype, np.int64 if indices is None else indices.dtype)
    sizes = (len(values), rows, entries, channels)
    source = (values, indices, row_splits, *sizes, REDUCTIONS.index(how))
    total_dtype = accumulator(values.dtype)
    partials = fill_partials(_fold_pieces[types], source, entries, channels, CHUNK, total_dtype)
    out = xp.empty((rows, channels), dtype)
    outputs = (out, None) if dtype == values.dtype else (None, out)
    _finish_rows[types](*source, partials, *outputs, threads=out.size)
    return out


def find_winners(values: Array, row_splits: Array, indices: Array, extremes: Array) -> Array:
    (rows, channels), entries = extremes.shape, len(indices)
    types = (values.dtype, indices.dtype)
    source = (values, indices, row_splits, len(values), rows, entries, channels, extremes)
    partials = fill_partials(_find_piece_winners[types], source, entries, channels, CHUNK, np.int64)
    winners = namespace(values).empty(extremes.shape, np.int64)
    _find_winners[types](*source, partials, winners, threads=winners.size)
    return winners
