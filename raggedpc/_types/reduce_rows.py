"""Reducing rows of any dtype and shape with the back ends' three types."""

import math
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.reduce_rows import REDUCTIONS, ReduceRows
from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.devices import Array, is_cuda, namespace, on_own_device
from raggedpc._basics.row_splits import (
    Splits,
    changed_in_place,
    require_sound_splits,
    require_splits_layout,
)
from raggedpc._basics.validation import as_choice, as_fill

_SIGN_BIT = np.uint64(1 << 63)


@on_own_device
def reduce_editable_rows(
    values: Array, row_splits: Array, how: str, *, indices: Array | None = None, fill: float = 0
) -> Array:
    """`reduce_rows` of splits and indices that users can write to.

    A pass over them would cost a good part of the reduction, so CPU kernels check as they go.
    """
    splits = Splits(row_splits, len(values if indices is None else indices))
    require_splits_layout(splits)
    if splits.total and not len(values):
        raise changed_in_place(splits.owner, "there are indices, and no points")
    if is_cuda(values):
        (repaired,) = sound_splits(splits)
        return reduce_rows(values, repaired, how, indices=indices, fill=fill)
    if row_splits[0] != 0 or row_splits[-1] != splits.total:
        require_sound_splits(splits)
    try:
        return reduce_rows(values, row_splits, how, indices=indices, fill=fill)
    except IndexError:
        pass  # Kernels cannot say what they found.
    require_sound_splits(splits)
    raise stray_index(indices, len(values))


def stray_index(indices: Array, count: int) -> ValueError:
    found = f"they run from {indices.min()} to {indices.max()}"
    return changed_in_place(
        "a result", f"indices must be at least 0 and below {count}, but {found}"
    )


@on_own_device
def reduce_rows(
    values: Array,
    row_splits: Array,
    how: str,
    *,
    indices: Array | None = None,
    fill: float = 0,
    unrounded: bool = False,
) -> Array:
    """(rows, ...) from the rows of `values`, or of `values[indices]` without building that.

    The splits and indices are trusted. With `unrounded`, floats come back as float64.
    """
    dtype = _result_dtype(values.dtype, as_choice(how, "how", REDUCTIONS), unrounded)
    stored_fill = as_fill(fill, dtype)
    xp = namespace(values)
    rows, channels = len(row_splits) - 1, math.prod(values.shape[1:])
    if rows == 0 or channels == 0:
        return xp.empty((rows, *values.shape[1:]), dtype)

    # Flipping the top bit gives uint64 the order of int64.
    flipped = values.dtype == np.uint64 and how in ("min", "max")
    table = (values ^ _SIGN_BIT if flipped else values).reshape(len(values), channels)
    table = xp.ascontiguousarray(table.astype(_working_dtype(table.dtype, dtype), copy=False))
    raw_dtype = np.dtype(np.float64) if dtype.kind == "f" and dtype != table.dtype else table.dtype
    backend: ReduceRows = implementation("reduce_rows", table)
    out = backend.reduce_rows(table, row_splits, indices, how, raw_dtype)
    with np.errstate(over="ignore"):
        out = out.astype(dtype, copy=False)
    if flipped:
        out ^= _SIGN_BIT
    if flipped or stored_fill != 0:
        out = xp.where((row_splits[1:] == row_splits[:-1])[:, None], stored_fill, out)
    return out.reshape(rows, *values.shape[1:])


def _result_dtype(dtype: np.dtype[Any], how: str, unrounded: bool) -> np.dtype[Any]:
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise TypeError(f"values must be bools, integers or floats of up to 64 bits, got {dtype}")
    if dtype.kind == "f":
        return np.dtype(np.float64) if unrounded else dtype
    if how == "sum":
        return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
    return np.dtype(np.float64) if how == "mean" else dtype


def _working_dtype(dtype: np.dtype[Any], result_dtype: np.dtype[Any]) -> type:
    if result_dtype.kind != "f":
        return np.int64
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64
