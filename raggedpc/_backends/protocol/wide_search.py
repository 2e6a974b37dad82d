"""Searches among rows of any width D, and the rules by which a cap picks its pairs.

The L2 score adds the D squared differences from left to right. Queries have the points' width.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array

KEEPS = ("nearest", "first", "random")
"""A cap keeps the lowest (score, index), the lowest indices, or the highest default priorities."""


class WideSearch(Protocol):
    def search(
        self, points: Array, row_splits: Array, queries: Queries, k: int, by_score: bool
    ) -> Pairs:
        """For each of Q >= 1 queries, the k lowest accepted pairs by (score, index) or by index.

        They come in that order, as int64 with scores. The metric is L2, and 1 <= k <= N.
        """


class FusedWideSearch(Protocol):
    def prepare(
        self, sides: list[Array], width: int, as_directions: bool, explain: Callable[[], None]
    ) -> list[Array]:
        """One or two arrays as `_ops.wide_search` prepares them on the CPU, in one launch.

        Unless all numbers are finite, the operation's next wait calls `explain`.
        """

    def search(
        self,
        tree: Any,
        queries: Queries,
        k: int,
        keep: str,
        seed: int,
        index_dtype: np.dtype[Any],
        with_scores: bool,
    ) -> Pairs:
        """The k pairs that `keep` puts first, in that order, for any metric.

        `tree` is from `Knn.build_tree`, which on a GPU takes any width. Beyond three columns, the
        metric is L2, and points and queries are from `prepare`, which stores them by columns.
        """
