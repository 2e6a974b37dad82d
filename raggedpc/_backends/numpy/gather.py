"""The adjoint of gathering, one channel at a time."""

import numpy as np

from raggedpc._backends.protocol.reduce_rows import accumulator
from raggedpc._basics.devices import Array


@np.errstate(all="ignore")
def add_to_targets(entries: Array, row_splits: Array | None, targets: Array, count: int) -> Array:
    repeats = 1 if row_splits is None else np.diff(row_splits)
    out = np.empty((count, entries.shape[1]), entries.dtype)
    for channel, column in enumerate(entries.T):
        sums = np.zeros(count + 1, accumulator(entries.dtype))  # target -1 is the spare last one
        np.add.at(sums, targets, np.repeat(column.astype(sums.dtype), repeats))
        out[:, channel] = sums[:-1]
    return out
