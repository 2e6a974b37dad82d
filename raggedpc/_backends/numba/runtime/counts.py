"""Turning rows' lengths into their splits, on all threads."""

import itertools

import numpy as np

from raggedpc._backends.numba.runtime.compiling import kernel
from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._basics.devices import Array

_ROWS_PER_JOB = 1 << 16


def add_up_counts(row_splits: Array, each: int = 0) -> None:
    """In place. After its 0, `row_splits` holds each row's length, less `each`."""
    parts = np.split(row_splits, range(_ROWS_PER_JOB, len(row_splits), _ROWS_PER_JOB))
    threads, totals = threads_for(len(row_splits) // 4), [0] * len(parts)

    def total(number: int) -> None:
        totals[number] = _add_up(parts[number], each)

    def shift(number: int) -> None:
        parts[number] += starts[number]

    row_splits[0] = -each
    for_each(total, range(len(parts)), threads)
    starts = [0, *itertools.accumulate(totals)]
    for_each(shift, range(1, len(parts)), threads)


@kernel
def _add_up(counts: Array, each: int) -> int:
    total = 0
    for row in range(len(counts)):
        total += counts[row] + each
        counts[row] = total
    return total
