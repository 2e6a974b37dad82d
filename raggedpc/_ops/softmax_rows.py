"""The softmax over each row, and its gradient, for floats of any precision and shape."""

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.softmax_rows import SoftmaxRows
from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.devices import Array, on_own_device
from raggedpc._basics.row_splits import Splits


@on_own_device
def softmax(values: Array, row_splits: Array) -> Array:
    if values.dtype.kind != "f" or values.dtype.itemsize > 8:
        raise TypeError(f"values must be floats of up to 64 bits, got {values.dtype}")
    (row_splits,) = sound_splits(Splits(row_splits, len(values)))
    if values.size == 0:
        return values.copy()
    backend: SoftmaxRows = implementation("softmax_rows", values)
    weights = backend.softmax(_table(values, values), row_splits)
    return weights.astype(values.dtype, copy=False).reshape(values.shape)


@on_own_device
def gradient(outer: Array, weights: Array, row_splits: Array) -> Array:
    """The gradient of the values, from that of the `weights` that `softmax` gave."""
    if outer.shape != weights.shape:
        raise ValueError(f"the gradient must have shape {weights.shape}, got {outer.shape}")
    (row_splits,) = sound_splits(Splits(row_splits, len(outer)))
    if outer.size == 0:
        return outer.copy()
    backend: SoftmaxRows = implementation("softmax_rows", outer)
    inner = backend.gradient(_table(outer, outer), _table(weights, outer), row_splits)
    with np.errstate(over="ignore"):
        return inner.astype(outer.dtype, copy=False).reshape(outer.shape)


def _table(values: Array, like: Array) -> Array:
    working = np.promote_types(like.dtype, np.float32)
    return values.astype(working, copy=False).reshape(len(values), -1)
