"""DBSCAN. A *core* point has at least `min_points` points in its ball, itself included."""

from typing import Protocol

from raggedpc._backends.protocol.ball import Ball
from raggedpc._basics.devices import Array


class Cluster(Protocol):
    """There are N >= 1 points, and `min_points` is from 1 to N. Memory is linear in N."""

    def find_cores(self, points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
        """(N,) bool. Counting stops at `min_points`, so a crowd costs no more than that."""

    def find_clusters(self, points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
        """(N,) int64: -1 for noise. Each cloud's clusters count from 0, by their first members.

        Core points in each other's balls are in one cluster. Any other point joins the core point
        of its ball that is lowest by (score, index), if there is one.
        """
