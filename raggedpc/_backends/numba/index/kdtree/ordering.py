"""Orders points as a k-d tree does: every aligned run of `2**n` positions becomes compact."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from raggedpc._backends.numba.index.kdtree.cuts import cut_run, dividing_value, move_left
from raggedpc._backends.numba.index.point_lists import PointLists, new_lists
from raggedpc._backends.numba.runtime.compiling import kernel, readonly
from raggedpc._backends.numba.runtime.threads import for_each, for_spans, threads_for
from raggedpc._backends.numba.simd import LANES
from raggedpc._basics.coordinates import require_finite
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

PADDING = 2 * LANES
# This many points fit a thread's own cache.
_RUN_SIZE = 1 << 13
# All threads wait for each level, until runs are within this many of their shares and this length.
_LONGEST_SHARE, _LONGEST_JOB = 1.25, 1 << 17
_WORK_PER_POINT = 8
_POINTS_PER_STEP = 4  # in loading
# A shared cut does about twice the work. It pays with this many points, and threads, to a cut.
_LEAST_SHARED, _THREADS_PER_SHARED_CUT = 1 << 18, 8
_SAMPLES = 1 << 12
# Four standard deviations of the rank that a median has in a sample.
_BRACKET = 4 * math.isqrt(_SAMPLES) // 2
_SAMPLE_PLACES = np.sort(np.arange(_SAMPLES) * (5**0.5 - 1) / 2 % 1)  # in step with no scanner


def order_points(points: Array, row_splits: Array, shortest: int) -> PointLists:
    """One list, with `PADDING` that is of no cloud.

    Runs of `shortest` positions, a power of two, stay unordered.
    """
    total, row_splits = len(points), readonly(row_splits)
    room = total + PADDING
    ordered = PointLists(np.empty((3, room), points.dtype), np.empty(room, np.int32))
    ordered.xyz[:, total:], ordered.rows[total:] = 0, MAX_INT32
    threads = threads_for(total * _WORK_PER_POINT)

    def load(start: int, stop: int) -> None:
        # A batch shares its user's array, and a NaN written there since would lead out of the tree.
        if not _split_axes(readonly(points[start:stop].reshape(-1)), *ordered, start):
            require_finite(points, row_splits, "points")

    def halve(first: int, span: int, shortest: int) -> None:
        spare = new_lists(min(span, total - first) + LANES, points.dtype)
        for start, size, least in _steps(first, span, shortest):
            if start < total:
                cut_run(ordered, row_splits, start, size, least, spare)

    for_spans(load, total, total // _POINTS_PER_STEP)
    span = 1 << (total - 1).bit_length()
    longest_job = min(max(_LONGEST_SHARE * total / threads, _RUN_SIZE), _LONGEST_JOB)
    while span > shortest:
        firsts: Any = range(0, total, span)
        least = span // 2 if span > longest_job else shortest
        if span >= _LEAST_SHARED and len(firsts) * _THREADS_PER_SHARED_CUT <= threads:
            firsts = [f for f in firsts if not _cut_together(ordered, row_splits, f, span, threads)]
        for_each(functools.partial(halve, span=span, shortest=least), firsts, threads)
        span = least
    return ordered


def _steps(first: int, span: int, shortest: int) -> Iterator[tuple[int, int, int]]:
    """The calls of `cut_run` that order a run. Each half is finished while it is in a cache."""
    half = span // 2
    if span <= _RUN_SIZE or half == shortest:
        yield first, span, shortest
        return
    yield first, span, half
    yield from _steps(first, half, shortest)
    yield from _steps(first + half, half, shortest)


@kernel
def _split_axes(flat: Array, coordinates: Array, indices: Array, first: int) -> bool:
    """A call owns the positions of its points, from `first` on. False unless all are finite."""
    x, y, z = coordinates[0, first:], coordinates[1, first:], coordinates[2, first:]
    rows, finite = indices[first:], True
    for at in range(len(flat) // 3):
        x[at], y[at], z[at] = flat[3 * at], flat[3 * at + 1], flat[3 * at + 2]
        rows[at] = first + at
        finite &= (abs(x[at]) < np.inf) & (abs(y[at]) < np.inf) & (abs(z[at]) < np.inf)
    return finite


def _cut_together(
    points: PointLists, row_splits: Array, first: int, span: int, threads: int
) -> bool:
    """Halve a run on all threads, each of which cuts a piece. False if it is left to one thread."""
    cut = first + span // 2
    if cut >= row_splits[-1]:
        return False
    cloud = row_splits.searchsorted(cut, side="right") - 1
    start, stop = max(first, int(row_splits[cloud])), min(first + span, int(row_splits[cloud + 1]))
    if start == cut or stop - start < _LEAST_SHARED:
        return False
    sample = points.xyz.take(start + (_SAMPLE_PLACES * (stop - start)).astype(np.int64), axis=1)
    with np.errstate(over="ignore"):
        axis = int(np.ptp(sample, axis=1).argmax())
    ends = [start + (stop - start) * piece // threads for piece in range(threads + 1)]
    pieces = [points.xyz[axis, low:high] for low, high in itertools.pairwise(ends)]
    found = _select_together(pieces, cut - start, sample[axis], (cut - start) / (stop - start))
    if found is None:
        return False
    pivot, lefts, ties = found
    before = [0, *itertools.accumulate(lefts)]
    copies: dict[int, PointLists] = {}

    def cut_piece(piece: int) -> None:
        low, high = ends[piece : piece + 2]
        spare = copies[piece] = new_lists(high - low, pivot.dtype)
        move_left(points, axis, low, high, pivot, ties[piece], spare)
        for copy, array in zip(spare, points, strict=True):  # it holds the right side already
            copy[..., high - low - lefts[piece] : high - low] = array[..., low : low + lefts[piece]]

    def put_back(piece: int) -> None:
        left, right = start + before[piece], cut + ends[piece] - start - before[piece]
        size, rights = len(pieces[piece]), len(pieces[piece]) - lefts[piece]
        for copy, array in zip(copies.pop(piece), points, strict=True):
            array[..., right : right + rights] = copy[..., :rights]
            array[..., left : left + lefts[piece]] = copy[..., rights:size]

    for_each(cut_piece, range(threads), threads)
    for_each(put_back, range(threads), threads)
    return True


def _select_together(
    pieces: list[Array], wanted: int, sample: Array, share: float
) -> tuple[Any, list[int], list[int]] | None:
    """The `dividing_value`, and how many of the `wanted` lowest each piece has: in all, and at that
    value. None if it lies outside the band that the sample suggests.
    """
    guess = int(share * _SAMPLES)
    low = dividing_value(sample, guess - _BRACKET) if guess > _BRACKET else -np.inf
    high = dividing_value(sample, guess + _BRACKET) if guess + _BRACKET < _SAMPLES else np.inf
    below, bands = [0] * len(pieces), pieces.copy()

    def sift(piece: int) -> None:
        values = pieces[piece]
        is_low = values < low
        below[piece] = int(np.count_nonzero(is_low))
        bands[piece] = values.compress(is_low ^ (values <= high))

    for_each(sift, range(len(pieces)), len(pieces))
    band, from_band = np.concatenate(bands), wanted - sum(below)
    if not 0 < from_band <= len(band):
        return None
    pivot, ties = dividing_value(band, from_band), []
    lefts = [n + int(np.count_nonzero(own < pivot)) for n, own in zip(below, bands, strict=True)]
    missing = wanted - sum(lefts)
    for piece, own in enumerate(bands):
        ties.append(min(missing, int(np.count_nonzero(own == pivot))))
        lefts[piece], missing = lefts[piece] + ties[-1], missing - ties[-1]
    return pivot, lefts, ties
