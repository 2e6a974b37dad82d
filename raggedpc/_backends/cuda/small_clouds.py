"""Searching small clouds point by point, with no sort: see ``kernels/small_clouds.cu``."""

from functools import partial

from raggedpc._backends import wide_tree
from raggedpc._backends.cuda.launcher import INDICES, REALS, Kernel
from raggedpc._backends.cuda.search import CountedRows, cloud_queries, count_rows
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array

# The grid, too, tests up to this many candidates one by one.
MAX_SCANNED = 1024
_COUNTED_PER_WARP = 4  # as in small_clouds.cu

_count_scanned = Kernel("small_clouds.cu", "count_scanned", REALS)
_scan_for_first = Kernel("small_clouds.cu", "scan_for_first", REALS, INDICES)
_scan_for_nearest = Kernel("small_clouds.cu", "scan_for_nearest", REALS, INDICES)


def most_scanned(width: int) -> int:
    return MAX_SCANNED if width == 3 else wide_tree.most_scanned(width)


def are_likely(points: Array, row_splits: Array) -> bool:
    """Whether the clouds are small on average, which is all that the host knows."""
    return len(points) <= most_scanned(points.shape[1]) * (len(row_splits) - 1)


class Scan:
    """One search. Fill its rows only if their count has found no `largest_cloud`."""

    def __init__(self, points: Array, row_splits: Array, queries: Queries) -> None:
        self._queries, self._real = queries, points.dtype
        self._arguments = points, row_splits, *cloud_queries(queries)

    def count(self, cap: int) -> CountedRows:
        warps = -(-len(self._queries.points) // _COUNTED_PER_WARP)
        launch = partial(_count_scanned[self._real], *self._arguments, cap, MAX_SCANNED)
        return count_rows(self._queries, partial(launch, warps=warps))

    def fill_first(self, pairs: Pairs) -> Pairs:
        """With each row's lowest indices, ascending."""
        return self._fill(_scan_for_first, pairs)

    def fill_nearest(self, pairs: Pairs) -> Pairs:
        """With each row's lowest (score, index), ascending. `pairs` has scores."""
        return self._fill(_scan_for_nearest, pairs)

    def _fill(self, kernel: Kernel, pairs: Pairs) -> Pairs:
        output = pairs.row_splits, pairs.indices, pairs.scores
        launch = kernel[self._real, pairs.indices.dtype]
        launch(*self._arguments, *output, warps=len(self._queries.points))
        return pairs
