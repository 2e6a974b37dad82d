"""What the gradients of row reductions need. Without `indices`, the rows are of the values."""

import math
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.reduce_rows import ReduceRows
from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._basics.row_splits import Splits, counts_from_splits, spread
from raggedpc._basics.validation import MAX_INT32, require_rows
from raggedpc._ops.gather import add_to_targets
from raggedpc._types.reduce_rows import reduce_editable_rows


@on_own_device
def adjoint(
    per_row: Array, row_splits: Array, indices: Array | None, how: str, count: int
) -> Array:
    """The adjoint of a sum or a mean: each of `count` values collects from its rows."""
    dtype = per_row.dtype
    (row_splits,) = sound_splits(Splits(row_splits, count if indices is None else len(indices)))
    require_rows(per_row, "the gradient", len(row_splits) - 1, "row")
    if how == "mean":
        counts = namespace(per_row).maximum(counts_from_splits(row_splits), 1)
        counts = counts.astype(_at_least_single(dtype))
        per_row = per_row / counts.reshape(len(per_row), *[1] * (per_row.ndim - 1))
    if indices is None:
        return spread(per_row.astype(dtype, copy=False), row_splits, count)
    sums = add_to_targets(per_row, row_splits, indices, count)
    with np.errstate(over="ignore"):
        return sums.astype(dtype, copy=False)


@on_own_device
def extremes_and_winners(
    values: Array, row_splits: Array, indices: Array | None, how: str, fill: float
) -> tuple[Array, Array]:
    """Each minimum or maximum of the float `values`, and the first row of them that holds it.

    An empty row gives `fill` and -1.
    """
    xp, entries = namespace(values), len(values if indices is None else indices)
    # On the CPU, this checks the indices.
    extremes = reduce_editable_rows(values, row_splits, how, indices=indices, fill=fill)
    if extremes.size == 0 or entries == 0:
        return extremes, xp.full(extremes.shape, -1, np.int64)
    if indices is None:
        indices = xp.arange(entries, dtype=np.int32 if entries <= MAX_INT32 else np.int64)
    dtype, channels = _at_least_single(values.dtype), math.prod(values.shape[1:])
    table, best = (x.astype(dtype, copy=False).reshape(-1, channels) for x in (values, extremes))
    (row_splits,) = sound_splits(Splits(row_splits, entries))
    backend: ReduceRows = implementation("reduce_rows", table)
    return extremes, backend.find_winners(table, row_splits, indices, best).reshape(extremes.shape)


def _at_least_single(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(dtype, np.float32)
