"""The greedy loop on one tile: each kept point strikes out its neighbours.

Most points are struck before their turn. So they are visited in a few stages of falling priority,
and each stage sorts only those of its points that still stand.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index import grid, point_lists
from raggedpc._backends.numba.index.point_lists import PointLists, Triple
from raggedpc._backends.numba.index.scores import L2
from raggedpc._backends.numba.runtime.allocation import empty_together
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._backends.numba.sorting.by_counting import sort_into_buckets
from raggedpc._backends.numba.sorting.by_key import SortRoom, sort_by_key, sort_room
from raggedpc._basics.devices import Array
from raggedpc._basics.priorities import GOLDEN_GAMMA

KEPT, IN_DOUBT = 1, 2  # and 0 for dropped
# Up to here, testing every point is quicker than a grid.
_MAX_WITHOUT_GRID = 512
# Doubt strikes nothing, so in a crowd it would cost quadratic time. After this many vectors for
# each of its points, a tile leaves all that remain in doubt.
_DOUBT_VECTORS_PER_POINT = 5
# The points of a block look up their cells together, so that none waits for memory alone.
_BLOCK = 32
# The stages end at a sixteenth of all keys, at a quarter and at the last.
_STAGE_SHIFTS = (4, 2, 0)
_LAST_KEY = np.uint64(2**64 - 1)


class Task(NamedTuple):
    points: Array
    row_splits: Array
    limits: Array
    sizes: Array
    priorities: Array
    """Empty for the default ones."""
    first_state: np.uint64
    fates: Array


class _Scratch(NamedTuple):
    points: PointLists
    """In bucket order. A struck point has NaN for x, and a point in doubt the row `~row`."""
    slots: Array
    keys: Array
    """With `slots`, the points that wait for their stage. They stay in index order, for ties."""
    due_slots: Array
    due_keys: Array
    splits: Array
    runs: Array
    num_runs: Array
    vectors: Array
    """The first slots of the vectors that hold a point's neighbours."""


