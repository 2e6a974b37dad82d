"""Lists of points laid out for vectors, each point with its row in the batch.

A list is a range of slots. The `STORE_ROOM` slots after it hold NaN, which fails every
comparison, so loops over a list need no mask for their last vector.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.scores import LINF, score
from raggedpc._backends.numba.runtime.allocation import Layout, empty_aligned
from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._basics.devices import Array

Triple = tuple[Any, Any, Any]
LIST_GAP = STORE_ROOM + LANES
"""More than lies between two lists: the padding of one, and the alignment of the next."""


class PointLists(NamedTuple):
    xyz: Array
    """(3, slots)."""
    rows: Array
    """(slots,) int32."""


def new_lists(size: int, dtype: np.dtype[Any]) -> PointLists:
    """Room for `size` points and their padding."""
    # Apart: lists are mostly spare room, and malloc never keeps a block above 32 MiB.
    xyz, rows = layouts_for(size, dtype)
    return PointLists(empty_aligned(*xyz), empty_aligned(*rows))


def layouts_for(size: int, dtype: np.dtype[Any]) -> tuple[Layout, Layout]:
    slots = size + LIST_GAP - 1 & -LANES
    return ((3, slots), dtype), ((slots,), np.int32)


@helper
def next_start(stop: int) -> int:
    """The first aligned slot past the padding of a list."""
    return stop + LIST_GAP - 1 & -LANES


@helper
def load(lists: PointLists, slot: int) -> Triple:
    xyz = lists.xyz
    return simd.load(xyz, (0, slot)), simd.load(xyz, (1, slot)), simd.load(xyz, (2, slot))


@helper
def point_at(lists: PointLists, slot: int) -> Triple:
    at = np.uint64(slot)
    return lists.xyz[0, at], lists.xyz[1, at], lists.xyz[2, at]


@helper
def scores_to(metric: int, lanes: Triple, point: Triple) -> Any:
    return score(metric, lanes[0] - point[0], lanes[1] - point[1], lanes[2] - point[2])


@helper
def append(lists: PointLists, stop: int, lanes: Triple, rows: Any, keep: int) -> int:
    """Add the lanes named by the bits in `keep` to the list that ends at `stop`; its new end."""
    simd.store(lists.xyz, (0, stop), simd.compress(lanes[0], keep))
    simd.store(lists.xyz, (1, stop), simd.compress(lanes[1], keep))
    simd.store(lists.xyz, (2, stop), simd.compress(lanes[2], keep))
    simd.store(lists.rows, stop, simd.compress(rows, keep))
    return stop + simd.popcount(keep)


@helper
def close(lists: PointLists, stop: int) -> None:
    """Pad the list that ends at `stop`."""
    for axis in range(3):
        simd.store(lists.xyz, (axis, stop), simd.splat(np.nan))


@helper
def bounds(lists: PointLists, start: int, stop: int) -> tuple[Triple, Triple]:
    """The low and high corners of a list that is not empty."""
    x, y, z = point_at(lists, start)
    low = high = simd.splat(x), simd.splat(y), simd.splat(z)
    for slot in range(start, stop, LANES):
        xs, ys, zs = load(lists, slot)
        low = simd.minimum(xs, low[0]), simd.minimum(ys, low[1]), simd.minimum(zs, low[2])
        high = simd.maximum(xs, high[0]), simd.maximum(ys, high[1]), simd.maximum(zs, high[2])
    return (
        (simd.lowest_lane(low[0]), simd.lowest_lane(low[1]), simd.lowest_lane(low[2])),
        (simd.highest_lane(high[0]), simd.highest_lane(high[1]), simd.highest_lane(high[2])),
    )


@helper
def least_scores(metric: int, point: Triple, low: Triple, high: Triple) -> Any:
    """The score to the nearest position in a box, for one point or for lanes."""
    nearest = (
        simd.minimum(simd.maximum(point[0], low[0]), high[0]),
        simd.minimum(simd.maximum(point[1], low[1]), high[1]),
        simd.minimum(simd.maximum(point[2], low[2]), high[2]),
    )
    return scores_to(metric, point, nearest)


@helper
def greatest_scores(metric: int, lanes: Triple, low: Triple, high: Triple) -> Any:
    """The score to the farthest corner of a box."""
    return score(
        metric,
        simd.maximum(lanes[0] - low[0], simd.splat(high[0]) - lanes[0]),
        simd.maximum(lanes[1] - low[1], simd.splat(high[1]) - lanes[1]),
        simd.maximum(lanes[2] - low[2], simd.splat(high[2]) - lanes[2]),
    )


@helper
def all_in_reach(
    lists: PointLists, start: int, stop: int, metric: int, box: tuple[Triple, Triple], limit: Any
) -> bool:
    """Whether every point of a list is within `limit` of every position in a box."""
    for slot in range(start, stop, LANES):
        if simd.bits(greatest_scores(metric, load(lists, slot), box[0], box[1]) > limit):
            return False
    return True


@kernel
def gather_near(
    points: Array, start: int, stop: int, box: Array, metric: int, limit: float, lists: PointLists
) -> int:
    """List, from slot 0, the points of rows `start` to `stop` within `limit` of a (2, 3) box.

    Returns their number. If that exceeds the room in `lists`, the list is junk.
    """
    low, high = (box[0, 0], box[0, 1], box[0, 2]), (box[1, 0], box[1, 1], box[1, 2])
    room, size = len(lists.rows) - STORE_ROOM, 0
    vector_stop = stop - ((stop - start) & (LANES - 1))
    for row in range(start, vector_stop, LANES):
        lanes = simd.load_xyz(points, row)
        keep = simd.bits(least_scores(metric, lanes, low, high) <= limit)
        if keep:
            append(lists, min(size, room), lanes, simd.lane_numbers() + row, keep)
            size += simd.popcount(keep)
    for row in range(vector_stop, stop):
        point, slot = (points[row, 0], points[row, 1], points[row, 2]), min(size, room)
        lists.xyz[0, slot], lists.xyz[1, slot], lists.xyz[2, slot] = point
        lists.rows[slot] = row
        size += least_scores(metric, point, low, high) <= limit
    close(lists, min(size, room))
    return size


@helper
def gather_inside(points: Array, start: int, stop: int, box: Array, lists: PointLists) -> int:
    """As `gather_near`, for the points in the box or on its faces."""
    return gather_near(points, start, stop, box, int64(LINF), np.float64(0), lists)
