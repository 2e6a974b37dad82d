"""Laying ragged rows out at one width."""

from typing import Any, Protocol

from raggedpc._basics.devices import Array


class Padding(Protocol):
    def fill_rows(self, values: Array, row_splits: Array, width: int, fill: Any) -> Array:
        """(rows, width, ...): each row, then `fill`, which is a scalar of the values' dtype.

        No row is longer than `width`. A GPU stays within bounds with any splits.
        """
