"""Finding the marked entries of a long array, on all threads."""

import itertools

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.compiling import kernel
from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._basics.devices import Array

_MARKS_PER_STEP = 16


def positions_of(marks: Array, mark: int) -> Array:
    """Where up to 2**31 uint8 `marks`, which nobody else holds, equal `mark`. Ascending int64."""
    threads = threads_for(len(marks) // _MARKS_PER_STEP)
    bounds = [len(marks) * span // threads for span in range(threads + 1)]
    spans = [marks[start:stop] for start, stop in itertools.pairwise(bounds)]
    splits = [0, *itertools.accumulate(int(np.count_nonzero(span == mark)) for span in spans)]
    out = np.empty(splits[-1], np.int64)

    def fill(span: int) -> None:
        _fill(spans[span], mark, bounds[span], out[splits[span] : splits[span + 1]])

    for_each(fill, range(threads), threads)
    return out


@kernel
def _fill(marks: Array, mark: int, first: int, out: Array) -> None:
    at = found = 0
    while found + simd.STORE_ROOM <= len(out):  # so as many marks are left, too
        keep = simd.bits(simd.load(marks, at) == mark)
        found = simd.append(out, found, simd.lane_numbers() + (first + at), keep)
        at += simd.LANES
    while found < len(out):
        out[found] = first + at
        found, at = found + (marks[at] == mark), at + 1
