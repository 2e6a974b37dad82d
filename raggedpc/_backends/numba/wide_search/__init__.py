"""Searches among rows of any width: count each row, then fill it, by a scan or through a tree."""

import numpy as np

from raggedpc._backends import wide_tree
from raggedpc._backends.numba.runtime.compiling import readonly
from raggedpc._backends.numba.wide_search.scan import scanner
from raggedpc._backends.numba.wide_search.task import COUNT, FIRST, NEAREST, Task
from raggedpc._backends.numba.wide_search.walk import walker
from raggedpc._backends.pairs import allocate_pairs
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits, spread


def search(points: Array, row_splits: Array, queries: Queries, k: int, by_score: bool) -> Pairs:
    total = len(queries.points)
    cloud_sizes = spread(counts_from_splits(row_splits), queries.row_splits, total)
    tests = int(cloud_sizes.sum())
    # Putting a point into the tree costs about as much as a query's walk.
    if tests > wide_tree.most_scanned(points.shape[1]) * (total + len(points)) // 2:
        run = walker(points, row_splits, is_self=queries.points is points)
    else:
        run = scanner(points, tests)
    sizes, none = np.minimum(cloud_sizes - queries.exclude_self, k), np.empty(0, np.int64)
    inputs = points, row_splits, queries.points, queries.row_splits, queries.limits
    excluded = (queries.first_point or 0) if queries.exclude_self else -1
    task = Task(*map(readonly, inputs), excluded, COUNT, sizes, none, none, points[:0, 0].copy())  # type: ignore[call-arg]
    if queries.limits.min() < np.inf:
        run(task)
    pairs = allocate_pairs(sizes, none.dtype, points.dtype)
    run(task._replace(mode=NEAREST if by_score else FIRST, **pairs._asdict()))
    return pairs
