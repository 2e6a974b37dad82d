"""Every query against every point of its cloud, blocked as a matrix product is.

A lane holds one pair, and adds its columns from left to right, so each score is the exact one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.runtime.allocation import empty_aligned
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly, subroutine
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._backends.numba.sorting.by_heap import replace_top, sort_heap
from raggedpc._backends.numba.wide_search.task import (
    COUNT,
    FIRST,
    NEAREST,
    Task,
    excluded_by,
    limit_of,
    write_row,
)
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32

# The sums of a panel of points and four queries fill half the vector registers.
_PANEL = 2 * LANES
# A block of queries takes a tile of points at a time. Its scores stay in an L2 cache.
_BLOCK, _TILE = 16, 1024
# A tile is dealt into this many groups, whose lowest scores bound a row of up to as many.
_GROUPS = 8 * LANES
_COLUMNS_PER_STEP = 64


class _Room(NamedTuple):
    scores: Array
    """(_BLOCK, _TILE and padding). NaN where there is no pair."""
    found: Array
    """How many pairs each of the block's queries has."""
    heap_scores: Array
    heap_indices: Array
    minima: Array


def scanner(points: Array, tests: int) -> Callable[[Task], None]:
    """A function that runs a task of so many `tests` of a pair."""
    dtype, (total, width) = points.dtype, points.shape
    panels = empty_aligned((-(-total // _PANEL), width, _PANEL), dtype)
    for_spans(lambda *span: _pack(readonly(points), panels, *span), len(panels), points.size)

    def run(task: Task) -> None:
        def scan(start: int, stop: int) -> None:
            longest = int(task.sizes[start:stop].max()) if task.mode == NEAREST else 0
            heaps = _BLOCK, longest + STORE_ROOM
            room = _Room(
                empty_aligned((_BLOCK, _TILE + _PANEL), dtype),  # so that rows share no cache set
                np.empty(_BLOCK, np.int64),
                np.empty(heaps, dtype),
                np.empty(heaps, np.int32),
                np.empty(_GROUPS, dtype),
            )
            _scan(panels, task, start, stop, room)

        for_spans(scan, len(task.sizes), len(task.sizes) + tests * width // _COLUMNS_PER_STEP)

    return run


@kernel
def _pack(points: Array, panels: Array, start: int, stop: int) -> None:
    """Owns these panels."""
    for panel in range(start, stop):
        for lane in range(_PANEL):
            point = points[min(panel * _PANEL + lane, len(points) - 1)]
            for column in range(len(point)):
                panels[panel, column, lane] = point[column]


@kernel
def _scan(panels: Array, task: Task, start: int, stop: int, room: _Room) -> None:
    """Owns the rows from `start` to `stop`."""
    while start < stop:
        cloud = row_of(task.query_splits, start)
        block = min(_BLOCK, min(stop, task.query_splits[cloud + 1]) - start)
        low, high = task.point_splits[cloud], task.point_splits[cloud + 1]
        for member in range(block):
            room.found[member] = 0
        for tile in range(low & -_PANEL, high, _TILE):
            size, is_open = min(high - tile, _TILE), False
            allow_interrupt(size * panels.shape[1])
            _score_tile(panels, task.queries[start : start + block], tile, size, room.scores)
            for member in range(block):
                row, scores = start + member, room.scores[member]
                _strike_out(scores, low - tile, size, excluded_by(task, row) - tile)
                _collect(task, row, scores, tile, size, room, member)
                is_open |= task.mode == NEAREST or room.found[member] < task.sizes[row]
            if not is_open:
                break
        for member in range(block):
            row, scores, indices = (
                start + member,
                room.heap_scores[member],
                room.heap_indices[member],
            )
            if task.mode == COUNT:
                task.sizes[row] = min(task.sizes[row], room.found[member])
            elif task.mode == NEAREST:
                sort_heap(scores, indices, task.sizes[row])
                write_row(task, row, scores, indices)
        start += block


@subroutine
def _score_tile(panels: Array, queries: Array, tile: int, size: int, scores: Array) -> None:
    zero, last = simd.splat(scores.dtype.type(0)), len(queries) - 1
    for at in range(0, size, _PANEL):
        panel = panels[(tile + at) // _PANEL]
        for first in range(0, len(queries), 4):
            a, b = queries[first], queries[min(first + 1, last)]
            c, d = queries[min(first + 2, last)], queries[min(first + 3, last)]
            to_a = to_b = to_c = to_d = zero, zero
            for column in range(np.uint64(len(panel))):
                lanes = simd.load(panel, (column, 0)), simd.load(panel, (column, LANES))
                to_a, to_b = _add(to_a, lanes, a[column]), _add(to_b, lanes, b[column])
                to_c, to_d = _add(to_c, lanes, c[column]), _add(to_d, lanes, d[column])
            _store(scores, first, at, to_a)
            _store(scores, first + 1, at, to_b)
            _store(scores, first + 2, at, to_c)
            _store(scores, first + 3, at, to_d)


@helper
def _add(sums: tuple[Any, Any], lanes: tuple[Any, Any], coordinate: float) -> tuple[Any, Any]:
    low, high = lanes[0] - coordinate, lanes[1] - coordinate
    return sums[0] + low * low, sums[1] + high * high


@helper
def _store(scores: Array, member: int, at: int, sums: tuple[Any, Any]) -> None:
    simd.store(scores, (member, at), sums[0])
    simd.store(scores, (member, at + LANES), sums[1])


@helper
def _strike_out(scores: Array, start: int, stop: int, excluded: int) -> None:
    """Make NaN of other clouds' points, up to a whole number of groups, and of the query itself."""
    for at in range(start):
        scores[at] = np.nan
    for at in range(stop, stop + _GROUPS - 1 & -_GROUPS, LANES):
        simd.store(scores, at, simd.splat(np.nan))
    if 0 <= excluded < stop:
        scores[excluded] = np.nan


@helper
def _collect(
    task: Task, row: int, scores: Array, tile: int, size: int, room: _Room, member: int
) -> None:
    wanted, found, bound = task.sizes[row], room.found[member], limit_of(task, row)
    if task.mode == COUNT:
        for at in range(0, size, LANES):
            found += simd.popcount(simd.bits(simd.load(scores, at) <= bound))
    elif task.mode == FIRST:
        first = task.row_splits[row]
        for at in range(0, size, LANES):
            rest = simd.bits(simd.load(scores, at) <= bound)
            while rest and found < wanted:
                place = at + simd.trailing_zeros(rest)
                task.scores[first + found], task.indices[first + found] = (
                    scores[place],
                    tile + place,
                )
                found, rest = found + 1, rest & rest - 1
    elif wanted:
        heap, indices = room.heap_scores[member], room.heap_indices[member]
        if not found:
            if wanted <= _GROUPS < size:
                bound = simd.minimum(bound, _bound_of(scores, size, wanted, room.minima))
            for slot in range(wanted):
                heap[slot], indices[slot] = bound, MAX_INT32
        for at in range(0, size, LANES):
            rest = simd.bits(simd.load(scores, at) <= heap[0])
            while rest:
                place = at + simd.trailing_zeros(rest)
                if scores[place] < heap[0] or (
                    scores[place] == heap[0] and indices[0] == MAX_INT32
                ):
                    replace_top(heap, indices, wanted, scores[place], tile + place)
                rest &= rest - 1
        found = wanted
    room.found[member] = found


@helper
def _bound_of(scores: Array, size: int, wanted: int, minima: Array) -> Any:
    """A score that `wanted` pairs do not exceed, and few more: it spares most turns of the heap."""
    bounds = none = simd.splat(scores.dtype.type(np.inf))
    for group in range(0, _GROUPS, LANES):
        lowest = none
        for at in range(group, size, _GROUPS):
            lowest = simd.minimum(simd.load(scores, at), lowest)
        simd.store(minima, group, lowest)
    for group in range(0, _GROUPS, LANES):
        own, below = simd.load(minima, group), simd.splat(np.int32(0))
        for other in range(_GROUPS):
            below = simd.select(own >= minima[other], below + 1, below)
        bounds = simd.select(below >= wanted, simd.minimum(own, bounds), bounds)
    return simd.lowest_lane(bounds)
