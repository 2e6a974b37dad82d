"""The softmax over each row, in each channel.

Arrays are contiguous (N, C) float32 or float64, with N and C at least 1, and splits are sound. A
row's sum is `reduce_rows`': in float64, in its order, and rounded once. All else is in the values'
dtype. On the CPU, `exp` is `single_exp` or, for float64, NumPy's, so both back ends agree bit for
bit. A GPU differs only by its own `exp`, and by flushing denormals.
"""

from typing import Protocol

from raggedpc._basics.devices import Array


class SoftmaxRows(Protocol):
    def softmax(self, values: Array, row_splits: Array) -> Array:
        """`powers / sum(powers)`, where `powers = exp(values - max(values))`."""

    def gradient(self, outer: Array, weights: Array, row_splits: Array) -> Array:
        """`(outer - sum(outer * weights)) * weights`, where `weights` came from `softmax`."""
