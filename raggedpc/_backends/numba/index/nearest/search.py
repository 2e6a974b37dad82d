"""The k nearest points: count each row, then fill it.

Queries are visited in a k-d tree's order, so that neighbouring ones can share their work: in
`packets` where they are dense enough, and otherwise `singly`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from raggedpc._backends.numba.index.kdtree.ordering import order_points
from raggedpc._backends.numba.index.kdtree.tree import Tree, build_tree
from raggedpc._backends.numba.index.nearest import packets, singly
from raggedpc._backends.numba.index.nearest.task import Output, Task
from raggedpc._backends.numba.index.point_lists import PointLists
from raggedpc._backends.numba.index.scores import L2
from raggedpc._backends.numba.runtime.compiling import readonly
from raggedpc._backends.numba.runtime.counts import add_up_counts
from raggedpc._backends.numba.runtime.threads import for_each, threads_for
from raggedpc._backends.numba.simd import LANES
from raggedpc._backends.pairs import allocate_rows
from raggedpc._backends.protocol.pairs import METRICS, Pairs, Queries
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits, spread

_WORK_PER_DESCENT = 16
_WORK_PER_PAIR = 2
# Jobs of about a millisecond, so that no thread waits long for the last one.
_WORK_PER_JOB = 1 << 18
# With more points than this to a query, the queries of a packet share too few of them.
_SPARSEST_PACKETS = 32
# These stay in a cache.
_PAIRS_PER_RUN = 1 << 16
_NO_INDICES = np.empty(0, np.int32), np.empty(0, np.int64)


def knn(tree: Tree, queries: Queries, k: int, index_dtype: np.dtype[Any]) -> Pairs:
    task, total, real = _as_task(tree, queries, k), len(queries.points), queries.points.dtype
    row_splits = np.zeros(total + 1, np.int64)
    if queries.limits.min() == np.inf:
        available = counts_from_splits(tree.row_splits) - (task.first_excluded >= 0)
        sizes = np.clip(available, 0, k)
        if sizes.min() == sizes.max():
            add_up_counts(row_splits, int(sizes[0]))
        else:
            row_splits[1:] = spread(sizes, queries.row_splits, total)
            add_up_counts(row_splits)
    else:
        _search(tree, task, True, Output(row_splits, np.empty(0, real), *_NO_INDICES))
        add_up_counts(row_splits)
    pairs = allocate_rows(row_splits, int(row_splits[-1]), index_dtype, real)
    indices = [pairs.indices if index_dtype == empty.dtype else empty for empty in _NO_INDICES]
    _search(tree, task, False, Output(row_splits, pairs.scores, *indices))
    return pairs


def visit_own_rows(
    points: Array, row_splits: Array, k: int, limit: float, visit: Callable[[Array, Pairs], None]
) -> None:
    """Call `visit(queries, pairs)`, on several threads, with the L2 rows of nearby points."""
    tree, total, real = build_tree(points, row_splits), len(points), points.dtype
    step = max(_PAIRS_PER_RUN // max(k, LANES) & -LANES, LANES)
    rows_in_run = np.resize(np.arange(step, dtype=np.int32), len(tree.indices))
    limits = readonly(np.full(1, limit, real))
    task = Task(tree.coordinates, rows_in_run, tree.row_splits, limits, L2, -1, k)
    are_full = limit == np.inf and counts_from_splits(row_splits).min() >= k

    def search(start: int) -> None:
        stop = min(start + step, total)
        splits = np.arange(stop - start + 1, dtype=np.int64) * k
        if not are_full:
            _search_span(
                tree, task, start, stop, True, Output(splits, np.empty(0, real), *_NO_INDICES)
            )
            splits.cumsum(out=splits)
        scores, indices = np.empty(splits[-1], real), np.empty(splits[-1], np.int32)
        _search_span(
            tree, task, start, stop, False, Output(splits, scores, indices, _NO_INDICES[1])
        )
        visit(tree.indices[start:stop], Pairs(indices, splits, scores))

    for_each(search, range(0, total, step), threads_for(total * _WORK_PER_DESCENT))


def _as_task(tree: Tree, queries: Queries, k: int) -> Task:
    first_point = queries.first_point
    if first_point is not None and len(queries.points) == len(tree.positions):
        order = PointLists(tree.coordinates, tree.indices)
    else:
        order = order_points(queries.points, queries.row_splits, LANES)
    return Task(
        *order,
        readonly(queries.row_splits),
        readonly(queries.limits),
        METRICS.index(queries.metric),
        first_point if queries.exclude_self and first_point is not None else -1,
        k,
    )


def _search(tree: Tree, task: Task, counts: bool, output: Output) -> None:
    """Count the rows, or fill them."""
    total = len(output.row_splits) - 1

    def search(start: int) -> None:
        _search_span(tree, task, start, min(start + step, total), counts, output)

    work = total * _WORK_PER_DESCENT + len(output.scores) * _WORK_PER_PAIR
    threads = threads_for(work)
    step = -(-total // (1 if threads == 1 else threads + work // _WORK_PER_JOB))
    step += -step % LANES
    for_each(search, range(0, total, step), threads)


def _search_span(
    tree: Tree, task: Task, start: int, stop: int, counts: bool, output: Output
) -> None:
    are_dense = len(tree.positions) <= _SPARSEST_PACKETS * task.row_splits[-1]
    places: Array
    if are_dense and task.metric == L2 and task.k <= packets.MAX_K:
        places = packets.search(tree, task, start, stop, counts, output)
    else:
        places = np.arange(start, stop, dtype=np.int32)
    if len(places):
        (singly.count if counts else singly.fill)(tree, task, places, output)
