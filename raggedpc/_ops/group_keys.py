"""Sorting and grouping within rows, for the operations that are built on it."""

from raggedpc._backends import implementation
from raggedpc._backends.protocol.group_keys import GroupKeys, Groups
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import require_searchable


def group_keys(keys: Array, row_splits: Array) -> Groups:
    """Sort each row by contiguous (K, N) int64 `keys`, stably, and find the runs of equal ones."""
    require_searchable(keys.shape[1])
    backend: GroupKeys = implementation("group_keys", keys)
    return backend.group_keys(keys, row_splits)
