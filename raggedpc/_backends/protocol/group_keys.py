"""Sorting within rows by integer keys of any width, and finding the runs of equal keys."""

from typing import NamedTuple, Protocol

from raggedpc._basics.devices import Array


class Groups(NamedTuple):
    """Entries in (row, key, index) order, cut wherever the row or the key changes. All int64."""

    indices: Array  # (N,)
    row_splits: Array  # (G + 1,): which of `indices` belong to each group
    group_row_splits: Array  # (B + 1,): which groups belong to each row of the input


class GroupKeys(Protocol):
    def group_keys(self, keys: Array, row_splits: Array) -> Groups:
        """Group N < 2**31 entries by `keys`: (K, N) int64, most significant first."""
