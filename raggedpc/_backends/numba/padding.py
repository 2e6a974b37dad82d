"""Padding in one pass over the result, for numbers of 4 or 8 bytes."""

import math
from typing import Any

import numpy as np

from raggedpc._backends import padding
from raggedpc._backends.numba.runtime.compiling import kernel, readonly
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._basics.devices import Array

_WORTH_COMPILING = 8192  # entries
_BLOCK = 2048  # numbers, which are still in an L1 cache when the rows are copied over them
_NUMBERS_PER_STEP = 16


def fill_rows(values: Array, row_splits: Array, width: int, fill: Any) -> Array:
    has_words = values.dtype.kind in "iuf" and values.itemsize in (4, 8)
    if not (has_words and values.size) or len(values) < _WORTH_COMPILING:
        return padding.fill_rows(values, row_splits, width, fill)
    word, channels = np.dtype(f"u{values.itemsize}"), math.prod(values.shape[1:])
    padded = np.empty((len(row_splits) - 1, width, *values.shape[1:]), values.dtype)
    source, target = readonly(values.ravel().view(word)), padded.reshape(-1).view(word)
    arguments = (source, readonly(row_splits), channels, width * channels, fill.view(word), target)
    work = padded.size // _NUMBERS_PER_STEP
    for_spans(lambda start, stop: _fill_rows(*arguments, start, stop), len(padded), work)
    return padded


@kernel
def _fill_rows(
    source: Array,
    row_splits: Array,
    channels: int,
    row_size: int,
    fill: int,
    target: Array,
    start: int,
    stop: int,
) -> None:
    """Owns the rows from `start` to `stop`."""
    step = _BLOCK // row_size + 1
    for first in range(start, stop, step):
        last = min(first + step, stop)
        block = target[first * row_size : last * row_size]
        for at in range(len(block)):
            block[at] = fill
        for row in range(first, last):
            begin, place = np.uint64(row_splits[row] * channels), np.uint64(row * row_size)
            for at in range(np.uint64((row_splits[row + 1] - row_splits[row]) * channels)):
                target[place + np.uint64(at)] = source[begin + np.uint64(at)]
