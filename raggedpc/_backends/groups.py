"""The last step of grouping, which the CPU back ends share."""

from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._basics.devices import Array, namespace


def groups_from_starts(order: Array, starts: Array, row_splits: Array) -> Groups:
    """Cut `order` where `starts`, (N + 1,) bool, is set, and at every row split, which it sets."""
    xp = namespace(order)
    starts[row_splits] = True
    group_splits = xp.flatnonzero(starts)
    return Groups(order, group_splits, xp.searchsorted(group_splits, row_splits))
