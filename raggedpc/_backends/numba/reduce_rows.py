"""Row reduction: one pass over the short rows, then the long ones chunk by chunk."""

import functools
from typing import Any

import numpy as np

from raggedpc._backends.chunks import cut_into_chunks
from raggedpc._backends.numba.compiling import helper, kernel, readonly
from raggedpc._backends.numba.threads import for_row_spans, for_spans
from raggedpc._backends.protocol.reduce_rows import CHUNK, REDUCTIONS, accumulator
from raggedpc._basics.devices import Array

_SUM, _MEAN, _MIN, _MAX = range(len(REDUCTIONS))
# From this many channels on, a loop across them fills vector registers.
_WIDE = 16
_NO_INDICES = (readonly(np.empty(0, np.int32)), readonly(np.empty(0, np.int64)))


def reduce_rows(
    values: Array, row_splits: Array, indices: Array | None, how: str, dtype: np.dtype[Any]
) -> Array:
    starts, stops = row_splits[:-1], row_splits[1:]
    out = np.empty((len(starts), values.shape[1]), dtype)
    ranges = _Ranges(values, indices, starts, stops, how, out)
    for_row_spans(ranges.fold, row_splits, (int(row_splits[-1]) + len(out)) * out.shape[1])
    if ranges.skipped_some:
        long = np.flatnonzero(stops - starts > CHUNK)
        totals = _reduce_long(values, indices, starts[long], stops[long], how)
        with np.errstate(all="ignore"):
            out[long] = totals / (stops[long] - starts[long])[:, None] if how == "mean" else totals
    return out


def find_winners(values: Array, row_splits: Array, indices: Array, extremes: Array) -> Array:
    winners = np.empty(extremes.shape, np.int64)
    source = (readonly(values), *_index_slots(indices), readonly(row_splits), readonly(extremes))
    task = functools.partial(_find_winners, *source, winners)
    for_row_spans(task, row_splits, len(indices) * values.shape[1])
    return winners


def _index_slots(indices: Array | None) -> tuple[Array, Array]:
    """An int32 and an int64 array, empty where unused, so that all cases share one signature."""
    narrow, wide = _NO_INDICES
    if indices is None:
        return narrow, wide
    return (readonly(indices), wide) if indices.dtype == np.int32 else (narrow, readonly(indices))


def _reduce_long(
    values: Array, indices: Array | None, starts: Array, stops: Array, how: str
) -> Array:
    how = "sum" if how == "mean" else how
    starts, stops, splits = cut_into_chunks(starts, stops)
    partials = np.empty((len(starts), values.shape[1]), accumulator(values.dtype))
    ranges = _Ranges(values, indices, starts, stops, how, partials)
    for_spans(ranges.fold, len(partials), partials.size * CHUNK)
    return reduce_rows(partials, splits, None, how, partials.dtype)


class _Ranges:
    """Ranges of entries to fold into the rows of `out`, shared between threads."""

    def __init__(
        self,
        values: Array,
        indices: Array | None,
        starts: Array,
        stops: Array,
        how: str,
        out: Array,
    ) -> None:
        self._source = (readonly(values), *_index_slots(indices), REDUCTIONS.index(how))
        self._starts, self._stops, self._out = readonly(starts), readonly(stops), out
        self.skipped_some = False

    def fold(self, first: int, last: int) -> None:
        span = slice(first, last)
        out = self._out[span]
        totals = np.empty(out.shape[1], accumulator(out.dtype))
        if _fold_short(*self._source, self._starts[span], self._stops[span], totals, out):
            self.skipped_some = True


@kernel
def _fold_short(
    values: Array,
    narrow: Array,
    wide: Array,
    how: int,
    starts: Array,
    stops: Array,
    totals: Array,
    out: Array,
) -> bool:
    """Own `out`, and fill it for the ranges of up to a chunk. Return whether any was longer."""
    skipped_some = False
    for row in range(len(out)):
        start, stop = starts[row], stops[row]
        if stop - start > CHUNK:
            skipped_some = True
            continue
        # Each call has a constant `how`, so that its loops are compiled without a choice.
        if start == stop:
            for channel in range(len(totals)):
                totals[channel] = 0
        elif how == _MIN:
            _fold(values, narrow, wide, start, stop, totals, np.int64(_MIN))
        elif how == _MAX:
            _fold(values, narrow, wide, start, stop, totals, np.int64(_MAX))
        else:
            _fold(values, narrow, wide, start, stop, totals, np.int64(_SUM))
        if how == _MEAN and stop - start > 1:
            for channel in range(len(totals)):
                out[row, channel] = totals[channel] / (stop - start)
        else:
            for channel in range(len(totals)):
                out[row, channel] = totals[channel]
    return skipped_some


@kernel
def _find_winners(
    values: Array,
    narrow: Array,
    wide: Array,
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
            source = _source_row(narrow, wide, position)
            for channel in range(values.shape[1]):
                entry, best = values[source, channel], np.uint64(winners[row, channel])
                wins = (entry == extremes[row, channel]) | (entry != entry)
                winners[row, channel] = source if wins & (source < best) else best


@helper
def _fold(
    values: Array, narrow: Array, wide: Array, start: int, stop: int, totals: Array, how: int
) -> None:
    first = _source_row(narrow, wide, start)
    for channel in range(len(totals)):
        totals[channel] = values[first, channel]
    if len(totals) >= _WIDE:
        for position in range(start + 1, stop):
            source = _source_row(narrow, wide, position)
            for channel in range(len(totals)):
                totals[channel] = _combine(totals[channel], values[source, channel], how)
        return
    for channel in range(len(totals)):
        total = totals[channel]
        for position in range(start + 1, stop):
            total = _combine(total, values[_source_row(narrow, wide, position), channel], how)
        totals[channel] = total


@helper
def _source_row(narrow: Array, wide: Array, position: int) -> Any:
    """Unsigned, which spares Numba's test for a negative index."""
    at = np.uint64(position)
    if len(narrow):
        return np.uint64(narrow[at])
    return np.uint64(wide[at]) if len(wide) else at


@helper
def _combine(total: Any, entry: Any, how: int) -> Any:
    if how == _SUM:
        return total + entry
    beats = entry < total if how == _MIN else entry > total
    return entry if beats | (entry != entry) else total
