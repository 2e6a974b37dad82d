"""Reading a dense grid at the points, and spreading the points' values over one."""

import math
from typing import Any

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.trilinear import Placement, Trilinear
from raggedpc._basics.devices import Array, ArrayLike, as_array, namespace
from raggedpc._basics.grid_shape import as_grid_shape
from raggedpc._basics.memory import require_memory
from raggedpc._basics.validation import as_choice, as_triples
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import on_sound_points


@on_sound_points
def devoxelize(
    points: RaggedArray, grid: ArrayLike, origin: ArrayLike, voxel_size: ArrayLike, outside: str
) -> Array:
    grid = as_array(grid, "grid", points.device)
    if grid.ndim != 5 or len(grid) != len(points) or 0 in grid.shape[2:]:
        advice = " Add a missing axis with None, as in grid[None]." if grid.ndim < 5 else ""
        raise ValueError(
            f"grid must have shape ({len(points)}, C, X, Y, Z), with one entry per cloud and at "
            f"least one voxel on each axis, got shape {grid.shape}.{advice}"
        )
    placement = _place(points, grid.shape[2:], origin, voxel_size, outside)
    return _run("devoxelize", placement, grid, "grid", (len(points.values), grid.shape[1]))


@on_sound_points
def splat(
    points: RaggedArray,
    values: ArrayLike,
    shape: Any,
    origin: ArrayLike,
    voxel_size: ArrayLike,
    outside: str,
) -> Array:
    values = as_array(values, "values", points.device)
    if values.ndim not in (1, 2) or len(values) != len(points.values):
        raise ValueError(
            f"values must have one row per point, shape ({len(points.values)}, C), or "
            f"({len(points.values)},) for one channel, got shape {values.shape}"
        )
    values = values[:, None] if values.ndim == 1 else values
    placement = _place(points, as_grid_shape(shape), origin, voxel_size, outside)
    grid_shape = (len(points), values.shape[1], *placement.shape)
    return _run("splat", placement, values, "values", grid_shape)


def _place(
    points: RaggedArray,
    shape: tuple[int, int, int],
    origin: ArrayLike,
    voxel_size: ArrayLike,
    outside: str,
) -> Placement:
    return Placement(
        points.values,
        points.row_splits,
        origins=as_triples(origin, "origin", len(points), points.device),
        sizes=as_triples(voxel_size, "voxel_size", len(points), points.device, sign="positive"),
        shape=shape,
        clamp=as_choice(outside, "outside", ("zero", "clamp")) == "clamp",
    )


def _run(
    function: str, placement: Placement, data: Array, name: str, out_shape: tuple[int, ...]
) -> Array:
    """Compute in float32 or float64, and give floats their own dtype back."""
    if data.dtype.kind not in "biuf" or data.dtype.itemsize > 8:
        raise TypeError(
            f"{name} must be bools, integers or floats of up to 64 bits, got {data.dtype}"
        )
    dtype = data.dtype if data.dtype.kind == "f" else np.dtype(np.float64)
    working = np.promote_types(dtype, np.float32)
    size = math.prod(out_shape) * working.itemsize
    require_memory(data, size, f"an array of shape {out_shape}", "Use fewer voxels or channels.")
    if size == 0 or data.size == 0:
        return namespace(data).zeros(out_shape, dtype)
    backend: Trilinear = implementation("trilinear", data)
    out = getattr(backend, function)(placement, data.astype(working, copy=False))
    with np.errstate(over="ignore"):
        return out.astype(dtype, copy=False)
