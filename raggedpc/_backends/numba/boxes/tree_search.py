"""Each box walks the k-d tree, testing a vector of nodes or points at a time.

A node that the box covers is counted at once. It is entered only while its lowest index can still
be among those wanted, so pooling a huge box costs its faces and its samples, not its volume.

Scanners deliver neighbours one after another, and a few boxes repay no sorting anyway. So the first
tree leaves the points in their order, which also finds each row in order. Only if walking that one
proves dearer than sorting do the remaining boxes get a sorted tree. The answers are the same.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.boxes.frames import Box, box_at, contains
from raggedpc._backends.numba.boxes.lowest_points import (
    keep_lowest,
    write_row,
)
from raggedpc._backends.numba.index.kdtree.tree import (
    LEAF_SIZE,
    Tree,
    build_tree,
    children_of,
    root,
    span_bits,
)
from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.runtime.interrupts import allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES, STORE_ROOM, append
from raggedpc._backends.numba.sorting.distinct import allocate_bitmap, sort_distinct
from raggedpc._backends.protocol.boxes import Boxes
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits

# Points collected beyond twice those wanted before the highest are dropped: they fit the L1 cache.
_SPARE_ROOM = 2048
_WORK_PER_BOX = 256
# Nodes entered in one loop, in which no branch or load waits for the node before.
_BATCH = 16
# Runs of up to this many times N / M points stay unordered. A box meets only a few that it does
# not cover, so all boxes together test a few times N points: less work than another halving.
_RUN_PER_SHARE = 4
# A step of a walk tests one leaf, or one node's children. Sorting costs about this much,
_STEPS_PER_POINT = 2
# and a walk of the sorted tree this much.
_STEPS_PER_BOX = 32
# Walks may run ahead of their allowance by one part in this many, as a few boxes are always dear.
_ADVANCE = 16
_UNKNOWN = -1


class _Plan(NamedTuple):
    by_index: bool
    """Whether positions are indices. If so, a span of boxes stops once it is out of steps."""
    allowance: int
    """The steps for each box, besides one for each leaf's worth of points that it lists."""
    advance: int


