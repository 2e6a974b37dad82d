"""Open3D's trilinear devoxelization, in which voxel centres are at the integers."""

from typing import Any, NamedTuple

import numpy as np

import raggedpc
from raggedpc._basics.devices import Array, ArrayLike, namespace
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import as_flag, as_integer, require_in_range
from raggedpc.compat._caller import calling, equal_clouds, is_tensor
from raggedpc.compat._weighted_scatter import require_floats, scatter_weighted

_ORIGIN = -0.5
_CORNERS = 8
_MAX_RESOLUTION = 1290  # its cube is the last to fit an int32 index


class Devoxelized(NamedTuple):
    outputs: Any
    indices: Any
    weights: Any


@untraced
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
    return _devoxelize(coords, features, resolution, is_training, unused_length=0)


def _devoxelize(
    coords: ArrayLike, features: ArrayLike, resolution: int, is_training: bool, unused_length: int
) -> Devoxelized:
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
        if is_training:
            corners = _corners(coords, side, dtype)
        else:
            corners = xp.zeros(unused_length, np.int32), xp.zeros(unused_length, dtype)
        return Devoxelized(outputs, *map(caller.give, corners))


@untraced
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
        clouds, channels, size = gradients.shape
        indices = caller.integers(indices, "indices", clouds, _CORNERS, size)
        weights = caller.array(weights, "weights", clouds, _CORNERS, size)
        require_floats(grad_y=gradients, weights=weights)
        require_in_range(indices, "indices", side**3)
        grid = scatter_weighted(gradients, indices, weights, side**3, "Lower the resolution.")
        return caller.give(grid.reshape(clouds, channels, side, side, side))


@untraced
def trilinear_devoxelize_forward(
    r: int, is_training: bool, coords: ArrayLike, features: ArrayLike
) -> Devoxelized:
    """`trilinear_devoxelize`, as `open3d.ml.torch.ops` spells it.

    Without `is_training`, the indices and the weights are one zero each, of shape (1,).
    """
    return _devoxelize(coords, features, r, is_training, unused_length=1)


@untraced
def trilinear_devoxelize_backward(
    grad_y: ArrayLike, indices: ArrayLike, weights: ArrayLike, r: int
) -> Any:
    """`trilinear_devoxelize_grad`, as `open3d.ml.torch.ops` spells it, of shape (B, C, R**3)."""
    grid = trilinear_devoxelize_grad(grad_y, indices, weights, r)
    return grid.reshape(*grid.shape[:2], grid.shape[2] ** 3)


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
