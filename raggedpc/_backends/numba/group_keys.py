"""Grouping by a radix sort that looks only at the bits in which keys differ.

An entry is one uint64 word: up to 32 bits of its key above 32 bits of index. A segment whose keys
span more is cut by its leading bits, and each piece is then measured and sorted anew. So a far
outlier costs one more pass, and no input costs more than a pass for each digit of its keys.

Threads share a long row by ranges of its first key.
"""

import functools
from collections.abc import Callable

import numpy as np

from raggedpc._backends.numba.index import parts
from raggedpc._backends.numba.index.positions import positions_of
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly, subroutine
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._backends.numba.simd import leading_zeros
from raggedpc._backends.numba.sorting.by_counting import sort_by_digit
from raggedpc._backends.numba.sorting.by_insertion import MAX_INSERTION, sort_by_insertion
from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._basics.devices import Array

_INDEX_BITS = 32
_PREFIX_BITS = 64 - _INDEX_BITS
_INDEX_MASK = np.uint64(2**_INDEX_BITS - 1)
# The two sets of counters for one digit fill a 32 KiB L1 cache.
_MAX_DIGIT_BITS = 12
# What starts at a position: nothing (0), a group, or a segment that may hold several groups.
_GROUP, _SEGMENT = 1, 2
_LARGEST_PART = 1 << 17
# Dealing a row into parts pays only at this many times the work that earns a thread.
_DEALING_COST = 4
_SAMPLES_PER_PART = 256
# A table with this many steps of the first key gives an entry's part.
_STEPS = 1024


