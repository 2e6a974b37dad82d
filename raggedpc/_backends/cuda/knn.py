"""The k nearest points, a warp for each query: count, then fill. See ``kernels/knn.cu``."""

from functools import partial
from typing import Any

import numpy as np

from raggedpc._backends.cuda import kdtree, small_clouds
from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from raggedpc._backends.cuda.search import cloud_queries, count_rows
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array, is_cuda
from raggedpc._basics.waits import ForAnyStream

_count_nearest = Kernel("knn.cu", "count_nearest", REALS)
_fill_nearest = Kernel("knn.cu", "fill_nearest", REALS, INDICES)


class Clouds:
    """Small clouds need no tree. If a large one hides among them, the first search builds it."""

    def __init__(self, points: Array, row_splits: Array) -> None:
        self.batch = points, row_splits
        self.may_be_small = small_clouds.are_likely(*self.batch)
        self._built: ForAnyStream[kdtree.Tree] | None = None
        if not self.may_be_small:
            self.tree(None)

    def tree(self, largest_cloud: int | None) -> kdtree.Tree:
        """Ready on the current stream. Threads that meet here build equal trees."""
        if self._built is None:
            self._built = ForAnyStream(kdtree.build_tree(*self.batch, largest_cloud), self.batch[0])
            self.may_be_small = False
        return self._built.get()


def build_tree(points: Array, row_splits: Array) -> Any:
    return Clouds(points, row_splits)


def knn(tree: Any, queries: Queries, k: int, index_dtype: np.dtype[Any]) -> Pairs:
    clouds: Clouds = tree
    real, total = queries.points.dtype, len(queries.points)
    # Without a limit, the rows' lengths follow from the clouds' sizes.
    is_unlimited = not is_cuda(queries.limits) and queries.limits[0] == np.inf
    rows = None
    if is_unlimited or clouds.may_be_small:
        scan = small_clouds.Scan(*clouds.batch, queries)
        rows = scan.count(k)
        if not rows.largest_cloud:
            return scan.fill_nearest(rows.allocate(index_dtype, real))

    search = *clouds.tree(None if rows is None else rows.largest_cloud), *cloud_queries(queries)
    if rows is None or not is_unlimited:
        rows = count_rows(queries, partial(_count_nearest[real], *search, k, warps=total))
    pairs = rows.allocate(index_dtype, real)
    output = pairs.row_splits, pairs.indices, pairs.scores
    _fill_nearest[real, index_dtype](*search, *output, warps=total)
    return pairs
