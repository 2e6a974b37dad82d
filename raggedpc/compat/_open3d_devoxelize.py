"""Open3D's trilinear devoxelization, in which voxel centres are at the integers."""

from typing import Any, NamedTuple

import numpy as np

import raggedpc
from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.memory import require_memory
from raggedpc._basics.validation import as_flag, as_integer, require_in_range
from raggedpc._types.reduce_rows import reduce_rows
from raggedpc.compat._caller import calling, equal_clouds, group_by_index, is_tensor

_ORIGIN = -0.5
_CORNERS = 8
_MAX_RESOLUTION = 1290  # its cube is the last to fit an int32 index
# The gradient's terms are eight times its input, so they are made a cache line at a time.
_CHANNELS_AT_ONCE = 16


class Devoxelized(NamedTuple):
    outputs: Any
    indices: Any
    weights: Any


def trilinear_devoxelize(
    coords: ArrayLike, features: ArrayLike, resolution: int, is_training: bool
) -> Devoxelized:
    """Read a cubic grid at points, by `RaggedPointCloud.trilinear_devoxelize`.

    A corner outside the grid counts as zero: it gets the weight 0, and a valid index.

    Parameters
    ----------
    coords : array, shape (B, 3, N)
        In voxels, whose centres are at 0 to R - 1.
    features : array, shape (B, C, R, R, R)
        If this is a tensor, its gradient flows through `outputs`.
    resolution : int
        R.
    is_training : bool
        Whether to return the indices and weights. If not, they have shape (0,).

    Returns
    -------
    outputs : array, shape (B, C, N)
    indices, weights : arrays, shape (B, 8, N)
        Corner `4*bx + 2*by + bz` of each point, as the int32 `x*R*R + y*R + z`, and its weight.
    """
    side = _as_resolution(resolution)
    is_training = as_flag(is_training, "is_training")
    with calling(coords=coords, features=features) as caller:
        coords = caller.array(coords, "coords", "B", 3, "N")
        xp, (clouds, _, size) = namespace(coords), coords.shape
        grid = caller.array(features, "features", clouds, "C", side, side, side)
        batch = equal_clouds(coords.transpose(0, 2, 1), "coords")
        shape = (clouds, size, grid.shape[1])
        if is_tensor(features):
            read = raggedpc.torch.devoxelize(batch, features, origin=_ORIGIN)
            outputs = read.reshape(shape).transpose(1, 2).contiguous()
        else:
            read = batch.trilinear_devoxelize(grid, origin=_ORIGIN)
            outputs = caller.give(xp.ascontiguousarray(read.reshape(shape).transpose(0, 2, 1)))
        dtype = np.promote_types(grid.dtype, np.float32)
        corners = _corners(coords, side, dtype) if is_training else _no_corners(xp, dtype)
        return Devoxelized(outputs, *map(caller.give, corners))


def trilinear_devoxelize_grad(
    grad_y: ArrayLike, indices: ArrayLike, weights: ArrayLike, resolution: int
) -> Any:
    """Add `weight * grad_y` at each index into zeros, in an order that is the same on every run.

    Parameters
    ----------
    grad_y : array, shape (B, C, N)
    indices, weights : arrays, shape (B, 8, N)
        From `trilinear_devoxelize`. An index outside the grid raises `ValueError`.
    resolution : int

    Returns
    -------
    array, shape (B, C, R, R, R)
    """
    side = _as_resolution(resolution)
    with calling(grad_y=grad_y, indices=indices, weights=weights) as caller:
        gradients = caller.array(grad_y, "grad_y", "B", "C", "N")
        xp, (clouds, channels, size), voxels = namespace(gradients), gradients.shape, side**3
        indices = caller.integers(indices, "indices", clouds, _CORNERS, size)
        weights = caller.array(weights, "weights", clouds, _CORNERS, size)[..., None]
        for name, array in (("grad_y", gradients), ("weights", weights)):
            if array.dtype.kind != "f":
                raise TypeError(f"{name} must be floats, got {array.dtype}")
        require_in_range(indices, "indices", voxels)
        shape = (clouds, channels, side, side, side)
        size_in_bytes = clouds * voxels * (2 * channels * gradients.itemsize + 2 * indices.itemsize)
        require_memory(gradients, size_in_bytes, f"a grid of {shape}", "Lower the resolution.")

        keys = indices + xp.arange(clouds, dtype=np.int64)[:, None, None] * voxels
        order, splits = group_by_index(keys.reshape(-1), clouds * voxels)
        grid = xp.empty((clouds, channels, voxels), gradients.dtype)
        for first in range(0, channels, _CHANNELS_AT_ONCE):
            part = gradients[:, first : first + _CHANNELS_AT_ONCE].transpose(0, 2, 1)[:, None]
            terms = xp.where(weights != 0, part, 0) * weights  # no NaN passes a weight of 0
            width = terms.shape[3]
            sums = reduce_rows(terms.reshape(len(order), width), splits, "sum", indices=order)
            grid[:, first : first + width] = sums.reshape(clouds, voxels, width).transpose(0, 2, 1)
        return caller.give(grid.reshape(shape))


def trilinear_devoxelize_forward(
    r: int, is_training: bool, coords: ArrayLike, features: ArrayLike
) -> Devoxelized:
    """`trilinear_devoxelize`, as `open3d.ml.torch.ops` spells it."""
    return trilinear_devoxelize(coords, features, r, is_training)


def trilinear_devoxelize_backward(
    grad_y: ArrayLike, indices: ArrayLike, weights: ArrayLike, r: int
) -> Any:
    """`trilinear_devoxelize_grad`, as `open3d.ml.torch.ops` spells it."""
    return trilinear_devoxelize_grad(grad_y, indices, weights, r)


def _as_resolution(resolution: int) -> int:
    side = as_integer(resolution, "resolution", minimum=1)
    if side > _MAX_RESOLUTION:
        raise ValueError(f"resolution must be at most {_MAX_RESOLUTION}, got {side}")
    return side


def _corners(coords: Array, side: int, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    xp = namespace(coords)
    position = xp.clip(coords.astype(np.float64), -1, side)  # further out, all weights are 0 too
    low = xp.floor(position)
    fraction = position - low
    ends = xp.stack([low, low + (fraction > 0)], axis=2)  # (B, 3, 2, N)
    valid = xp.clip(ends, 0, side - 1)
    shares = xp.where(ends == valid, xp.stack([1 - fraction, fraction], axis=2), 0)
    x, y, z = _across_corners(valid.astype(np.int32))
    wx, wy, wz = _across_corners(shares.astype(dtype))
    shape = (len(coords), _CORNERS, coords.shape[2])
    return ((x * side + y) * side + z).reshape(shape), (wx * wy * wz).reshape(shape)


def _across_corners(ends: Array) -> tuple[Array, Array, Array]:
    """Each axis of (B, 3, 2, N), shaped to broadcast to (B, 2, 2, 2, N)."""
    return ends[:, 0, :, None, None], ends[:, 1, None, :, None], ends[:, 2, None, None, :]


def _no_corners(xp: Any, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    return xp.empty(0, np.int32), xp.empty(0, dtype)
