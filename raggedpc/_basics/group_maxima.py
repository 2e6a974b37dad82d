"""The greatest float64 of each group. CuPy's `maximum.at` and `minimum.at` round it to float32."""

import numpy as np

from raggedpc._basics.devices import Array, is_cuda, namespace


def group_maxima(values: Array, groups: Array, count: int) -> Array:
    """`values` is float64 without NaN, and `groups` numbers them. An empty group gets -inf."""
    xp = namespace(values)
    maxima = xp.full(count, -np.inf, np.float64)
    if not is_cuda(values):
        np.maximum.at(maxima, groups, values)
    elif len(values):
        ordered = _in_order(maxima)
        xp.maximum.at(ordered, groups, _in_order(values))
        maxima = _in_order(ordered).view(np.float64)
    return maxima


def _in_order(values: Array) -> Array:
    """The bits of float64 values as int64 of the same order, or those bits back."""
    bits = values.view(np.int64)
    return bits ^ ((bits >> 63) & (2**63 - 1))
