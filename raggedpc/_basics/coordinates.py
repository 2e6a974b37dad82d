"""Checks of point coordinates."""

from typing import Any

import numpy as np

from raggedpc._basics.devices import (
    Array,
    ArrayLike,
    as_array,
    device_of,
    namespace,
    on_device,
    on_own_device,
    to_host,
)
from raggedpc._basics.masks import all_true


def as_points(
    value: ArrayLike, name: str, device: str | None = None, *, new_batch: bool = False
) -> Array:
    """`value` as contiguous (N, 3) float32 or float64, never narrowed.

    Errors speak of attributes and of other constructors only for the points of a `new_batch`.
    """
    if_ragged = " For clouds of different sizes, use from_list." if new_batch else ""
    points = as_array(value, name, device, if_ragged=if_ragged)
    if points.dtype.kind not in "iuf" or points.dtype.itemsize > 8:
        raise TypeError(f"{name} must be float32, float64 or integers, got {points.dtype}")
    if points.shape == (0,):
        points = points.reshape(0, 3)
    if points.ndim != 2 or points.shape[1] != 3:
        advice = _shape_advice(points.shape, new_batch)
        raise ValueError(f"{name} must have shape (N, 3), got {points.shape}.{advice}")
    with on_device(device_of(points)):
        return points.astype(real_dtype(points.dtype), copy=False)


def real_dtype(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """float32 if all are floats that it holds, and else float64."""
    is_single = all(dtype.kind == "f" and dtype.itemsize <= 4 for dtype in dtypes)
    return np.dtype(np.float32 if is_single else np.float64)


def require_points_layout(points: Array, owner: str) -> None:
    """Refuse points whose `shape`, `dtype` or `strides` were set after `as_points`."""
    is_real = points.dtype in (np.float32, np.float64)
    if not (is_real and points.shape[1:] == (3,) and points.flags.c_contiguous):
        raise ValueError(
            f"the points of {owner} were changed in place: they must be contiguous float32 or "
            f"float64 of shape (N, 3), got {points.dtype} of shape {points.shape}"
        )


@on_own_device
def require_finite(
    points: Array, row_splits: Array, name: str, input_rows: Array | None = None
) -> None:
    """`input_rows` tells where the user had each point, if they have been reordered since."""
    xp = namespace(points)
    finite = xp.isfinite(points)
    if all_true(finite):
        return
    row = int(xp.argmin(finite.reshape(-1))) // points.shape[1]
    splits = to_host(row_splits)
    cloud = int(np.searchsorted(splits, row, side="right")) - 1
    flat = f"{row} of the batch" if input_rows is None else f"{int(input_rows[row])} of {name}"
    raise ValueError(
        f"{name} must be finite, but cloud {cloud}, row {row - splits[cloud]} (row {flat}) "
        f"is {to_host(points[row]).tolist()}. Drop such rows first, as with "
        "points[np.isfinite(points).all(axis=1)]."
    )


def _shape_advice(shape: tuple[int, ...], new_batch: bool) -> str:
    if len(shape) == 3:
        return " For (clouds, N, 3), use from_list or from_padded." if new_batch else ""
    if len(shape) != 2:
        return " A single point is [[x, y, z]]."
    if shape[1] < 3:
        return " For flat data, add a column of zeros."
    transpose = " If each column is a point, transpose it." if shape[0] == 3 else ""
    if not new_batch:
        return f" Pass the coordinates alone, as with array[:, :3].{transpose}"
    return (
        " Columns after the third go in attributes, as in RaggedPointCloud(array[:, :3], "
        f'attributes={{"intensity": array[:, 3]}}).{transpose}'
    )
