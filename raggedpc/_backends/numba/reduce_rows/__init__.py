"""Row reduction: one pass over the short rows, then the long ones chunk by chunk."""

import functools
from typing import Any

import numpy as np

from raggedpc._backends.chunks import cut_into_chunks
from raggedpc._backends.numba.reduce_rows.folds import FoldScratch, Ranges, kernel_for
from raggedpc._backends.numba.runtime.compiling import kernel, readonly
from raggedpc._backends.numba.runtime.index_slots import IndexSlots, index_at, index_slots
from raggedpc._backends.numba.runtime.threads import for_row_spans, for_spans, threads_for
from raggedpc._backends.numba.simd import LANES
from raggedpc._backends.protocol.reduce_rows import CHUNK, REDUCTIONS, accumulator
from raggedpc._basics.devices import Array

# A step is one channel's addition, on data that this thread has just had in its cache. So a second
# thread pays only at this many times the work that usually earns one.
_SHARING_COST = 16


def reduce_rows(
    values: Array, row_splits: Array, indices: Array | None, how: str, dtype: np.dtype[Any]
) -> Array:
    starts, stops = row_splits[:-1], row_splits[1:]
    out = np.empty((len(starts), values.shape[1]), dtype)
    long_rows: list[Array] = []

    def fold(first: int, last: int) -> None:
        span = slice(first, last)
        skipped = _fold_short(values, indices, starts[span], stops[span], how, out[span])
        if len(skipped):
            long_rows.append(first + skipped)

    work = (int(row_splits[-1]) + len(out)) * out.shape[1]
    if threads_for(work // _SHARING_COST) > 1:
        for_row_spans(fold, row_splits, work, is_even=True)
    else:
        fold(0, len(out))
    if long_rows:
        long = np.concatenate(long_rows)
        totals = _reduce_long(values, indices, starts[long], stops[long], how)
        with np.errstate(all="ignore"):
            out[long] = totals / (stops[long] - starts[long])[:, None] if how == "mean" else totals
    return out


def find_winners(values: Array, row_splits: Array, indices: Array, extremes: Array) -> Array:
    winners = np.empty(extremes.shape, np.int64)
    source = (readonly(values), index_slots(indices), readonly(row_splits), readonly(extremes))
    task = functools.partial(_find_winners, *source, winners)
    for_row_spans(task, row_splits, len(indices) * values.shape[1])
    return winners


def _reduce_long(
    values: Array, indices: Array | None, starts: Array, stops: Array, how: str
) -> Array:
    how = "sum" if how == "mean" else how
    starts, stops, splits = cut_into_chunks(starts, stops)
    partials = np.empty((len(starts), values.shape[1]), accumulator(values.dtype))

    def fold(first: int, last: int) -> None:
        span = slice(first, last)
        _fold_short(values, indices, starts[span], stops[span], how, partials[span])

    for_spans(fold, len(partials), partials.size * CHUNK)
    return reduce_rows(partials, splits, None, how, partials.dtype)


def _fold_short(
    values: Array, indices: Array | None, starts: Array, stops: Array, how: str, out: Array
) -> Array:
    """Fill `out` for the ranges of up to a chunk, and return which ones are longer."""
    channels, entries = values.shape[1], len(values if indices is None else indices)
    table, bounds = readonly(values.ravel()), (readonly(starts), readonly(stops))
    ranges = Ranges(table, len(values), channels, index_slots(indices), entries, *bounds)
    scratch = FoldScratch(
        totals=np.empty(max(channels, LANES), accumulator(values.dtype)),
        spare=np.zeros(LANES, values.dtype),
        skipped=np.empty(min(len(out), entries // CHUNK), np.int64),
    )
    count = kernel_for(channels)(ranges, REDUCTIONS.index(how), scratch, out.ravel())
    return scratch.skipped[:count]


@kernel
def _find_winners(
    values: Array,
    indices: IndexSlots,
    row_splits: Array,
    extremes: Array,
    winners: Array,
    first: int,
    last: int,
) -> None:
    """Own these rows of `winners`. As an unsigned number, the -1 they start from is the highest."""
    for row in range(first, last):
        for channel in range(values.shape[1]):
            winners[row, channel] = -1
        for position in range(row_splits[row], row_splits[row + 1]):
            source = index_at(indices, position)
            for channel in range(values.shape[1]):
                entry, best = values[source, channel], np.uint64(winners[row, channel])
                wins = (entry == extremes[row, channel]) | (entry != entry)
                winners[row, channel] = source if wins & (source < best) else best
