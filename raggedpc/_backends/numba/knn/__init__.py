"""The k nearest points: count each row, then fill it.

Queries are visited in the tree's order. Neighbouring queries then share cached boxes, and each
row's reach is a good guess for the next. The guess changes the work, never the answer.
"""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.numba.index.kdtree.counting import count_within
from raggedpc._backends.numba.index.kdtree.nearest import home_position, walk_nearest
from raggedpc._backends.numba.index.kdtree.tree import LEAF_SIZE, Query, Tree, build_tree
from raggedpc._backends.numba.index.kdtree.walk import Path, new_path
from raggedpc._backends.numba.knn.guessing import (
    MAX_ROW,
    Candidates,
    guess_nearest,
    most_sorted,
    new_candidates,
)
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.runtime.threads import for_each, for_spans, threads_for
from raggedpc._backends.numba.simd import prefetch
from raggedpc._backends.pairs import allocate_pairs
from raggedpc._backends.protocol.pairs import METRICS, Pairs, Queries
from raggedpc._basics.coordinates import require_finite
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits, spread

__all__ = ["build_tree", "knn"]

_WORK_PER_DESCENT = 32
_WORK_PER_PAIR = 4
# Jobs of about a millisecond, so that no thread waits long for the last one.
_WORK_PER_JOB = 1 << 18
# The reach of k neighbours varies by about 1 / sqrt(k). A guess allows this many times that.
_GUESS_MARGIN = 3.0
# Rows are visited in no order that the CPU could foresee. Memory answers within this many queries.
_LOOKAHEAD = 2


class _Queries(NamedTuple):
    """`Queries`, in types that are the same for every call."""

    points: Array
    row_splits: Array
    limits: Array
    metric: int
    first_excluded: int
    """Query i leaves out the point this far after i, unless it is negative."""


class _Output(NamedTuple):
    """`Pairs`, likewise: of the int32 and the int64 indices, those not wanted are empty."""

    row_splits: Array
    scores: Array
    narrow_indices: Array
    wide_indices: Array


