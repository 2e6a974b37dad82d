"""The k nearest points to each query. A capped radius search is this too."""

from typing import Any, Protocol

import numpy as np

from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array


class Knn(Protocol):
    def build_tree(self, points: Array, row_splits: Array) -> Any:
        """The back end's own structure over at least one point. Searching does not change it."""

    def knn(self, tree: Any, queries: Queries, k: int, index_dtype: np.dtype[Any]) -> Pairs:
        """For each of Q >= 1 queries, the k lowest accepted pairs by (score, index), in that order.

        Scores are included. `k` is from 1 to the number of points in the batch. Memory follows
        the pairs returned, not Q * k, and a result that cannot fit raises `MemoryError`.
        """
