"""Poisson-disk sampling: the greedy loop itself, each kept point striking out its neighbours.

Tiles of a large cloud run apart. A point near a tile's face is *in doubt*, since a point beyond
may strike it, and it passes that doubt to its neighbours instead of striking them. Every other
decision is final. No kept point is near the few left in doubt, so they are then sampled alone.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index import grid, point_lists
from raggedpc._backends.numba.index.point_lists import PointLists, Triple
from raggedpc._backends.numba.index.scores import L2
from raggedpc._backends.numba.index.tiles import STEPS_PER_POINT, Tile, largest_list, plan_tiles
from raggedpc._backends.numba.runtime.allocation import empty_together
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._backends.numba.simd import LANES
from raggedpc._backends.numba.sorting.by_counting import sort_into_buckets
from raggedpc._backends.numba.sorting.by_key import SortRoom, sort_by_key, sort_room
from raggedpc._basics.devices import Array

_KEPT, _IN_DOUBT = 1, 2  # and 0 for dropped
# Up to here, testing every point is quicker than a grid.
_MAX_WITHOUT_GRID = 512
# Doubt strikes nothing, so in a crowd it would cost quadratic time. After this many tests for each
# of its points, a tile leaves all that remain in doubt.
_DOUBT_TESTS_PER_POINT = 32
# Points are checked in blocks, without a branch, for having been struck.
_BLOCK = 64


class _Scratch(NamedTuple):
    gathered: PointLists
    points: PointLists
    """In bucket order. A struck point has NaN for x, and a point in doubt the row `~row`."""
    visits: Array
    keys: Array
    sorting: SortRoom
    splits: Array
    runs: Array


def keep_mask(
    points: Array, row_splits: Array, limits: Array, sizes: Array, priorities: Array
) -> Array:
    fates = _decide(points, row_splits, limits, sizes, priorities, cut=True)
    rest = np.flatnonzero(fates == _IN_DOUBT)
    if len(rest):
        left, splits = points.take(rest, axis=0), rest.searchsorted(row_splits)
        fates[rest] = _decide(left, splits, limits, sizes, priorities[rest], cut=False)
    return fates.view(np.bool_)


def _decide(
    points: Array, row_splits: Array, limits: Array, sizes: Array, priorities: Array, cut: bool
) -> Array:
    fates = np.zeros(len(points), np.uint8)

    def decide_tile(tile: Tile) -> None:
        first, stop = tile.first_cloud, tile.stop_cloud
        inputs = points, row_splits[first : stop + 1], limits[first:], sizes[first:], priorities
        scratch = _new_scratch(largest_list(tile, points, row_splits), points.dtype)
        _decide_tile(*map(readonly, inputs), tile.box, scratch, fates)

    threads = threads_for(STEPS_PER_POINT * len(points))
    for_each(decide_tile, plan_tiles(points, row_splits, threads, cut), threads)
    return fates


def _new_scratch(size: int, dtype: np.dtype[Any]) -> _Scratch:
    lists = point_lists.layouts_for(size, dtype)
    first_xyz, first_rows, xyz, rows, visits, keys, splits = empty_together(
        *lists, *lists, ((size,), np.int32), ((size,), np.uint64), grid.table_layout(size)
    )
    return _Scratch(
        PointLists(first_xyz, first_rows),
        PointLists(xyz, rows),
        visits,
        keys,
        # The gathered points have moved on before the sort starts.
        sort_room(first_xyz.reshape(-1).view(np.uint64), first_rows),
        splits,
        np.empty((grid.MAX_RUNS, 2), np.int64),
    )


@kernel
def _decide_tile(
    points: Array,
    row_splits: Array,
    limits: Array,
    sizes: Array,
    priorities: Array,
    box: Array,
    scratch: _Scratch,
    fates: Array,
) -> None:
    """Owns the fates of its tile's points, and reads no other point."""
    for cloud in range(len(row_splits) - 1):
        start, stop = row_splits[cloud], row_splits[cloud + 1]
        count = point_lists.gather_inside(points, start, stop, box, scratch.gathered)
        allow_interrupt(STEPS_PER_POINT * count + 1)
        hashing, visits = grid.hashing_for(count, sizes[cloud]), scratch.visits[:count]
        _lay_out(scratch, hashing, visits, priorities)
        sort_by_key(scratch.keys[:count], visits, scratch.sorting)
        _visit(scratch, hashing, visits, box, limits[cloud], sizes[cloud], fates)


