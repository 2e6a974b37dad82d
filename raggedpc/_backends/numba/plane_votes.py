"""Votes for planes. A vector of planes stays in registers while its cloud's points pass."""

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.compiling import kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES
from raggedpc._basics.devices import Array

_RUN = 4096  # points between two chances to interrupt


def count_votes(points: Array, row_splits: Array, planes: Array, threshold: float) -> Array:
    _, clouds, trials = planes.shape
    padded = np.pad(planes, [(0, 0), (0, 0), (0, -trials % LANES)])
    votes, vectors = np.empty(padded.shape[1:], np.int64), padded.shape[2] // LANES
    arguments = readonly(points), readonly(row_splits), padded, threshold, votes
    for_spans(lambda *span: _count(*arguments, *span), vectors * clouds, vectors * len(points))
    return votes[:, :trials]


@kernel
def _count(
    points: Array,
    row_splits: Array,
    planes: Array,
    threshold: float,
    votes: Array,
    start: int,
    stop: int,
) -> None:
    """Jobs go through all clouds for one vector of trials, so that spans cost about the same."""
    for job in range(start, stop):
        cloud, trial = job % len(votes), job // len(votes) * LANES
        a, b = simd.load(planes, (0, cloud, trial)), simd.load(planes, (1, cloud, trial))
        c, d = simd.load(planes, (2, cloud, trial)), simd.load(planes, (3, cloud, trial))
        count, end = simd.splat(np.int64(0)), row_splits[cloud + 1]
        for first in range(row_splits[cloud], end, _RUN):
            last = min(first + _RUN, end)
            allow_interrupt(last - first)
            for row in range(np.uint64(first), np.uint64(last)):
                distance = abs(a * points[row, 0] + b * points[row, 1] + c * points[row, 2] + d)
                count += simd.select(distance <= threshold, simd.splat(np.int64(1)), 0)
        simd.store(votes, (cloud, trial), count)
