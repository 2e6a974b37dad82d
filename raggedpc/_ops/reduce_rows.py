"""What the gradients of `IndexRows.reduce` need."""

import math
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.reduce_rows import ReduceRows
from raggedpc._backends.sound_splits import sound_splits
from raggedpc._basics.devices import Array, namespace, on_own_device
from raggedpc._basics.row_splits import counts_from_splits
from raggedpc._basics.validation import require_rows
from raggedpc._ops.gather import add_to_targets
from raggedpc._types.index_rows import IndexRows


def require_index_rows(rows: Any) -> None:
    if not isinstance(rows, IndexRows):
        raise TypeError(f"rows must be Neighbors, BoxPoints or Voxels, got {type(rows).__name__}")


@on_own_device
def adjoint(per_row: Array, rows: IndexRows, how: str) -> Array:
    """The adjoint of a sum or a mean: each point collects from the rows that hold it."""
    dtype, (indices, splits) = per_row.dtype, rows._arrays()
    (row_splits,) = sound_splits(splits)
    require_rows(per_row, "the gradient", len(row_splits) - 1, "row")
    if how == "mean":
        counts = namespace(per_row).maximum(counts_from_splits(row_splits), 1)
        counts = counts.astype(_at_least_single(dtype))
        per_row = per_row / counts.reshape(len(rows), *[1] * (per_row.ndim - 1))
    sums = add_to_targets(per_row, row_splits, indices, rows._num_points)
    with np.errstate(over="ignore"):
        return sums.astype(dtype, copy=False)


@on_own_device
def flat_winners(values: Array, rows: IndexRows, how: str) -> Array:
    """Where in the flattened float `values` each minimum or maximum lies; -1 for an empty row."""
    xp = namespace(values)
    values = values.astype(_at_least_single(values.dtype), copy=False)
    extremes = rows.reduce(values, how)
    if extremes.size == 0 or len(rows.indices) == 0:
        return xp.full(extremes.shape, -1, np.int64)
    channels = math.prod(values.shape[1:])
    backend: ReduceRows = implementation("reduce_rows", values)
    indices, splits = rows._arrays()  # On the CPU, reducing has checked the indices.
    (row_splits,) = sound_splits(splits)
    winners = backend.find_winners(
        values.reshape(-1, channels), row_splits, indices, extremes.reshape(-1, channels)
    )
    winners *= channels
    winners += xp.arange(channels, dtype=np.int64)
    return xp.maximum(winners, -1, out=winners).reshape(extremes.shape)


def _at_least_single(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(dtype, np.float32)
