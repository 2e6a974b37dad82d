"""The k pairs that a rule of `keep` puts first, for points of any width."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._backends.protocol.radius_search import FirstWithin
from raggedpc._backends.protocol.wide_search import FusedWideSearch, WideSearch
from raggedpc._basics.devices import is_cuda
from raggedpc._basics.row_splits import counts_from_splits, rows_of, splits_from_counts, spread
from raggedpc._ops.knn import nearest
from raggedpc._ops.structures import Structures


class Cap(NamedTuple):
    k: int
    """From 1 to the number of points."""
    keep: str
    seed: int


def kept_pairs(
    structures: Structures,
    queries: Queries,
    radius: float,
    cap: Cap,
    index_dtype: np.dtype[Any],
    with_scores: bool,
) -> Pairs:
    """In the rule's order. Scores may come unasked, and beyond three columns indices are int64."""
    points, is_wide = structures.points, queries.points.shape[1] > 3
    if cap.keep == "nearest" and not is_wide:
        return nearest(structures, queries, cap.k, index_dtype)
    if is_cuda(queries.points):
        fused: FusedWideSearch = implementation("wide_search", queries.points)
        tree = structures.tree(queries.points.dtype)
        return fused.search(tree, queries, *cap, index_dtype, with_scores)
    if cap.keep == "random":
        # The highest priorities are the first of a shuffled cloud, where no query has a self.
        shuffled, order = structures.shuffled(cap.seed)
        first = Cap(min(cap.k + queries.exclude_self, len(order)), "first", 0)
        strangers = queries._replace(first_point=None, exclude_self=False)
        pairs = kept_pairs(shuffled, strangers, radius, first, index_dtype, with_scores)
        pairs = pairs._replace(indices=order.astype(index_dtype, copy=False).take(pairs.indices))
        return _without_self(pairs, queries, cap.k) if queries.exclude_self else pairs
    if is_wide:
        wide: WideSearch = implementation("wide_search", queries.points)
        return wide.search(points.values, points.row_splits, queries, cap.k, cap.keep == "nearest")
    backend: FirstWithin = implementation("radius_search", queries.points)
    grid = structures.grid(queries.points.dtype, radius)
    return backend.first_within(grid, queries, cap.k, index_dtype, with_scores)


def _without_self(pairs: Pairs, queries: Queries, k: int) -> Pairs:
    """The first k others of each row of up to k + 1 pairs."""
    splits, selves = pairs.row_splits, np.arange(len(queries.points)) + (queries.first_point or 0)
    is_kept = pairs.indices != spread(selves, splits, len(pairs.indices))
    others = counts_from_splits(splits)
    others[rows_of(splits, np.flatnonzero(~is_kept))] -= 1
    is_kept[splits[1:][others > k] - 1] = False
    scores = None if pairs.scores is None else pairs.scores[is_kept]
    return Pairs(pairs.indices[is_kept], splits_from_counts(np.minimum(others, k)), scores)
