"""The gradient of a weighted gather, in Open3D's layout of channels before points."""

import numpy as np

from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.memory import require_memory
from raggedpc._types.reduce_rows import reduce_rows
from raggedpc.compat._caller import group_by_index

# The terms are several times the input, so they are made a cache line at a time.
_CHANNELS_AT_ONCE = 16


def require_floats(**arrays: Array) -> None:
    for name, array in arrays.items():
        if array.dtype.kind != "f":
            raise TypeError(f"{name} must be floats, got {array.dtype}")


def scatter_weighted(
    values: Array, indices: Array, weights: Array, size: int, way_out: str
) -> Array:
    """(B, C, size): the sums of (B, C, N) values times (B, K, N) weights, at as many valid indices.

    They are taken in the same order on every run.
    """
    xp, (clouds, channels, _) = namespace(values), values.shape
    shape, weights = (clouds, channels, size), weights[..., None]
    size_in_bytes = clouds * size * (2 * channels * values.itemsize + 2 * indices.itemsize)
    require_memory(values, size_in_bytes, f"a grid of {shape}", way_out)

    keys = indices + xp.arange(clouds, dtype=np.int64)[:, None, None] * size
    order, splits = group_by_index(keys.reshape(-1), clouds * size)
    result = xp.empty(shape, values.dtype)
    for first in range(0, channels, _CHANNELS_AT_ONCE):
        part = values[:, first : first + _CHANNELS_AT_ONCE].transpose(0, 2, 1)[:, None]
        terms = xp.where(weights != 0, part, 0) * weights  # no NaN passes a weight of 0
        width = terms.shape[3]
        sums = reduce_rows(terms.reshape(len(order), width), splits, "sum", indices=order)
        result[:, first : first + width] = sums.reshape(clouds, size, width).transpose(0, 2, 1)
    return result
