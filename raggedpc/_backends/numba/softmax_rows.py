"""The softmax and its gradient, a row at a time while it is in the cache.

A vector holds channels of one entry. With fewer channels than lanes, a store spills into the next
entries, which are written afterwards. With more, the last vector overlaps the one before it.
With one channel, what is written takes a vector of entries at a time.
"""

from typing import Any

import numpy as np

from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_row_spans
from raggedpc._backends.numba.simd import (
    LANES,
    divide,
    load,
    load_within,
    maximum,
    splat,
    store,
    store_within,
)
from raggedpc._backends.protocol.reduce_rows import CHUNK
from raggedpc._backends.single_exp import single_exp
from raggedpc._basics.devices import Array

# The numbers that pass through all three steps together: they fit an L2 cache.
_BLOCK = 1 << 16
_single_exp = helper(single_exp)


def softmax(values: Array, row_splits: Array) -> Array:
    out, channels = np.empty_like(values), values.shape[1]

    @np.errstate(all="ignore")
    def weigh(first: int, last: int) -> None:
        spare, sums = np.zeros(LANES, values.dtype), np.empty(LANES)
        while first < last:
            reach = row_splits[first] + _BLOCK // channels
            stop = min(max(int(row_splits.searchsorted(reach)), first + 1), last)
            splits = readonly(row_splits[first : stop + 1])
            own, given = _entries(out, splits), readonly(_entries(values, splits))
            _subtract_maxima(given, splits, channels, spare, own)
            powers = np.empty_like(own)
            (_exp if own.dtype == np.float32 else np.exp)(own, powers)
            _divide_by_sums(readonly(powers), splits, channels, spare, sums, own)
            first = stop

    for_row_spans(weigh, row_splits, values.size)
    return out


def gradient(outer: Array, weights: Array, row_splits: Array) -> Array:
    out = np.empty_like(outer)

    def differentiate(first: int, last: int) -> None:
        splits = readonly(row_splits[first : last + 1])
        given = [readonly(_entries(table, splits)) for table in (outer, weights)]
        spare, sums = np.zeros(LANES, outer.dtype), np.empty(LANES)
        _gradient(*given, splits, outer.shape[1], spare, sums, _entries(out, splits))

    for_row_spans(differentiate, row_splits, outer.size)
    return out


def _entries(table: Array, splits: Array) -> Array:
    return table[splits[0] : splits[-1]].reshape(-1)


@kernel
def _subtract_maxima(values: Array, splits: Array, channels: int, spare: Array, out: Array) -> None:
    """A NaN may lose here, but it spoils its row's sum."""
    for row in range(len(splits) - 1):
        for group in range(_groups(channels)):
            start, count = _column(splits, row, channels, group)
            allow_interrupt(count)
            most = splat(values.dtype.type(-np.inf))
            for entry in range(count):
                most = maximum(load_within(values, start + entry * channels, spare), most)
            most, steps, step = _for_writing(most, count, channels, spare)
            for taken in range(steps):
                at = start + taken * step
                store_within(out, at, load_within(values, at, spare) - most, spare)


@kernel
def _exp(values: Array, out: Array) -> None:
    for at in range(len(values)):
        out[at] = _single_exp(values[at])


@kernel
def _divide_by_sums(
    powers: Array, splits: Array, channels: int, spare: Array, sums: Array, out: Array
) -> None:
    for row in range(len(splits) - 1):
        for group in range(_groups(channels)):
            start, count = _column(splits, row, channels, group)
            allow_interrupt(count)
            total = _sum(powers, powers, False, start, count, channels, spare, sums)
            total, steps, step = _for_writing(total, count, channels, spare)
            for taken in range(steps):
                at = start + taken * step
                store_within(out, at, divide(load_within(powers, at, spare), total), spare)


@kernel
def _gradient(
    outer: Array,
    weights: Array,
    splits: Array,
    channels: int,
    spare: Array,
    sums: Array,
    out: Array,
) -> None:
    for row in range(len(splits) - 1):
        for group in range(_groups(channels)):
            start, count = _column(splits, row, channels, group)
            allow_interrupt(count)
            mean = _sum(outer, weights, True, start, count, channels, spare, sums)
            mean, steps, step = _for_writing(mean, count, channels, spare)
            for taken in range(steps):
                at = start + taken * step
                inner = (load_within(outer, at, spare) - mean) * load_within(weights, at, spare)
                store_within(out, at, inner, spare)


@helper
def _groups(channels: int) -> int:
    return (channels + LANES - 1) // LANES


@helper
def _column(splits: Array, row: int, channels: int, group: int) -> tuple[int, int]:
    """Where a group of channels starts in a row's first entry, and how many entries there are."""
    channel = min(group * LANES, max(channels - LANES, 0))
    return (splits[row] - splits[0]) * channels + channel, splits[row + 1] - splits[row]


@helper
def _for_writing(of_row: Any, count: int, channels: int, spare: Array) -> tuple[Any, int, int]:
    """The row's own numbers in each lane that will count, the number of stores, and their step."""
    if channels > 1:
        return of_row, count, channels
    store(spare, 0, of_row)
    return splat(spare[0]), _groups(count), LANES


@helper
def _sum(
    values: Array,
    factors: Array,
    is_weighted: bool,
    start: int,
    count: int,
    channels: int,
    spare: Array,
    sums: Array,
) -> Any:
    """In the order of `reduce_rows`: a total for each level of chunks, carried up when full."""
    zero = splat(-0.0)  # adding it changes no number, not even a zero's sign
    of_chunks = of_square = of_cube = zero
    for chunk in range((count + CHUNK - 1) // CHUNK):
        total = zero
        for entry in range(chunk * CHUNK, min((chunk + 1) * CHUNK, count)):
            term = load_within(values, start + entry * channels, spare)
            if is_weighted:
                term = term * load_within(factors, start + entry * channels, spare)
            total = total + term
        of_chunks = of_chunks + total
        if (chunk + 1) % CHUNK == 0:
            of_square, of_chunks = of_square + of_chunks, zero
            if (chunk + 1) % (CHUNK * CHUNK) == 0:
                of_cube, of_square = of_cube + of_square, zero
    store(sums, 0, of_cube + (of_square + of_chunks))
    for lane in range(LANES):
        spare[lane] = sums[lane]
    return load(spare, 0)