class TreeSearch:
    """Some boxes and their clouds, with the tree that has served last."""

    def __init__(self, points: Array, row_splits: Array, boxes: Boxes) -> None:
        self.points, self.boxes = points, boxes
        self.largest_cloud = int(counts_from_splits(row_splits).max())
        self.tree = build_tree(points, row_splits, 1 << len(points).bit_length())
        self.is_sorted = False

    def fill(self, rows: Array, row_splits: Array) -> Array:
        """Fill each box's row, of any length, with its lowest points. Returns the true counts."""
        counts = np.full(len(self.boxes.frames), _UNKNOWN, np.int64)
        self._walk_unknown(rows, row_splits, counts)
        if counts.min() == _UNKNOWN:
            run_size = _RUN_PER_SHARE * len(self.points) // len(counts)
            shortest = max(LEAF_SIZE, 1 << run_size.bit_length() >> 1)
            cloud_splits = self.tree.row_splits
            del self.tree  # the new one can take its memory
            self.tree = build_tree(self.points, cloud_splits, shortest)
            self.is_sorted = True
            self._walk_unknown(rows, row_splits, counts)
        return counts

    def _walk_unknown(self, rows: Array, row_splits: Array, counts: Array) -> None:
        longest_row = int(counts_from_splits(row_splits).max())
        room = (
            min(2 * longest_row, self.largest_cloud) + _SPARE_ROOM + _BATCH * LEAF_SIZE + STORE_ROOM
        )
        allowance = _STEPS_PER_BOX + _STEPS_PER_POINT * len(self.points) // len(counts)
        plan = _Plan(not self.is_sorted, allowance, allowance * len(counts) // _ADVANCE)
        out_of_steps = threading.Event()

        def task(first: int, last: int) -> None:
            if out_of_steps.is_set():
                return
            found, bitmap = np.empty(room, np.int32), allocate_bitmap(self.largest_cloud)
            levels = len(self.tree.level_starts)
            queues = np.empty((levels, _BATCH * LANES + STORE_ROOM), np.int32)
            ends = np.empty((levels, 2), np.int64)
            results, scratch = (rows, row_splits, counts), (found, bitmap, queues, ends)
            _search_span(self.tree, self.boxes, plan, first, last, *results, *scratch)
            if counts[last - 1] == _UNKNOWN:
                out_of_steps.set()

        for_spans(task, len(counts), len(counts) * _WORK_PER_BOX + len(rows))


@kernel
def _search_span(
    tree: Tree,
    boxes: Boxes,
    plan: _Plan,
    first: int,
    last: int,
    rows: Array,
    row_splits: Array,
    counts: Array,
    found: Array,
    bitmap: tuple[Array, Array],
    queues: Array,
    ends: Array,
) -> None:
    """A call owns the rows and counts of its boxes, and the scratch arrays."""
    cloud, credit = row_of(boxes.row_splits, first), plan.advance
    for number in range(first, last):
        if plan.by_index and credit < 0:
            return
        if counts[number] != _UNKNOWN:
            continue
        while boxes.row_splits[cloud + 1] <= number:
            cloud += 1
        start, stop = tree.row_splits[cloud], tree.row_splits[cloud + 1]
        row = rows[row_splits[number] : row_splits[number + 1]]
        count = size = steps = 0
        if start < stop:
            box = box_at(boxes, number, start, stop)
            count, size, steps = _walk(tree, plan.by_index, box, len(row), found, queues, ends)
        counts[number] = count
        if not plan.by_index:
            sort_distinct(found, size, start, stop, bitmap)
        write_row(found, size, row)
        allow_interrupt(LEAF_SIZE * steps + len(row) + 1)
        credit += plan.allowance + size // LEAF_SIZE - steps


@helper
def _walk(
    tree: Tree, by_index: bool, box: Box, wanted: int, found: Array, queues: Array, ends: Array
) -> tuple[int, int, int]:
    """Count the box's points, and leave at least the `wanted` lowest in `found`.

    Returns the count, the number left in `found`, and the steps taken.

    `queues[level]` holds nodes of that level to enter, from `ends[level, 0]` to `ends[level, 1]`:
    twice the node's number, plus one if its points are counted already. The lowest queue that has
    any goes next, so positions ascend, and equal points come in order of index.
    """
    count = size = steps = 0
    bound = box.stop - 1 if wanted else -1  # no higher index is of use
    below_top, node = root(box)
    level = top = below_top + 1
    queues[top, 0], ends[top, 0], ends[top, 1] = 2 * node, 0, 1
    while level <= top:
        first, last = ends[level, 0], min(ends[level, 0] + _BATCH, ends[level, 1])
        ends[level, 0], steps = last, steps + last - first
        batch = queues[level, first:last]
        if first == last:
            level += 1
        elif level:
            level -= 1
            covered, ends[level, 1] = _enter_parents(tree, box, level, batch, bound, queues[level])
            count, ends[level, 0] = count + covered, 0
        else:
            for at in range(len(batch)):
                inside, size = _collect_leaf(tree, batch[at] >> 1, box, bound, found, size)
                count += inside * (~batch[at] & 1)
            if by_index:
                bound = bound if size < wanted else -1
            elif size > 2 * wanted + _SPARE_ROOM:
                size, bound = keep_lowest(found, size, wanted, box.start, bound)
    if not by_index:
        size = keep_lowest(found, size, wanted, box.start, bound)[0]
    return count, size, steps


@helper
def _enter_parents(
    tree: Tree, box: Box, level: int, parents: Array, bound: int, queue: Array
) -> tuple[int, int]:
    """Queue their children of `level`. Returns the points newly counted, and the queue's length."""
    count = length = 0
    for at in range(len(parents)):
        parent = parents[at] >> 1
        group = tree.level_starts[level] + parent
        nodes, own = children_of(box, level, parent)
        reached, covered = _classify(tree.boxes, group, box, own)
        count += _count_positions(box, level, parent, simd.bits(covered)) * (~parents[at] & 1)
        useful = simd.load(tree.lowest_indices, (group, 0)) <= bound
        entries = simd.select(covered, nodes + nodes + 1, nodes + nodes)
        length = append(queue, length, entries, simd.bits(reached & (useful | ~covered)))
    return count, length


@helper
def _classify(bounds: Array, group: int, box: Box, own: Any) -> tuple[Any, Any]:
    """Masks of the `own` nodes that may hold a point of the box, and of those it covers."""
    low_a, high_a = _offsets(bounds, group, 0, box.a)
    low_b, high_b = _offsets(bounds, group, box.b_axis, box.b)
    low_up, high_up = _offsets(bounds, group, box.up_axis, box.up)
    least_ac, most_ac = _products(low_a, high_a, box.cos)
    least_as, most_as = _products(low_a, high_a, box.sin)
    least_bc, most_bc = _products(low_b, high_b, box.cos)
    least_bs, most_bs = _products(low_b, high_b, box.sin)
    misses_1, covers_1 = _compare(least_ac + least_bs, most_ac + most_bs, box.half_length)
    misses_2, covers_2 = _compare(least_bc - most_as, most_bc - least_as, box.half_width)
    misses_3, covers_3 = _compare(low_up, high_up, box.half_height)
    return own & ~(misses_1 | misses_2 | misses_3), own & covers_1 & covers_2 & covers_3


@helper
def _offsets(bounds: Array, group: int, axis: int, centre: float) -> tuple[Any, Any]:
    low, high = simd.load(bounds, (group, axis, 0)), simd.load(bounds, (group, 3 + axis, 0))
    return low - centre, high - centre


@helper
def _products(low: Any, high: Any, factor: float) -> tuple[Any, Any]:
    """The least and the greatest product. A minimum of the two could hide a NaN."""
    return (low * factor, high * factor) if factor >= 0 else (high * factor, low * factor)


@helper
def _compare(least: Any, most: Any, half: float) -> tuple[Any, Any]:
    return (least > half) | (most < -half), (least >= -half) & (most <= half)


@helper
def _count_positions(box: Box, level: int, parent: int, children: int) -> int:
    """How many of the cloud's points these children hold. Only the outer two can hold others."""
    span, after_last = span_bits(level), 64 - simd.leading_zeros(np.uint64(children))
    first = (parent * LANES + simd.trailing_zeros(children)) << span
    last = (parent * LANES + after_last) << span
    return (simd.popcount(children) << span) - max(box.start - first, 0) - max(last - box.stop, 0)


@helper
def _collect_leaf(
    tree: Tree, leaf: int, box: Box, bound: int, found: Array, size: int
) -> tuple[int, int]:
    """Append the leaf's points in the box up to `bound`. Returns the count of all, and the size."""
    count = 0
    for offset in range(0, LEAF_SIZE, LANES):
        position = leaf * LEAF_SIZE + offset
        a = simd.load(tree.coordinates, (0, position))
        b = simd.load(tree.coordinates, (box.b_axis, position))
        up = simd.load(tree.coordinates, (box.up_axis, position))
        indices = simd.load(tree.indices, position)
        inside = contains(box, a, b, up) & (indices >= box.start) & (indices < box.stop)
        count += simd.popcount(simd.bits(inside))
        size = append(found, size, indices, simd.bits(inside & (indices <= bound)))
    return count, size
