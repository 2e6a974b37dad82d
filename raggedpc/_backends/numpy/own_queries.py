"""Searching around some of a batch's own points."""

import numpy as np

from raggedpc._backends.protocol.ball import Ball
from raggedpc._backends.protocol.pairs import Queries
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import take


def as_queries(points: Array, row_splits: Array, rows: Array, ball: Ball) -> Queries:
    """The balls around the points at ascending `rows`."""
    splits = np.searchsorted(rows, row_splits)
    return Queries(take(points, rows), splits, np.array([ball.limit]), "L2", None, False)
