"""Ordering the neighbours within each row."""

import numpy as np

from raggedpc._backends.numpy.grid import PAIRS_AT_ONCE
from raggedpc._backends.protocol.pairs import Pairs
from raggedpc._basics.row_splits import chunk_bounds


def sort_rows(pairs: Pairs, by_score: bool) -> Pairs:
    counts = np.diff(pairs.row_splits)
    for start, stop in chunk_bounds(counts, PAIRS_AT_ONCE):
        span = slice(pairs.row_splits[start], pairs.row_splits[stop])
        rows = np.repeat(np.arange(stop - start), counts[start:stop])
        # Rows come as ascending runs, which the stable sort only has to merge.
        order = np.argsort(rows << 32 | pairs.indices[span], kind="stable")
        if pairs.scores is not None and by_score:
            order = order[np.lexsort((pairs.scores[span][order], rows))]
        indices = pairs.indices[span][order]  # first, so that a MemoryError parts no pair
        if pairs.scores is not None:
            pairs.scores[span] = pairs.scores[span][order]
        pairs.indices[span] = indices
    return pairs
