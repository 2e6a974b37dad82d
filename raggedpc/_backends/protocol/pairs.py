"""What the searches take and return.

A pair's *score* is the left-hand side of the distance test, computed in the points' dtype with no
fused multiply-add: `(dx*dx + dy*dy) + dz*dz` for L2, `(|dx| + |dy|) + |dz|` for L1, and the
largest `|d|` for Linf. A pair is accepted when its score is at most the query's limit.
"""

from typing import NamedTuple

from raggedpc._basics.devices import Array

METRICS = ("L2", "L1", "Linf")


class Queries(NamedTuple):
    points: Array
    """(Q, 3), in the dtype of the searched points."""
    row_splits: Array
    """(B + 1,): the queries of cloud b see only the points of cloud b."""
    limits: Array
    """(1,) or (Q,), in that dtype: `r*r` for L2, else `r`. May be infinite.

    A single limit may be on the host, wherever the points are.
    """
    metric: str
    first_point: int | None
    """Set when the queries are the searched points from this row on."""
    exclude_self: bool
    """Whether query i leaves out point `first_point + i`."""


class Pairs(NamedTuple):
    indices: Array
    """(pairs,) global rows of the searched points, int32 or int64."""
    row_splits: Array
    """(Q + 1,) int64."""
    scores: Array | None
    """(pairs,) in the points' dtype, if asked for."""
