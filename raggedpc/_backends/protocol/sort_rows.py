"""Ordering the neighbours within each row."""

from typing import Protocol

from raggedpc._backends.protocol.pairs import Pairs


class SortRows(Protocol):
    def sort_rows(self, pairs: Pairs, by_score: bool) -> Pairs:
        """Rows ascending by (score, index), or by index alone. May overwrite `pairs`.

        Indices are distinct within a row, and scores move with them. Rows have any length.
        """
