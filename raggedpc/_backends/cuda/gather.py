"""The adjoint of gathering. Sorting and reducing replaces atomics, whose order would vary."""

import numpy as np

from raggedpc._backends.cuda.reduce_rows import reduce_rows
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import rows_of


def add_to_targets(entries: Array, row_splits: Array | None, targets: Array, count: int) -> Array:
    xp = namespace(entries)
    order = xp.argsort(targets, kind="stable")
    sources = order if row_splits is None else rows_of(row_splits, order)
    # Target -1 gets a row too, since leaving it out would need a wait for the GPU.
    splits = xp.searchsorted(targets[order], xp.arange(-1, count + 1, dtype=np.int64))
    return reduce_rows(entries, splits, sources, "sum", entries.dtype)[1:]
