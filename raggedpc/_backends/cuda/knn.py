"""The k nearest points, a warp for each query: count, then fill."""

from typing import Any

import numpy as np

from raggedpc._backends.cuda.kdtree import Tree, build_tree
from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from raggedpc._backends.pairs import allocate_pairs
from raggedpc._backends.protocol.pairs import METRICS, Pairs, Queries
from raggedpc._basics.devices import namespace

__all__ = ["build_tree", "knn"]

_count_nearest = Kernel("knn.cu", "count_nearest", REALS)
_fill_nearest = Kernel("knn.cu", "fill_nearest", REALS, INDICES)


def knn(tree: Tree, queries: Queries, k: int, index_dtype: np.dtype[Any]) -> Pairs:
    real, total = queries.points.dtype, len(queries.points)
    search = (
        *tree,
        queries.points,
        total,
        queries.row_splits,
        len(queries.row_splits) - 1,
        queries.limits,
        int(len(queries.limits) > 1),
        METRICS.index(queries.metric),
    )
    counts = namespace(queries.points).empty(total, np.int64)
    _count_nearest[real](*search, queries.exclude_self, k, counts, warps=total)
    pairs = allocate_pairs(counts, index_dtype, real)
    first_excluded = queries.first_point if queries.exclude_self else -1
    _fill_nearest[real, index_dtype](
        *search, first_excluded, pairs.row_splits, pairs.indices, pairs.scores, warps=total
    )
    return pairs
