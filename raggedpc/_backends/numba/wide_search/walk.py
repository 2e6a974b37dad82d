"""Each query walks a tree whose boxes have the points' width: for large clouds of few columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends import wide_tree
from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.kdtree.nearest import take_best
from raggedpc._backends.numba.index.kdtree.tree import LEAF_SIZE, children_of
from raggedpc._backends.numba.index.kdtree.walk import Path, depth_first, new_path
from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._backends.numba.sorting.by_heap import Heap, precedes, replace_top, sort_heap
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


class _Tree(NamedTuple):
    """As `kdtree.tree.Tree`, with D rows of coordinates and 2 D of boxes."""

    coordinates: Array
    indices: Array
    level_starts: Array
    boxes: Array
    lowest_indices: Array


class _Query(NamedTuple):
    point: Array
    start: int
    stop: int
    excluded: int
    limit: float
    mode: int


def walker(points: Array, row_splits: Array, is_self: bool) -> Callable[[Task], None]:
    """A function that runs a task."""
    tree = _build_tree(points, row_splits)

    def run(task: Task) -> None:
        total = len(task.sizes)
        rows = tree.indices[:total] if is_self else np.arange(total, dtype=np.int32)
        room = STORE_ROOM + (0 if task.mode == COUNT else int(task.sizes.max()))

        def walk(start: int, stop: int) -> None:
            heap = np.empty(room, points.dtype), np.empty(room, np.int32)
            _walk_each(tree, task, rows[start:stop], new_path(points.dtype), *heap)

        for_spans(walk, total, total * WALK_STEPS)

    return run


def _build_tree(points: Array, row_splits: Array) -> _Tree:
    columns, indices = wide_tree.in_tree_order(points, row_splits, LEAF_SIZE)
    boxes, lowest = [], []
    for level in wide_tree.levels(columns, indices, LEAF_SIZE, LANES):
        boxes.append(wide_tree.in_runs(level.boxes, LANES).swapaxes(0, 1))
        lowest.append(wide_tree.in_runs(level.lowest_indices, LANES)[0])
        if len(lowest[-1]) == 1:
            break
    return _Tree(
        np.ascontiguousarray(np.pad(columns, [(0, 0), (0, LEAF_SIZE)])),
        np.pad(indices, (0, LEAF_SIZE), constant_values=MAX_INT32),
        np.cumsum([0, *map(len, boxes)]),
        np.ascontiguousarray(np.concatenate(boxes)),
        np.concatenate(lowest),
    )


@helper
def _admit(tree: _Tree, query: _Query, heap: Heap, path: Path, level: int, parent: int) -> int:
    boxes, width = tree.boxes[tree.level_starts[level] + parent], len(query.point)
    nearest = zero = simd.splat(boxes.dtype.type(0))
    for axis in range(width):
        below = simd.load(boxes, (axis, 0)) - query.point[axis]
        above = simd.splat(query.point[axis]) - simd.load(boxes, (width + axis, 0))
        gap = simd.maximum(simd.maximum(below, above), zero)
        nearest = nearest + gap * gap
    path.pending[level] = simd.bits(children_of(query, level, parent)[1] & (nearest <= query.limit))
    simd.store(path.nearest, (level, 0), zero if query.mode == FIRST else nearest)
    return 0


@helper
def _offer(tree: _Tree, query: _Query, heap: Heap, leaf: int) -> int:
    """For the first pairs, all scores within the limit rank as 0."""
    keys, indices, size = heap
    count, zero = 0, simd.splat(keys.dtype.type(0))
    for position in range(leaf * LEAF_SIZE, (leaf + 1) * LEAF_SIZE, LANES):
        scores, own = zero, simd.load(tree.indices, position)
        for axis in range(len(query.point)):
            offsets = simd.load(tree.coordinates, (axis, position)) - query.point[axis]
            scores = scores + offsets * offsets
        is_own = (own >= query.start) & (own < query.stop) & (own != query.excluded)
        rest = simd.bits(is_own & (scores <= (keys[0] if query.mode == NEAREST else query.limit)))
        if query.mode == COUNT:
            count += simd.popcount(rest)
            continue
        simd.store(keys, size, scores if query.mode == NEAREST else zero)
        while rest:
            lane = simd.trailing_zeros(rest)
            key, index = keys[size + lane], tree.indices[position + lane]
            if precedes(key, index, keys[0], indices[0]):
                replace_top(keys, indices, size, key, index)
            rest &= rest - 1
    return count


_walk = depth_first(_admit, take_best, _offer)


@kernel
def _walk_each(
    tree: _Tree, task: Task, rows: Array, path: Path, keys: Array, indices: Array
) -> None:
    """Owns the output of `rows`."""
    for at in range(len(rows)):
        allow_interrupt(WALK_STEPS)
        row = np.int64(rows[at])
        size, cloud = task.sizes[row], row_of(task.query_splits, row)
        if size == 0:
            continue
        start, stop, limit = (
            task.point_splits[cloud],
            task.point_splits[cloud + 1],
            limit_of(task, row),
        )
        query = _Query(task.queries[row], start, stop, excluded_by(task, row), limit, task.mode)
        for slot in range(1 if task.mode == COUNT else size):
            keys[slot], indices[slot] = limit, MAX_INT32
        count = _walk(tree, query, (keys, indices, size), size, path)
        if task.mode == COUNT:
            task.sizes[row] = count
            continue
        sort_heap(keys, indices, size)
        for slot in range(size if task.mode == FIRST else 0):
            keys[slot] = _score(task.points[min(indices[slot], stop - 1)], query.point)
        write_row(task, row, keys, indices)


@helper
def _score(point: Array, query: Array) -> Any:
    score = point.dtype.type(0)
    for axis in range(len(point)):
        offset = point[axis] - query[axis]
        score += offset * offset
    return score
