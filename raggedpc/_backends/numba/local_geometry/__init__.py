"""The shape of each neighbourhood: collect its coordinates, and hand them to `covariance`."""

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index import point_lists
from raggedpc._backends.numba.index.nearest.packets import MAX_K
from raggedpc._backends.numba.index.nearest.search import visit_own_rows
from raggedpc._backends.numba.index.range_walk.walk import Leaf, Walk, Walks, next_leaf
from raggedpc._backends.numba.index.scores import L2
from raggedpc._backends.numba.local_geometry.covariance import (
    COLUMNS,
    COUNT,
    measure,
    measure_lanes,
    new_neighbors,
    new_table,
    solve,
    write,
)
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_row_spans
from raggedpc._backends.numba.simd import LANES, prefetch
from raggedpc._backends.protocol.ball import Ball
from raggedpc._backends.protocol.local_geometry import Shapes
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits

_WORK_PER_ROW = 32
# In a shuffled cloud every neighbour misses the cache. This many loads hide the wait.
_PAIRS_AHEAD = 48
# Sharing a result makes `solve` run on fewer columns, which pays only for more queries than this.
_MOST_UNSHARED = 8


def describe_rows(points: Array, indices: Array, row_splits: Array, out: Shapes) -> None:
    longest, epsilon = int(counts_from_splits(row_splits).max()), float(np.finfo(points.dtype).eps)

    def describe(start: int, stop: int) -> None:
        scratch = new_neighbors(longest * LANES), new_table()
        splits, owners = row_splits[start : stop + 1], np.arange(start, stop, dtype=np.int32)
        _describe_rows(readonly(points), indices, splits, owners, epsilon, *scratch, out)

    for_row_spans(describe, row_splits, len(out.counts) * _WORK_PER_ROW + len(indices))


def describe_nearest(
    points: Array, row_splits: Array, k: int, ball: Ball | None, out: Shapes
) -> bool:
    if k > MAX_K:
        return False
    epsilon = float(np.finfo(points.dtype).eps)

    def describe(owners: Array, pairs: Pairs) -> None:
        rows, neighbors = (pairs.indices, pairs.row_splits, owners), new_neighbors(k * LANES)
        _describe_rows(readonly(points), *rows, epsilon, neighbors, new_table(), out)

    visit_own_rows(points, row_splits, k, np.inf if ball is None else float(ball.limit), describe)
    return True


def describe_balls(points: Array, row_splits: Array, ball: Ball, out: Shapes) -> None:
    epsilon = float(np.finfo(points.dtype).eps)
    everyone = Queries(points, row_splits, np.array([ball.limit]), "L2", 0, False)
    walks = Walks(points, row_splits, everyone)

    def describe(walk: Walk) -> None:
        neighbors = new_neighbors(walks.num_candidates(walk.tile))
        _describe_balls(walk, epsilon, neighbors, new_table(), np.empty(COLUMNS, np.int32), out)

    walks.run(describe)


@kernel
def _describe_rows(
    points: Array,
    indices: Array,
    row_splits: Array,
    owners: Array,
    epsilon: float,
    neighbors: Array,
    table: Array,
    out: Shapes,
) -> None:
    """A call owns the output of the rows' `owners`."""
    for first in range(0, len(owners), COLUMNS):
        columns = min(COLUMNS, len(owners) - first)
        for at in range(0, columns, LANES):
            splits = row_splits[first + at : first + at + LANES + 1]
            longest = _gather_lanes(points, indices, splits, neighbors, table[COUNT, at:])
            measure_lanes(neighbors, longest, epsilon, table, at)
        _flush(table, owners[first:], columns, out)


@helper
def _gather_lanes(
    points: Array, indices: Array, splits: Array, neighbors: Array, counts: Array
) -> int:
    """Give each row a lane, and the last row those left over. Returns the longest one's length."""
    longest = 0
    for row in range(len(splits) - 1):
        longest = max(longest, splits[row + 1] - splits[row])
    last_start = len(indices) - longest
    for lane in range(LANES):
        row = min(lane, len(splits) - 2)
        begin, end = splits[row], splits[row + 1]
        counts[lane] = end - begin
        own, ahead = indices[begin:end], indices[min(begin + _PAIRS_AHEAD, last_start) :]
        for slot in range(np.uint64(longest)):
            prefetch(points, ahead[slot])
            point = np.uint32(own[min(slot, np.uint64(len(own) - 1))])
            for axis in range(3):
                neighbors[axis, slot * np.uint64(LANES) + np.uint64(lane)] = points[point, axis]
    return longest


@kernel
def _describe_balls(
    walk: Walk, epsilon: float, neighbors: Array, table: Array, owners: Array, out: Shapes
) -> None:
    """A call owns the output of its tile's queries. `owners` has the query of each column."""
    columns = 0
    while True:
        leaf = next_leaf(walk)
        is_last = leaf.query_start == leaf.query_stop
        is_shared = _is_one_crowd(walk, leaf)
        for place in range(leaf.query_start, leaf.query_stop):
            allow_interrupt(leaf.stop - leaf.start + _WORK_PER_ROW)
            if columns == COLUMNS:
                columns = _flush(table, owners, columns, out)
            measure(neighbors, _collect(walk, leaf, place, neighbors), epsilon, table, columns)
            owners[columns] = walk.queries.rows[place]
            columns += 1
            if is_shared:
                break
        if is_shared or is_last:
            last_column = columns - 1
            columns = _flush(table, owners, columns, out)
            for place in range(leaf.query_start, leaf.query_stop):
                write(table, last_column, out, walk.queries.rows[place])
        if is_last:
            return


@helper
def _is_one_crowd(walk: Walk, leaf: Leaf) -> bool:
    """Whether there are many queries, and all have the same neighbours."""
    if leaf.query_stop - leaf.query_start <= _MOST_UNSHARED:
        return False
    box = point_lists.bounds(walk.queries, leaf.query_start, leaf.query_stop)
    return point_lists.all_in_reach(
        walk.candidates, leaf.start, leaf.stop, walk.metric, box, walk.largest_limit
    )


@helper
def _collect(walk: Walk, leaf: Leaf, place: int, neighbors: Array) -> int:
    """Pack the neighbours of the query at `place`, and return their number."""
    query, limit, count = point_lists.point_at(walk.queries, place), walk.limits[0], 0
    for slot in range(leaf.start, leaf.stop, LANES):
        lanes = point_lists.load(walk.candidates, slot)
        keep = simd.bits(point_lists.scores_to(np.int64(L2), lanes, query) <= limit)
        for axis in range(3):
            simd.store(neighbors, (axis, count), simd.compress(lanes[axis], keep))
        count += simd.popcount(keep)
    return count


@helper
def _flush(table: Array, owners: Array, columns: int, out: Shapes) -> int:
    """Finish the waiting columns, and return how many are left."""
    solve(table, columns)
    for column in range(columns):
        write(table, column, out, owners[column])
    return 0
