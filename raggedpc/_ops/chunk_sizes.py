"""How many pairs to find at once, where a search is taken in chunks."""

import numpy as np

from raggedpc._backends.protocol.pairs import Queries
from raggedpc._basics.devices import Array, to_host
from raggedpc._basics.row_splits import counts_from_splits
from raggedpc._types.ragged_array import RaggedArray

# A chunk's pairs take about as much memory as a tree does, unless both are tiny.
_CHUNK_PAIRS_PER_POINT = 4
_MIN_CHUNK_PAIRS = 1 << 16


def pairs_at_once(points: RaggedArray, queries: Queries) -> int:
    """Enough to repay a call that reads all the points."""
    larger = max(len(queries.points), len(points.values))
    return max(_CHUNK_PAIRS_PER_POINT * larger, _MIN_CHUNK_PAIRS)


def most_pairs(points: RaggedArray, queries: Queries, cap: int) -> Array:
    """On the host: for each query, the lesser of `cap` and the size of its cloud."""
    available = np.minimum(counts_from_splits(to_host(points.row_splits)), cap)
    return np.repeat(available, counts_from_splits(to_host(queries.row_splits)))
