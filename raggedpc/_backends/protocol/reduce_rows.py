"""The sum, mean, minimum or maximum of each row, in one fixed order.

A row of up to `CHUNK` entries is folded from its first entry to its last. A longer row is cut
into chunks of `CHUNK` entries, counted from its start; each chunk is folded, and the results form
a new row, to which the same rule applies. So the order depends on nothing but the row itself, and
one huge row still has work for many threads.
"""

from typing import Any, Protocol

import numpy as np

from raggedpc._basics.devices import Array

REDUCTIONS = ("sum", "mean", "min", "max")
# Most neighbourhoods and voxels fit one chunk, and 2**32 entries need only three more levels.
# It fixes the rounding of every sum, so changing it changes results.
CHUNK = 256


class ReduceRows(Protocol):
    def reduce_rows(
        self,
        values: Array,
        row_splits: Array,
        indices: Array | None,
        how: str,
        dtype: np.dtype[Any],
    ) -> Array:
        """(rows, C) of `dtype`, with zeros for empty rows.

        `values` is (N, C), in float32, float64 or int64. The rows are those of `values`, or of
        `values[indices]`, for int32 or int64 `indices`. `dtype` is the values' own, or
        float64 for float32.

        Floats are folded in float64 and rounded once, after a mean's division. Integers wrap, and
        have no mean. A NaN wins a minimum or maximum; of equal entries the first does.

        The splits start at 0 and end at the number of entries, but users may have written to them
        and to the indices. On the CPU, a split that falls or an index out of range raises
        `IndexError`. A GPU gets sound splits, and with any indices it stays within bounds.
        """

    def find_winners(
        self, values: Array, row_splits: Array, indices: Array, extremes: Array
    ) -> Array:
        """(rows, C) int64: the lowest of a row's indices whose value is its extreme, or a NaN.

        `values` is float32 or float64, and `extremes` its minima or maxima from `reduce_rows`.
        There is at least one index. An empty row gives -1.
        """


def accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that values of `dtype` are folded in."""
    return np.dtype(np.float64 if dtype.kind == "f" else np.int64)
