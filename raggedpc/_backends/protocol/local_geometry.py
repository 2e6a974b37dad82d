"""The covariance of each neighbourhood, as its eigenvalues and its normal.

The result depends on the neighbours' coordinates alone: not on their order, the query, the rest of
the cloud or the back end. For n neighbours, in float64:

1. Move the low corner of their box to the origin, and scale its longest side to 1.
2. Sum the coordinates and their products. Each term is first rounded as `(term + n) - n`. No
   partial sum exceeds n, so every addition is then exact, and any order gives the same sum.
3. Diagonalise the covariance by `SWEEPS` sweeps of Jacobi rotations. They need only arithmetic and
   square roots, which round alike everywhere.
4. Keep the direction of least variance only if rounding cannot explain its lead over the next.

The twin spells out each step, and the other back ends follow it operation for operation.
"""

from typing import NamedTuple, Protocol

from raggedpc._backends.protocol.ball import Ball
from raggedpc._basics.devices import Array

# kernels/eigen.cuh repeats these.
SWEEPS = 4
TINY = 2.0**-1022
"""Keeps a divisor from zero."""
NEGLIGIBLE = 2.0**-20
"""Adding and subtracting this clears an entry that has converged, before it turns denormal."""
SUM_ERROR = 2.0**-48
"""Times n, this bounds what step 2 does to a difference of eigenvalues."""
LEVEL = 1e-6
"""A normal's component of at most this size does not decide its sign."""


class Shapes(NamedTuple):
    eigenvalues: Array
    """(Q, 3) in the points' dtype, descending and not negative."""
    normals: Array
    """(Q, 3) in that dtype: zero, or a unit vector whose last component above `LEVEL` is > 0."""
    counts: Array
    """(Q,) int64: n."""


class LocalShapes(Protocol):
    def describe_rows(self, points: Array, indices: Array, row_splits: Array, out: Shapes) -> None:
        """Fill `out` for Q >= 1 rows of int32 `indices` into `points`. No row is empty."""

    def describe_nearest(
        self, points: Array, row_splits: Array, k: int, ball: Ball | None, out: Shapes
    ) -> bool:
        """Fill `out` for the `k` nearest points, in any `ball`, of each of N >= 1 points.

        A back end may return False instead, and then gets `describe_rows` for chunks of them.
        """

    def describe_balls(self, points: Array, row_splits: Array, ball: Ball, out: Shapes) -> None:
        """Fill `out` for the ball around each of N >= 1 points, in memory that is linear in N.

        Time is linear too where points coincide, and where the radius covers a whole cloud.
        """
