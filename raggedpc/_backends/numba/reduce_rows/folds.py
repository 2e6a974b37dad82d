"""Three kernels that fold ranges of up to a chunk: for one channel, for a few and for many.

Each owns the flat `out`, fills it for the short ranges, lists the others in `scratch.skipped` and
returns their number. Each raises `IndexError` at a range or an index out of bounds, which costs far
less than a pass of its own would. All add in the same order. Only the one that a call needs is
compiled.

The first two pass `how` on as a constant, so that their loops are compiled without a choice.
"""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.runtime.index_slots import IndexSlots, index_at, index_count
from raggedpc._backends.numba.simd import (
    LANES,
    divide,
    load,
    load_within,
    maximum,
    minimum,
    prefetch,
    select,
    splat,
    store_within,
)
from raggedpc._backends.protocol.reduce_rows import CHUNK, REDUCTIONS
from raggedpc._basics.devices import Array

_SUM, _MEAN, _MIN, _MAX = range(len(REDUCTIONS))
# Beyond this, reading a row once for each vector of channels costs more than totals in memory.
_MOST_NARROW = 2 * LANES
# How many entries ahead indexed values are asked for: about one wait for memory.
_LOOKAHEAD = 32
# Rows up to this length ask for as many entries, since a loop of fixed length is predicted.
_SHORT = 4


class Ranges(NamedTuple):
    values: Array  # (N * channels,)
    num_values: int  # N
    channels: int
    indices: IndexSlots
    entries: int  # how many indices there are, or without them N
    starts: Array
    stops: Array


class FoldScratch(NamedTuple):
    totals: Array  # at least the channels and LANES, in the accumulator's dtype
    spare: Array  # (LANES,), in the values' dtype
    skipped: Array


def kernel_for(channels: int) -> Any:
    if channels == 1:
        return _fold_single
    return _fold_narrow if channels <= _MOST_NARROW else _fold_wide


@kernel
def _fold_single(ranges: Ranges, how: int, scratch: FoldScratch, out: Array) -> int:
    if how == _MIN:
        return _by_scalars(ranges, np.int64(_MIN), False, scratch, out)
    if how == _MAX:
        return _by_scalars(ranges, np.int64(_MAX), False, scratch, out)
    return _by_scalars(ranges, np.int64(_SUM), how == _MEAN, scratch, out)


@kernel
def _fold_narrow(ranges: Ranges, how: int, scratch: FoldScratch, out: Array) -> int:
    if how == _MIN:
        return _by_vectors(ranges, np.int64(_MIN), False, scratch, out)
    if how == _MAX:
        return _by_vectors(ranges, np.int64(_MAX), False, scratch, out)
    return _by_vectors(ranges, np.int64(_SUM), how == _MEAN, scratch, out)


@kernel
def _fold_wide(ranges: Ranges, how: int, scratch: FoldScratch, out: Array) -> int:
    channels, totals, skipped = ranges.channels, scratch.totals, 0
    for row in range(len(ranges.starts)):
        start, stop = _range(ranges, row)
        if stop - start > CHUNK:
            skipped = _skip(row, skipped, scratch)
            continue
        _look_ahead(ranges, start, stop)
        for position in range(start, stop):
            first = np.uint64(_offset(ranges, position))  # A slice would check its bounds again.
            if position == start:
                for channel in range(channels):
                    totals[channel] = ranges.values[first + np.uint64(channel)]
            else:
                for channel in range(channels):
                    entry = ranges.values[first + np.uint64(channel)]
                    totals[channel] = _combine(totals[channel], entry, how)
        own = out[row * channels :]
        for channel in range(channels):
            if start == stop:
                own[channel] = 0
            elif how == _MEAN:
                own[channel] = totals[channel] / (stop - start)
            else:
                own[channel] = totals[channel]
    return skipped