def decide(task: Task, rows: Array, first_cloud: int, splits: Array, box: Array) -> None:
    """Set the fates of ascending int32 `rows`, which lie in `box`. `splits` cuts them by cloud."""
    size = int((splits[1:] - splits[:-1]).max())
    xyz, point_rows, *arrays, spare_slots, spare_keys = empty_together(
        *point_lists.layouts_for(size, task.points.dtype),
        *[((size,), np.int32), ((size,), np.uint64)] * 2,
        grid.table_layout(size // 2),
        ((_BLOCK, grid.MAX_RUNS, 2), np.int32),
        ((_BLOCK,), np.int32),
        ((size + grid.MAX_RUNS + STORE_ROOM,), np.int32),
        *[((size,), np.int32), ((size,), np.uint64)],
    )
    by_cloud = (each[first_cloud:] for each in (task.row_splits, task.limits, task.sizes))
    inputs = map(readonly, (task.points, *by_cloud, task.priorities))
    scratch = _Scratch(PointLists(xyz, point_rows), *arrays)
    room = sort_room(spare_keys, spare_slots)
    _decide(*inputs, task.first_state, rows, splits, box, scratch, room, task.fates)


@kernel
def _decide(
    points: Array,
    first_rows: Array,
    limits: Array,
    sizes: Array,
    priorities: Array,
    first_state: np.uint64,
    rows: Array,
    splits: Array,
    box: Array,
    scratch: _Scratch,
    room: SortRoom,
    fates: Array,
) -> None:
    """Owns the fates of its rows, and reads no other point."""
    for cloud in range(len(splits) - 1):
        own = rows[splits[cloud] : splits[cloud + 1]]
        allow_interrupt(LANES * len(own) + 1)
        hashing = grid.hashing_for(len(own) // 2, sizes[cloud])
        _lay_out(points, own, hashing, scratch)
        for at in range(len(own)):
            if len(priorities):
                scratch.keys[at] = ~priorities[np.uint32(own[at])]
            else:
                scratch.keys[at] = ~_default_priority(own[at] - first_rows[cloud], first_state)
        waiting, allowance = len(own), _DOUBT_VECTORS_PER_POINT * len(own)
        for shift in _STAGE_SHIFTS:
            due, waiting = _call_up(scratch, waiting, _LAST_KEY >> np.uint64(shift))
            visits = scratch.due_slots[:due]
            sort_by_key(scratch.due_keys[:due], visits, room)
            for first in range(0, due, _BLOCK):
                allow_interrupt(WALK_STEPS)
                block = visits[first : first + _BLOCK]
                block = block[: _look_up(scratch, hashing, block, len(own))]
                allowance = _visit(
                    scratch, block, box, limits[cloud], sizes[cloud], allowance, fates
                )


@helper
def _default_priority(position: int, first_state: np.uint64) -> np.uint64:
    """As `default_priorities`."""
    state = np.uint64(position) * GOLDEN_GAMMA + first_state
    state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return state ^ state >> np.uint64(31)


@helper
def _lay_out(points: Array, rows: Array, hashing: grid.Hashing, scratch: _Scratch) -> None:
    """Give each point a slot, and copy it there."""
    slots, xyz = scratch.slots[: len(rows)], scratch.points.xyz
    if len(rows) <= _MAX_WITHOUT_GRID:
        for at in range(len(rows)):
            slots[at] = at
    else:
        for at in range(len(rows)):
            row = np.uint32(rows[at])
            point = points[row, 0], points[row, 1], points[row, 2]
            slots[at] = grid.bucket_of(hashing, point, int64(0))
        sort_into_buckets(grid.num_buckets(hashing), slots, scratch.splits)
    for at in range(len(rows)):
        slot, row = np.uint32(slots[at]), np.uint32(rows[at])
        xyz[0, slot], xyz[1, slot], xyz[2, slot] = points[row, 0], points[row, 1], points[row, 2]
        scratch.points.rows[slot] = row
    point_lists.close(scratch.points, len(rows))


@helper
def _call_up(scratch: _Scratch, count: int, last_key: np.uint64) -> tuple[int, int]:
    """Of the waiting points that stand, move those up to `last_key`. How many, and how many not."""
    due = waiting = np.uint64(0)
    for at in range(count):
        slot, key = scratch.slots[at], scratch.keys[at]
        stands = not np.isnan(scratch.points.xyz[0, np.uint32(slot)])
        scratch.due_slots[due], scratch.due_keys[due] = slot, key
        scratch.slots[waiting], scratch.keys[waiting] = slot, key
        due += np.uint64(stands & (key <= last_key))
        waiting += np.uint64(stands & (key > last_key))
    return int64(due), int64(waiting)


@helper
def _look_up(scratch: _Scratch, hashing: grid.Hashing, block: Array, num_points: int) -> int:
    """Move the points that stand to the front, and find the runs near each. Returns how many."""
    count, runs = np.uint64(0), scratch.runs
    for at in range(len(block)):
        slot = block[at]
        block[count] = slot
        count += np.uint64(not np.isnan(scratch.points.xyz[0, np.uint32(slot)]))
    for at in range(int64(count)):
        if num_points <= _MAX_WITHOUT_GRID:
            runs[at, 0, 0], runs[at, 0, 1], scratch.num_runs[at] = 0, num_points, 1
        else:
            point = point_lists.point_at(scratch.points, np.uint32(block[at]))
            found = grid.runs_near(hashing, point, int64(0), scratch.splits, runs[at])
            scratch.num_runs[at] = found
    return int64(count)


@helper
def _visit(
    scratch: _Scratch,
    block: Array,
    box: Array,
    limit: Any,
    size: float,
    allowance: int,
    fates: Array,
) -> int:
    """Returns what is left of the allowance for doubt."""
    points = scratch.points
    for at in range(len(block)):
        slot = np.uint32(block[at])
        point, row = point_lists.point_at(points, slot), points.rows[slot]
        if np.isnan(point[0]):
            continue
        in_doubt = row < 0 or allowance < 0 or _is_near_face(point, box, size)
        fates[np.uint32(max(row, ~row))] = IN_DOUBT if in_doubt else KEPT
        if allowance < 0:
            continue
        count = _list_vectors(scratch.runs[at], scratch.num_runs[at], scratch.vectors)
        if in_doubt:
            allowance -= count
            for vector in range(count):
                _pass_doubt(points, int64(scratch.vectors[vector]), point, limit)
        else:
            for vector in range(count):
                _strike(points, int64(scratch.vectors[vector]), point, limit)
    return allowance


@helper
def _list_vectors(runs: Array, num_runs: int, vectors: Array) -> int:
    """One loop over this list has one end to mispredict, where each run would have its own.

    Lanes past a run's end are real points or padding, so testing them does no harm.
    """
    count = 0
    for run in range(num_runs):
        start, stop = int64(runs[run, 0]), int64(runs[run, 1])
        at, count = count, count + (stop - start + LANES - 1) // LANES
        while True:
            simd.store(vectors, at, simd.lane_numbers() * LANES + start)
            at, start = at + LANES, start + LANES * LANES
            if at >= count:
                break
    return count


@helper
def _is_near_face(point: Triple, box: Array, size: float) -> bool:
    gap = np.inf
    for axis in range(3):
        position = np.float64(point[axis])
        gap = min(gap, position - box[0, axis], box[1, axis] - position)
    return gap < size


@helper
def _strike(points: PointLists, slot: int, point: Triple, limit: Any) -> None:
    lanes = point_lists.load(points, slot)
    is_close = point_lists.scores_to(int64(L2), lanes, point) < limit
    simd.store(points.xyz, (0, slot), simd.select(~is_close, lanes[0], np.nan))


@helper
def _pass_doubt(points: PointLists, slot: int, point: Triple, limit: Any) -> None:
    lanes, rows = point_lists.load(points, slot), simd.load(points.rows, slot)
    is_close = point_lists.scores_to(int64(L2), lanes, point) < limit
    marked = simd.minimum(simd.splat(np.int32(-1)) - rows, rows)
    simd.store(points.rows, slot, simd.select(is_close, marked, rows))