def knn(tree: Tree, queries: Queries, k: int, index_dtype: np.dtype[Any]) -> Pairs:
    # A batch shares its user's array, and a NaN written there since would lead out of the tree.
    require_finite(queries.points, queries.row_splits, "points")
    first_point = queries.first_point
    typed = _Queries(
        readonly(queries.points),
        readonly(queries.row_splits),
        readonly(queries.limits),
        METRICS.index(queries.metric),
        first_point if queries.exclude_self and first_point is not None else -1,
    )
    order = _visiting_order(tree, typed, first_point)
    counts = _row_lengths(tree, typed, order, k)
    real, longest = queries.points.dtype, int(counts.max())
    pairs = allocate_pairs(counts, index_dtype, real)
    indices = [
        pairs.indices if index_dtype == dtype else np.empty(0, dtype)
        for dtype in (np.int32, np.int64)
    ]
    output = _Output(pairs.row_splits, pairs.scores, *indices)

    def fill(rows: Array) -> None:
        room = most_sorted.py_func(longest)
        row = np.empty(room, real), np.empty(room, np.int32)
        scratch = new_candidates(longest, real), new_path(real), *row
        _fill(tree, typed, rows, k, *scratch, output)

    work = len(order) * _WORK_PER_DESCENT + len(pairs.indices) * _WORK_PER_PAIR
    threads = threads_for(work)
    step = -(-len(order) // (1 if threads == 1 else threads + work // _WORK_PER_JOB))
    for_each(fill, [order[start : start + step] for start in range(0, len(order), step)], threads)
    return pairs


def _visiting_order(tree: Tree, queries: _Queries, first_point: int | None) -> Array:
    total = len(queries.points)
    if first_point is None:
        homes = np.empty(total, np.int32)
        work = total * _WORK_PER_DESCENT
        for_spans(lambda start, stop: _locate(tree, queries, start, stop, homes), total, work)
    elif total == len(tree.positions):
        return tree.indices[:total]
    else:
        homes = tree.positions[first_point : first_point + total]
    # Sorting packed integers is several times as fast as a stable argsort.
    keys = homes.astype(np.int64) << 32
    keys |= np.arange(total)
    keys.sort()
    return keys.astype(np.int32)


def _row_lengths(tree: Tree, queries: _Queries, order: Array, k: int) -> Array:
    if queries.limits.min() == np.inf:
        available = counts_from_splits(tree.row_splits) - (queries.first_excluded >= 0)
        return spread(np.minimum(available, k), queries.row_splits, len(order))
    counts = np.empty(len(order), np.int64)

    def count(start: int, stop: int) -> None:
        _count(tree, queries, order[start:stop], k, new_path(queries.points.dtype), counts)

    for_spans(count, len(order), len(order) * _WORK_PER_DESCENT)
    return counts


@helper
def _load(tree: Tree, queries: _Queries, row: int, cloud: int) -> tuple[Query, Any, int]:
    """A query, its limit and its cloud, which is likely the `cloud` of the query before."""
    if not queries.row_splits[cloud] <= row < queries.row_splits[cloud + 1]:
        cloud = row_of(queries.row_splits, row)
    x, y, z = queries.points[row, 0], queries.points[row, 1], queries.points[row, 2]
    start, stop = tree.row_splits[cloud], tree.row_splits[cloud + 1]
    excluded = queries.first_excluded + row if queries.first_excluded >= 0 else -1
    limit = queries.limits[min(row, len(queries.limits) - 1)]
    return Query(x, y, z, start, stop, excluded, queries.metric), limit, cloud


@kernel
def _locate(tree: Tree, queries: _Queries, start: int, stop: int, homes: Array) -> None:
    cloud = np.int64(0)
    for row in range(start, stop):
        query, _, cloud = _load(tree, queries, row, cloud)
        homes[row] = home_position(tree, query) if query.start < query.stop else query.start


@kernel
def _count(tree: Tree, queries: _Queries, rows: Array, k: int, path: Path, counts: Array) -> None:
    """A call owns the counts of `rows`."""
    cloud = np.int64(0)
    for at in range(len(rows)):
        row, later = np.int64(rows[at]), rows[min(at + 4 * _LOOKAHEAD, len(rows) - 1)]
        prefetch(queries.points, later)
        prefetch(counts, later)
        allow_interrupt(WALK_STEPS)
        query, limit, cloud = _load(tree, queries, row, cloud)
        counts[row] = 0
        if query.start < query.stop:
            # A box counts whole, so the query's own point is counted and then taken off.
            own = np.int64(query.excluded >= 0)
            query = Query(query.x, query.y, query.z, query.start, query.stop, -1, query.metric)
            # It is not found if it has been moved since the tree was built.
            counts[row] = max(count_within(tree, query, limit, k + own, path) - own, 0)


@kernel
def _fill(
    tree: Tree,
    queries: _Queries,
    rows: Array,
    k: int,
    candidates: Candidates,
    path: Path,
    row_scores: Array,
    row_indices: Array,
    output: _Output,
) -> None:
    """A call owns the output of `rows`, and the four scratch arguments that follow `k`."""
    last_query, _, cloud = _load(tree, queries, np.int64(rows[0]), np.int64(0))
    reach, last_size = np.inf, 0
    margin = 1 + _GUESS_MARGIN / np.sqrt(k)
    for at in range(len(rows)):
        if at + 2 * _LOOKAHEAD < len(rows):
            _prefetch_rows(queries, output, rows[at + _LOOKAHEAD], rows[at + 2 * _LOOKAHEAD])
        row = np.int64(rows[at])
        first = output.row_splits[row]
        size = output.row_splits[row + 1] - first
        if size == 0:
            continue
        query, limit, cloud = _load(tree, queries, row, cloud)
        allow_interrupt(WALK_STEPS + size)
        hinted = size <= last_size
        takes_all = size < k or query.stop - query.start <= LEAF_SIZE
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
def _prefetch_rows(queries: _Queries, output: _Output, soon: int, later: int) -> None:
    """The input of one row, and both ends of the output of one whose input has arrived."""
    prefetch(queries.points, later)
    prefetch(output.row_splits, later)
    for slot in (output.row_splits[soon], output.row_splits[soon + 1] - 1):
        prefetch(output.scores, slot)
        if len(output.narrow_indices):
            prefetch(output.narrow_indices, slot)
        else:
            prefetch(output.wide_indices, slot)


@helper
def _write(row: Array, size: int, output: Array, first: int) -> None:
    for slot in range(np.uint64(size)):
        output[np.uint64(first) + slot] = row[slot]