def group_keys(keys: Array, row_splits: Array) -> Groups:
    keys, total = readonly(keys), keys.shape[1]
    order, starts = np.empty(total, np.int64), np.empty(total + 1, np.uint8)

    def sort(splits: Array) -> None:
        own, counters = slice(splits[0], splits[-1]), np.empty(2 << _MAX_DIGIT_BITS, np.uint32)
        words = order[own].view(np.uint64)
        _group_rows(keys, splits - splits[0], words, np.empty_like(words), starts[own], counters)

    def sort_rows(splits: Array) -> None:
        order[splits[0] : splits[-1]] = np.arange(splits[0], splits[-1], dtype=np.int32)
        sort(splits)

    def sort_part(row: parts.Parts, part: int) -> None:
        start, stop = row.span_of(part)
        np.concatenate(row.pieces(part), out=order[start:stop])
        sort(np.array([start, stop], np.int64))

    threads, long_rows = threads_for(total), []
    jobs: list[Callable[[], None]] = []
    size = parts.share_size(total, threads, _LARGEST_PART)
    deals = threads_for(total // _DEALING_COST) > 1
    for first, stop, pieces in parts.cut_batch(row_splits, size, deals):
        if pieces == 1:
            jobs.append(functools.partial(sort_rows, row_splits[first : stop + 1]))
        else:
            start, end = row_splits[first : stop + 1].tolist()
            long_rows.append(_by_ranges(keys[0], start, end, pieces))
            jobs += [functools.partial(sort_part, long_rows[-1], part) for part in range(pieces)]
    parts.deal(long_rows, threads)
    for_each(lambda job: job(), jobs, threads)
    starts[total] = _GROUP
    group_splits = positions_of(starts, _GROUP)
    return Groups(order, group_splits, group_splits.searchsorted(row_splits))


def _by_ranges(key: Array, start: int, stop: int, count: int) -> parts.Parts:
    """Parts of about equal size, each with higher keys than the one before."""
    sample = key[start:stop].take(parts.sample_positions(stop - start, count * _SAMPLES_PER_PART))
    sample.sort()
    limits = sample[_SAMPLES_PER_PART::_SAMPLES_PER_PART].tolist()
    # Only keys from the first limit to the last need telling apart, so outliers cost no steps.
    shift = ((limits[-1] - limits[0]) // _STEPS).bit_length()
    low, high = max(limits[0] - (1 << shift), -(2**63)), limits[-1]
    steps = np.array([limit - low >> shift for limit in limits])
    table = steps.searchsorted(np.arange(steps[-1] + 1), side="right").astype(np.int32)

    def label(first: int, last: int, out: Array) -> None:
        _look_up_parts(key[first:last], low, high, shift, table, out)

    return parts.Parts(parts.even_spans(start, stop, count), count, label)


@kernel
def _look_up_parts(key: Array, low: int, high: int, shift: int, table: Array, out: Array) -> None:
    for at in range(len(key)):
        offset = np.uint64(min(max(key[at], low), high)) - np.uint64(low)
        out[at] = table[offset >> np.uint64(shift)]


@kernel
def _group_rows(
    keys: Array, row_splits: Array, words: Array, spare: Array, starts: Array, counters: Array
) -> None:
    """Owns these rows' slices of `words`, `spare` and `starts`. All before `begin` is final."""
    for row in range(len(row_splits) - 1):
        begin, row_end = row_splits[row], row_splits[row + 1]
        end = row_end
        while begin < row_end:
            allow_interrupt(end - begin)
            if _refine(keys, words[begin:end], spare[begin:end], starts[begin:end], counters):
                begin = end
            while begin < row_end and starts[begin] != _SEGMENT:
                begin += 1
            end = begin + 1
            while end < row_end and starts[end] == 0:
                end += 1


@subroutine
def _refine(keys: Array, words: Array, spare: Array, starts: Array, counters: Array) -> bool:
    """Sort a segment by its keys' leading bits. True if those were all, so that it is final."""
    size = len(words)
    digit_bits = min(_bit_length(np.uint64(size)), _MAX_DIGIT_BITS)
    # Indices ascend within a segment. Where they have no gaps, the keys are read as vectors.
    if words[size - 1] - words[0] == np.uint64(size - 1):
        bits, complete = _attach_prefixes(keys, words, np.bool_(True))
    else:
        bits, complete = _attach_prefixes(keys, words, np.bool_(False))
    ordered, shift = words, _INDEX_BITS
    if size <= MAX_INSERTION:
        sort_by_insertion(words, words)
    else:
        if not complete and bits > digit_bits:  # pieces have narrower bounds, so one pass will do
            shift, bits = shift + bits - digit_bits, digit_bits
        passes = (bits + digit_bits - 1) // digit_bits
        for at in range(passes):
            allow_interrupt(size)
            low, high = bits * at // passes, bits * (at + 1) // passes
            sort_by_digit(ordered, spare, counters[: 2 << (high - low)], shift + low)
            ordered, spare = spare, ordered
    _detach_prefixes(ordered, words, starts, np.uint64(shift))
    if not complete:
        _mark_segments(starts)
    return complete


@helper
def _attach_prefixes(keys: Array, words: Array, gapless: bool) -> tuple[int, bool]:
    """Put each key's leading bits above its index. Returns how many, and whether that is all."""
    bits, first = 0, words[0]
    for column in range(len(keys)):
        key = keys[column]
        lowest = highest = key[first]
        for at in range(len(words)):
            value = key[first + np.uint64(at) if gapless else words[at] & _INDEX_MASK]
            lowest, highest = min(lowest, value), max(highest, value)
        width = _bit_length(np.uint64(highest) - np.uint64(lowest))
        taken = min(width, _PREFIX_BITS - bits)
        for at in range(len(words) if taken else 0):
            index = first + np.uint64(at) if gapless else words[at] & _INDEX_MASK
            field = (np.uint64(key[index]) - np.uint64(lowest)) >> np.uint64(width - taken)
            prefix = (words[at] ^ index) << np.uint64(taken) | field << np.uint64(_INDEX_BITS)
            words[at] = prefix | index
        bits += taken
        if taken < width:
            return bits, False
    return bits, True


@helper
def _detach_prefixes(ordered: Array, words: Array, starts: Array, shift: np.uint64) -> None:
    """Leave bare indices in `words`, and start a group wherever the bits above `shift` change."""
    starts[0] = _GROUP
    for at in range(len(words) - 1):
        starts[at + 1] = (ordered[at] ^ ordered[at + 1]) >> shift != np.uint64(0)
    for at in range(len(words)):
        words[at] = ordered[at] & _INDEX_MASK


@helper
def _mark_segments(starts: Array) -> None:
    """Runs of two entries or more may yet differ in the bits that were left out."""
    for at in range(len(starts) - 1):
        starts[at] = _SEGMENT if starts[at] > starts[at + 1] else starts[at]


@helper
def _bit_length(value: np.uint64) -> int:
    return 64 - leading_zeros(value)
