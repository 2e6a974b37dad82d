"""All points within a radius of each query."""

from typing import Any, Protocol

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array


class RadiusSearch(Protocol):
    def build_index(self, points: Array, row_splits: Array, radius: float, reusable: bool) -> Any:
        """The back end's own structure for searches of up to `radius`, in any metric.

        There is at least one point. A `reusable` index will serve many calls, perhaps of a few
        queries each and from several threads, so searching must not change it.
        """

    def count_neighbors(self, index: Any, queries: Queries) -> Array:
        """(Q,) int64, for Q >= 1. Linear even when a million points coincide."""

    def radius_search(
        self,
        index: Any,
        queries: Queries,
        index_dtype: np.dtype[Any],
        with_scores: bool,
        by_index: bool,
    ) -> Pairs:
        """The rows, from `allocate_pairs`: ascending if `by_index`, else in a repeatable order."""


class FirstWithin(Protocol):
    def first_within(
        self, index: Any, queries: Queries, cap: int, index_dtype: np.dtype[Any], with_scores: bool
    ) -> Pairs:
        """The first `cap` of each ascending row, at a cost that does not follow the pairs left out.

        `cap` is from 1 to the number of points. Scores may come unasked.
        """