@helper
def _lay_out(scratch: _Scratch, hashing: grid.Hashing, slots: Array, priorities: Array) -> None:
    """Move the gathered points to their slots. Keys stay in index order, which breaks ties."""
    gathered, points = scratch.gathered, scratch.points
    if len(slots) <= _MAX_WITHOUT_GRID:
        for at in range(len(slots)):
            slots[at] = at
    else:
        for at in range(len(slots)):
            slots[at] = grid.bucket_of(hashing, point_lists.point_at(gathered, at), int64(0))
        sort_into_buckets(grid.num_buckets(hashing), slots, scratch.splits)
    for at in range(len(slots)):
        slot, row = np.uint32(slots[at]), gathered.rows[at]
        x, y, z = point_lists.point_at(gathered, at)
        points.xyz[0, slot], points.xyz[1, slot], points.xyz[2, slot] = x, y, z
        points.rows[slot], scratch.keys[at] = row, ~priorities[np.uint32(row)]
    point_lists.close(points, len(slots))


@helper
def _visit(
    scratch: _Scratch,
    hashing: grid.Hashing,
    visits: Array,
    box: Array,
    limit: Any,
    size: float,
    fates: Array,
) -> None:
    points, runs = scratch.points, scratch.runs
    tests_left = _DOUBT_TESTS_PER_POINT * len(visits)
    runs[0, 0], runs[0, 1], num_runs = 0, len(visits), 1
    for first in range(0, len(visits), _BLOCK):
        allow_interrupt(WALK_STEPS)
        block = visits[first : first + _BLOCK]
        for at in range(_pack_unstruck(points, block)):
            slot = np.uint32(block[at])
            point, row = point_lists.point_at(points, slot), points.rows[slot]
            if np.isnan(point[0]):
                continue
            in_doubt = row < 0 or tests_left < 0 or _is_near_face(point, box, size)
            fates[np.uint32(max(row, ~row))] = _IN_DOUBT if in_doubt else _KEPT
            if tests_left < 0:
                continue
            if len(visits) > _MAX_WITHOUT_GRID:
                num_runs = grid.runs_near(hashing, point, int64(0), scratch.splits, runs)
            for run in range(num_runs):
                if in_doubt:
                    _pass_doubt(points, runs[run, 0], runs[run, 1], point, limit)
                    tests_left -= runs[run, 1] - runs[run, 0]
                else:
                    _strike(points, runs[run, 0], runs[run, 1], point, limit)


@helper
def _pack_unstruck(points: PointLists, block: Array) -> int:
    count = np.uint64(0)
    for at in range(len(block)):
        slot = block[at]
        block[count] = slot
        count += np.uint64(not np.isnan(points.xyz[0, np.uint32(slot)]))
    return int64(count)


@helper
def _is_near_face(point: Triple, box: Array, size: float) -> bool:
    gap = np.inf
    for axis in range(3):
        position = np.float64(point[axis])
        gap = min(gap, position - box[0, axis], box[1, axis] - position)
    return gap < size


@helper
def _strike(points: PointLists, slot: int, stop: int, point: Triple, limit: Any) -> None:
    """Lanes past `stop` are real points or padding, so testing them does no harm."""
    while True:  # even an empty run takes one vector, which spares a branch that is hard to predict
        lanes = point_lists.load(points, slot)
        is_close = point_lists.scores_to(int64(L2), lanes, point) < limit
        simd.store(points.xyz, (0, slot), simd.select(~is_close, lanes[0], np.nan))
        slot += LANES
        if slot >= stop:
            return


@helper
def _pass_doubt(points: PointLists, start: int, stop: int, point: Triple, limit: Any) -> None:
    for slot in range(start, stop, LANES):
        lanes, rows = point_lists.load(points, slot), simd.load(points.rows, slot)
        is_close = point_lists.scores_to(int64(L2), lanes, point) < limit
        marked = simd.minimum(simd.splat(np.int32(-1)) - rows, rows)
        simd.store(points.rows, slot, simd.select(is_close, marked, rows))
