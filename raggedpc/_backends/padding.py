"""Padding in array code, which all back ends share."""

from typing import Any

import numpy as np

from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import spread


def fill_rows(values: Array, row_splits: Array, width: int, fill: Any) -> Array:
    xp, rows = namespace(values), len(row_splits) - 1
    padded = xp.full((rows * width, *values.shape[1:]), fill, values.dtype)
    shifts = xp.arange(rows, dtype=np.int64) * width - row_splits[:-1]
    padded[spread(shifts, row_splits, len(values)) + xp.arange(len(values), dtype=np.int64)] = (
        values
    )
    return padded.reshape(rows, width, *values.shape[1:])
