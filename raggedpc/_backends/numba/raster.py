"""Steps over a raster. A patch is copied amid the cells that touch it, and then read as vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.allocation import empty_together
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES
from raggedpc._backends.protocol.raster import SIDE
from raggedpc._basics.devices import Array

# A vector takes many cells in one simple step.
_WORK_PER_PATCH = SIDE * SIDE // 4


def dilate(raster: Array, links: Array, diagonals: Sequence[bool]) -> Array:
    return _run(_dilate, raster, links, diagonals)


def relax(raster: Array, links: Array, free: Array, rounds: int) -> Array:
    return _run(_relax, raster, links, [readonly(free.view(np.uint8))] * rounds)


def _run(step: Any, raster: Array, links: Array, settings: Sequence[Any]) -> Array:
    """Two rasters take turns as the source and the result."""
    results = empty_together(*[(raster.shape, np.float64)] * min(len(settings), 2))
    for number, setting in enumerate(settings):
        arguments = readonly(raster), readonly(links), setting, results[number % 2]

        def span(start: int, stop: int, arguments: tuple[Any, ...] = arguments) -> None:
            step(*arguments, start, stop, np.empty((SIDE + 2, SIDE + 2)))

        for_spans(span, len(raster), len(raster) * _WORK_PER_PATCH)
        raster = results[number % 2]
    return raster


@helper
def _fill_frame(raster: Array, links: Array, patch: int, frame: Array) -> None:
    for row, link, y in ((0, 1, SIDE - 1), (SIDE + 1, 7, 0)):
        _fill_row(raster, _three(links, patch, link), y, frame, row)
    beside = _three(links, patch, 4)
    for y in range(SIDE):
        _fill_row(raster, beside, y, frame, y + 1)


@helper
def _three(links: Array, patch: int, link: int) -> tuple[Any, Any, Any]:
    left, middle, right = links[patch, link - 1], links[patch, link], links[patch, link + 1]
    return np.uint64(left), np.uint64(middle), np.uint64(right)


@helper
def _fill_row(raster: Array, patches: tuple[Any, Any, Any], y: int, frame: Array, row: int) -> None:
    left, middle, right = patches
    frame[row, 0], frame[row, SIDE + 1] = raster[left, y, SIDE - 1], raster[right, y, 0]
    for x in range(0, SIDE, LANES):
        simd.store(frame, (row, x + 1), simd.load(raster, (np.int64(middle), y, x)))


@helper
def _highest(frame: Array, y: int, x: int, best: Any) -> Any:
    """A NaN in `best` stays, and one in the frame is passed over."""
    return simd.maximum(simd.load(frame, (y, x)), best)


@kernel
def _dilate(
    raster: Array, links: Array, diagonals: bool, out: Array, start: int, stop: int, frame: Array
) -> None:
    for patch in range(start, stop):
        _fill_frame(raster, links, patch, frame)
        for y in range(SIDE):
            for x in range(0, SIDE, LANES):
                best = simd.load(frame, (y + 1, x + 1))
                best = _highest(frame, y, x + 1, _highest(frame, y + 2, x + 1, best))
                best = _highest(frame, y + 1, x, _highest(frame, y + 1, x + 2, best))
                if diagonals:
                    best = _highest(frame, y, x, _highest(frame, y, x + 2, best))
                    best = _highest(frame, y + 2, x, _highest(frame, y + 2, x + 2, best))
                simd.store(out, (patch, y, x), best)


@kernel
def _relax(
    raster: Array, links: Array, free: Array, out: Array, start: int, stop: int, frame: Array
) -> None:
    for patch in range(start, stop):
        _fill_frame(raster, links, patch, frame)
        for y in range(SIDE):
            for x in range(0, SIDE, LANES):
                value, is_free = simd.load(frame, (y + 1, x + 1)), simd.load(free, (patch, y, x))
                if simd.bits(is_free != 0):
                    value = simd.select(is_free != 0, _mean_around(frame, y, x), value)
                simd.store(out, (patch, y, x), value)


@helper
def _mean_around(frame: Array, y: int, x: int) -> Any:
    total = count = simd.splat(0.0)
    for dy in range(3):
        for dx in range(3):
            if dy != 1 or dx != 1:
                other = simd.load(frame, (y + dy, x + dx))
                has_value = other <= np.inf
                total += simd.select(has_value, other, 0.0)
                count += simd.select(has_value, simd.splat(1.0), 0.0)
    return simd.divide(total, count)
