"""Cutting long rows into the chunks of `protocol.reduce_rows`, on the host."""

import numpy as np

from raggedpc._backends.protocol.reduce_rows import CHUNK
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import positions_in_rows, splits_from_counts, spread


def cut_into_chunks(starts: Array, stops: Array) -> tuple[Array, Array, Array]:
    """The chunks' starts and stops, and the splits that say which chunks belong to each range."""
    splits = splits_from_counts(-((starts - stops) // CHUNK))
    total = int(splits[-1])
    chunk_starts = spread(starts, splits, total) + CHUNK * positions_in_rows(splits, total)
    return chunk_starts, np.minimum(chunk_starts + CHUNK, spread(stops, splits, total)), splits
