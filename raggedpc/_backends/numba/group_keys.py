"""Grouping by a radix sort that looks only at the bits in which keys differ.

An entry is one uint64 word: up to 32 bits of its key above 32 bits of index. A segment whose keys
span more is cut by its leading bits, and each piece is then measured and sorted anew. So a far
outlier costs one more pass, and no input costs more than a pass for each digit of its keys.
"""

import numpy as np

from raggedpc._backends.groups import groups_from_starts
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly, subroutine
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_row_spans
from raggedpc._backends.numba.simd import leading_zeros
from raggedpc._backends.numba.sorting.by_counting import sort_by_digit
from raggedpc._backends.numba.sorting.by_insertion import MAX_INSERTION, sort_by_insertion
from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._basics.devices import Array

_INDEX_BITS = 32
_PREFIX_BITS = 64 - _INDEX_BITS
_INDEX_MASK = np.uint64(2**_INDEX_BITS - 1)
# The counters of one digit fill half of a 32 KiB L1 cache.
_MAX_DIGIT_BITS = 12
# What starts at a position: nothing (0), a group, or a segment that may hold several groups.
_GROUP, _SEGMENT = 1, 2


def group_keys(keys: Array, row_splits: Array) -> Groups:
    total = keys.shape[1]
    words, spare = np.arange(total, dtype=np.uint64), np.empty(total, np.uint64)
    starts = np.empty(total + 1, np.uint8)

    def group_rows(first: int, last: int) -> None:
        splits, counters = row_splits[first : last + 1], np.empty(2**_MAX_DIGIT_BITS, np.uint32)
        _group_rows(readonly(keys), readonly(splits), words, spare, starts, counters)

    for_row_spans(group_rows, row_splits, total)
    return groups_from_starts(words.view(np.int64), starts.view(np.bool_), row_splits)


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
            sort_by_digit(ordered, spare, counters[: 1 << (high - low)], shift + low)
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
