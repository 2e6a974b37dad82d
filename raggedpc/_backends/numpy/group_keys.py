"""Grouping by one stable sort."""

import numpy as np

from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import row_ids


def group_keys(keys: Array, row_splits: Array) -> Groups:
    total = keys.shape[1]
    order = np.lexsort((*keys[::-1], row_ids(row_splits, total)))
    ordered = keys.take(order, axis=1)
    starts = np.zeros(total + 1, np.bool_)
    starts[1:total] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    starts[row_splits] = True
    group_splits = np.flatnonzero(starts)
    return Groups(order, group_splits, np.searchsorted(group_splits, row_splits))