@helper
def _by_scalars(ranges: Ranges, how: int, average: bool, scratch: FoldScratch, out: Array) -> int:
    skipped = 0
    for row in range(len(ranges.starts)):
        start, stop = _range(ranges, row)
        if stop - start > CHUNK:
            skipped = _skip(row, skipped, scratch)
            continue
        _look_ahead(ranges, start, stop)
        total = scratch.totals.dtype.type(0)
        if start < stop:
            total = scratch.totals.dtype.type(ranges.values[_source(ranges, start)])
        for position in range(start + 1, stop):
            total = _combine(total, ranges.values[_source(ranges, position)], how)
        if average:
            out[row] = total / max(stop - start, 1)
        else:
            out[row] = total
    return skipped


@helper
def _by_vectors(ranges: Ranges, how: int, average: bool, scratch: FoldScratch, out: Array) -> int:
    totals, skipped = scratch.totals, 0
    for row in range(len(ranges.starts)):
        start, stop = _range(ranges, row)
        if stop - start > CHUNK:
            skipped = _skip(row, skipped, scratch)
            continue
        _look_ahead(ranges, start, stop)
        channel = 0
        while channel < ranges.channels:  # quicker to enter than a range with a step
            total = splat(totals.dtype.type(0))
            if start < stop:
                total = _lanes(ranges, start, channel, scratch)
            for position in range(start + 1, stop):
                total = _combine_lanes(total, _lanes(ranges, position, channel, scratch), how)
            if average:
                total = divide(total, splat(totals.dtype.type(max(stop - start, 1))))
            # What spills over into later rows is written again when their turn comes.
            store_within(out, row * ranges.channels + channel, total, totals)
            channel += LANES
    return skipped


@helper
def _range(ranges: Ranges, row: int) -> tuple[int, int]:
    start, stop = ranges.starts[row], ranges.stops[row]
    if not np.uint64(start) <= np.uint64(stop) <= np.uint64(ranges.entries):
        raise IndexError("a row is out of range")
    return start, stop


@helper
def _source(ranges: Ranges, position: int) -> Any:
    """The row of the values that an entry stands for."""
    source = index_at(ranges.indices, position)
    if source >= np.uint64(ranges.num_values):
        raise IndexError("an index is out of range")
    return source


@helper
def _skip(row: int, skipped: int, scratch: FoldScratch) -> int:
    scratch.skipped[skipped] = row
    return skipped + 1


@helper
def _look_ahead(ranges: Ranges, start: int, stop: int) -> None:
    """A short row ends in a mispredicted branch, so the CPU does not run on to the next ones."""
    if stop - start <= _SHORT and start + _SHORT + _LOOKAHEAD <= index_count(ranges.indices):
        for step in range(_SHORT):
            source = index_at(ranges.indices, start + _LOOKAHEAD + step)
            prefetch(ranges.values, source * np.uint64(ranges.channels))


@helper
def _offset(ranges: Ranges, position: int) -> Any:
    return np.int64(_source(ranges, position)) * ranges.channels


@helper
def _lanes(ranges: Ranges, position: int, channel: int, scratch: FoldScratch) -> Any:
    """An entry from `channel` on, in the totals' dtype. Lanes past its last channel hold junk."""
    source = index_at(ranges.indices, position)
    # One comparison says that the index is in range, and that a whole vector follows.
    if source < np.uint64(max(ranges.num_values - LANES, 0)):
        entry = load(ranges.values, np.int64(source) * ranges.channels + channel)
    else:
        entry = load_within(ranges.values, _offset(ranges, position) + channel, scratch.spare)
    return splat(scratch.totals.dtype.type(-0.0)) + entry  # 0.0 would lose the sign of a zero


@helper
def _combine(total: Any, entry: Any, how: int) -> Any:
    if how <= _MEAN:
        return total + entry
    beats = entry < total if how == _MIN else entry > total
    return entry if beats | (entry != entry) else total


@helper
def _combine_lanes(total: Any, entry: Any, how: int) -> Any:
    if how == _SUM:
        return total + entry
    best = minimum(entry, total) if how == _MIN else maximum(entry, total)
    return select(entry == entry, best, entry)
