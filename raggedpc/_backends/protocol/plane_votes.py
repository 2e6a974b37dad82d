"""How many of a cloud's points lie near each of many planes."""

from typing import Protocol

from raggedpc._basics.devices import Array


class PlaneVotes(Protocol):
    def count_votes(
        self, points: Array, row_splits: Array, planes: Array, threshold: float
    ) -> Array:
        """(B, T) int64, for N >= 1 float64 points and (4, B, T) float64 planes (a, b, c, d).

        A point votes if `abs(((a * x + b * y) + c * z) + d) <= threshold`, so never for a NaN.
        """
