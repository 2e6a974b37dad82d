"""What all searches share on a GPU: see ``kernels/search.cuh``."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends.cuda.sort_rows import LongRows, MeasuredPairs
from raggedpc._backends.pairs import allocate_rows
from raggedpc._backends.protocol.pairs import METRICS, Pairs, Queries
from raggedpc._basics.devices import Array, is_cuda, namespace
from raggedpc._basics.waits import read_sizes, spare_words

_NUM_PAIRS_WORD, _LARGEST_CLOUD_WORD = 3, 4  # as in search.cuh


class CountedRows(NamedTuple):
    row_splits: Array
    num_pairs: int
    long_rows: LongRows
    largest_cloud: int
    """After a scan, the size of the largest cloud if that was too large for it. Otherwise 0."""

    def allocate(self, index_dtype: np.dtype[Any], score_dtype: np.dtype[Any] | None) -> Pairs:
        pairs = allocate_rows(self.row_splits, self.num_pairs, index_dtype, score_dtype)
        return MeasuredPairs.of(pairs, self.long_rows)


def count_rows(queries: Queries, launch: Callable[[Array, Array], None]) -> CountedRows:
    """Run a counting pass, whose last arguments are `lengths` and `words`, and wait for it."""
    xp = namespace(queries.points)
    lengths, words = xp.empty(len(queries.points) + 1, np.int64), spare_words(queries.points)
    launch(lengths, words.view(np.uint64))
    row_splits = xp.cumsum(lengths)
    sizes = read_sizes(words)
    long_rows = LongRows.from_words(words, sizes)
    return CountedRows(row_splits, sizes[_NUM_PAIRS_WORD], long_rows, sizes[_LARGEST_CLOUD_WORD])


def pair_test(queries: Queries) -> tuple[Any, ...]:
    """What `TEST_PARAMETERS` declares."""
    limits = queries.limits
    each, one = (limits, limits.dtype.type(0)) if is_cuda(limits) else (None, limits[0])
    metric = np.int32(METRICS.index(queries.metric))
    first_excluded = np.int32((queries.first_point or 0) if queries.exclude_self else -1)
    return each, np.int32(len(limits) > 1), one, metric, first_excluded


def cloud_queries(queries: Queries) -> tuple[Any, ...]:
    """What `QUERY_PARAMETERS` declares after the searched points' row splits."""
    points, splits = queries.points, queries.row_splits
    return points, len(points), splits, len(splits) - 1, *pair_test(queries)
