"""Rows for one query at a time: for any k, any metric, sparse queries and crowds.

Each row's reach is a good guess for the next. The guess changes the work, never the answer.
"""

from typing import Any

import numpy as np

from raggedpc._backends.numba.index.kdtree.counting import count_within
from raggedpc._backends.numba.index.kdtree.nearest import walk_nearest
from raggedpc._backends.numba.index.kdtree.tree import LEAF_SIZE, Query, Tree
from raggedpc._backends.numba.index.kdtree.walk import Path, new_path
from raggedpc._backends.numba.index.nearest.guessing import (
    MAX_ROW,
    Candidates,
    guess_nearest,
    most_sorted,
    new_candidates,
)
from raggedpc._backends.numba.index.nearest.task import Output, Task, prefetch_row
from raggedpc._backends.numba.runtime.compiling import helper, kernel
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._basics.devices import Array

# The reach of k neighbours varies by about 1 / sqrt(k). A guess allows this many times that.
_GUESS_MARGIN = 3.0


def count(tree: Tree, task: Task, places: Array, output: Output) -> None:
    _count(tree, task, places, new_path(tree.boxes.dtype), output.row_splits[1:])


def fill(tree: Tree, task: Task, places: Array, output: Output) -> None:
    rows, real = task.rows[places], tree.boxes.dtype
    longest = int((output.row_splits[1:][rows] - output.row_splits[rows]).max())
    room = most_sorted.py_func(longest)
    row = np.empty(room, real), np.empty(room, np.int32)
    _fill(tree, task, places, new_candidates(longest, real), new_path(real), *row, output)


@helper
def _load(tree: Tree, task: Task, place: int, cloud: int) -> tuple[Query, Any, int]:
    """A query, its limit and its cloud, which is likely the `cloud` of the query before."""
    if not task.row_splits[cloud] <= place < task.row_splits[cloud + 1]:
        cloud = row_of(task.row_splits, place)
    xyz, row = task.coordinates, task.rows[place]
    x, y, z = xyz[0, place], xyz[1, place], xyz[2, place]
    start, stop = tree.row_splits[cloud], tree.row_splits[cloud + 1]
    excluded = task.first_excluded + row if task.first_excluded >= 0 else -1
    limit = task.limits[min(row, len(task.limits) - 1)]
    return Query(x, y, z, start, stop, excluded, task.metric), limit, cloud


@kernel
def _count(tree: Tree, task: Task, places: Array, path: Path, counts: Array) -> None:
    """A call owns the counts of its places' rows."""
    cloud = np.int64(0)
    for at in range(len(places)):
        allow_interrupt(WALK_STEPS)
        query, limit, cloud = _load(tree, task, np.int64(places[at]), cloud)
        row = task.rows[places[at]]
        if query.start < query.stop:
            # A box counts whole, so the query's own point is counted and then taken off.
            own = np.int64(query.excluded >= 0)
            query = Query(query.x, query.y, query.z, query.start, query.stop, -1, query.metric)
            # It is not found if it has been moved since the tree was built.
            counts[row] = max(count_within(tree, query, limit, task.k + own, path) - own, 0)


@kernel
def _fill(
    tree: Tree,
    task: Task,
    places: Array,
    candidates: Candidates,
    path: Path,
    row_scores: Array,
    row_indices: Array,
    output: Output,
) -> None:
    """A call owns the output of its places' rows, and the four scratch arguments after them."""
    last_query, _, cloud = _load(tree, task, np.int64(places[0]), np.int64(0))
    reach, last_size = np.inf, 0
    margin = 1 + _GUESS_MARGIN / np.sqrt(task.k)
    for at in range(len(places)):
        row = np.int64(task.rows[places[at]])
        first = output.row_splits[row]
        size = output.row_splits[row + 1] - first
        if size == 0:
            continue
        query, limit, cloud = _load(tree, task, np.int64(places[at]), cloud)
        prefetch_row(output, first, size)
        allow_interrupt(WALK_STEPS + size)
        hinted = size <= last_size
        takes_all = size < task.k or query.stop - query.start <= LEAF_SIZE
        guess = np.inf if takes_all else reach * margin
        if hinted and query == last_query:
            pass  # a duplicate's row is the start of the last one
        elif size > MAX_ROW or not guess_nearest(
            tree, query, guess, limit, size, candidates, row_scores, row_indices
        ):
            walk_nearest(tree, query, limit, size, hinted, path, row_scores, row_indices)
        reach, last_size, last_query = row_scores[size - 1], size, query
        _write(row_scores, size, output.scores, first)
        if len(output.narrow_indices):
            _write(row_indices, size, output.narrow_indices, first)
        else:
            _write(row_indices, size, output.wide_indices, first)


@helper
def _write(row: Array, size: int, output: Array, first: int) -> None:
    for slot in range(np.uint64(size)):
        output[np.uint64(first) + slot] = row[slot]
