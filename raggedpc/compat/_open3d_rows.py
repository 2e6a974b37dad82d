"""Open3D's operators on rows that are given as values and splits."""

from typing import Any, NamedTuple

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.masks import any_true
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import counts_from_splits, rows_of, take
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import as_integer, require_flat, require_in_range, require_rows
from raggedpc._types.ragged_array import RaggedArray
from raggedpc.compat._caller import Caller, calling, group_by_index

# Each point's int64 split, and the number that is looked up to find it.
_BYTES_PER_POINT = 16


class InvertedNeighbors(NamedTuple):
    neighbors_index: Any
    neighbors_row_splits: Any
    neighbors_attributes: Any


@untraced
def ragged_to_dense(
    values: ArrayLike, row_splits: ArrayLike, out_col_size: int, default_value: ArrayLike
) -> Any:
    """Cut or pad each row to `out_col_size` entries, by `RaggedArray.head` and `to_padded`.

    Parameters
    ----------
    values : array, shape (N, ...)
    row_splits : array of int, shape (rows + 1,)
        They may start after 0, and end before N.
    out_col_size : int
    default_value : array, shape (...), or a number
        The padding.

    Returns
    -------
    array, shape (rows, out_col_size, ...)
        As in Open3D, there is no gradient.

    Examples
    --------
    >>> from raggedpc.compat.open3d import ragged_to_dense
    >>> ragged_to_dense([1, 2, 3, 4], [0, 3, 4], 2, -1).tolist()
    [[1, 2], [4, -1]]
    """
    width = as_integer(out_col_size, "out_col_size")
    with calling(values=values, row_splits=row_splits) as caller:
        rows = _as_rows(caller, values, row_splits)
        default = _as_default(caller, default_value, rows.values)
        xp, dense = namespace(default), rows.head(width).to_padded(0, width)
        is_padding = xp.arange(width) >= rows.counts[:, None]
        xp.copyto(
            dense, default, where=is_padding.reshape(is_padding.shape + (1,) * (dense.ndim - 2))
        )
        return caller.give(dense)


@untraced
def reduce_subarrays_sum(values: ArrayLike, row_splits: ArrayLike) -> Any:
    """The sum of each row of (N,) `values`, in their dtype, by `RaggedArray.sum`.

    The splits may start after 0, and end before N. As in Open3D, there is no gradient:
    `raggedpc.torch.segment_reduce` has one.
    """
    with calling(values=values, row_splits=row_splits) as caller:
        rows = _as_rows(caller, values, row_splits)
        return caller.give(rows.sum().astype(rows.values.dtype, copy=False))


@untraced
def invert_neighbors_list(
    num_points: int,
    inp_neighbors_index: ArrayLike,
    inp_neighbors_row_splits: ArrayLike,
    inp_neighbors_attributes: ArrayLike,
) -> InvertedNeighbors:
    """Turn each query's points into each point's queries, as `Neighbors.invert` does.

    Parameters
    ----------
    num_points : int
    inp_neighbors_index : array of int, shape (pairs,)
    inp_neighbors_row_splits : array of int, shape (Q + 1,)
    inp_neighbors_attributes : array, shape (pairs, ...) or (0, ...)

    Returns
    -------
    neighbors_index, neighbors_row_splits, neighbors_attributes
        A row of ascending queries for each point. The attributes follow their pairs, without a
        gradient. The indices are int32 if the input's are, else int64.
    """
    size = as_integer(num_points, "num_points")
    with calling(inp_neighbors_index=inp_neighbors_index) as caller:
        given = caller.array(inp_neighbors_index, "inp_neighbors_index", "pairs")
        indices = caller.integers(given, "inp_neighbors_index")
        require_in_range(indices, "inp_neighbors_index", size)
        splits = caller.splits(inp_neighbors_row_splits, "inp_neighbors_row_splits", len(indices))
        attributes = caller.array(inp_neighbors_attributes, "inp_neighbors_attributes")
        if attributes.shape[:1] != (0,):
            require_rows(attributes, "inp_neighbors_attributes", len(indices), "pair")
        require_memory(indices, size * _BYTES_PER_POINT, f"{size:,} rows", "Lower num_points.")
        order, new_splits = group_by_index(indices, size)
        dtype = np.int32 if given.dtype == np.int32 else np.int64
        queries = rows_of(splits, order).astype(dtype, copy=False)
        moved = take(attributes, order[: len(attributes)])
        return InvertedNeighbors(*map(caller.give, (queries, new_splits.astype(np.int64), moved)))


def _as_rows(caller: Caller, values: ArrayLike, row_splits: ArrayLike) -> RaggedArray:
    values, splits = caller.array(values, "values"), caller.fetch(row_splits, "row_splits")
    require_flat(splits, "row_splits")
    if values.ndim == 0 or len(splits) == 0:
        raise ValueError(
            "values must have shape (N, ...) and row_splits (rows + 1,), got "
            f"{values.shape} and {splits.shape}"
        )
    require_in_range(splits, "row_splits", len(values) + 1)
    if any_true(counts_from_splits(splits) < 0):
        raise ValueError("row_splits must never decrease. From counts: [0, *cumsum(counts)]")
    first, last = int(splits[0]), int(splits[-1])
    return RaggedArray._trusted(values[first:last], splits - first)


def _as_default(caller: Caller, value: ArrayLike, values: Array) -> Array:
    given = caller.array(value, "default_value")
    if given.shape not in ((), values.shape[1:]):
        raise ValueError(
            f"default_value must be a number or one entry, shape {values.shape[1:]}, got shape "
            f"{given.shape}"
        )
    with np.errstate(invalid="ignore"):
        default = given.astype(values.dtype)
    if values.dtype.kind in "biu" and any_true(default != given):
        raise ValueError(f"default_value {given} does not fit the values' dtype, {values.dtype}")
    return default
