"""Open3D's voxels.

It finds a point's voxel with the reciprocal of the size, in the points' dtype. So does this module,
and only the grouping is raggedpc's, since models were trained on that rounding.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import raggedpc
from raggedpc import RaggedPointCloud, Voxels
from raggedpc._basics.devices import Array, ArrayLike, namespace, to_host
from raggedpc._basics.masks import all_true, true_positions
from raggedpc._basics.row_splits import expand_ranges, take
from raggedpc._basics.untraced import untraced
from raggedpc._basics.validation import MAX_INT32, as_choice, as_flag, as_integer, as_number
from raggedpc._ops.group_keys import group_keys
from raggedpc.compat._caller import as_reals, calling, detached, is_tensor
from raggedpc.compat._open3d_pairs import as_clouds

_NO_CAP = 2**63 - 1
_NEAREST = "nearest_neighbor"


class Voxelized(NamedTuple):
    voxel_coords: Any
    voxel_point_indices: Any
    voxel_point_row_splits: Any
    voxel_batch_splits: Any


class PooledVoxels(NamedTuple):
    pooled_positions: Any
    pooled_features: Any


@untraced
def voxelize(
    points: ArrayLike,
    row_splits: ArrayLike,
    voxel_size: ArrayLike,
    points_range_min: ArrayLike,
    points_range_max: ArrayLike,
    max_points_per_voxel: int = _NO_CAP,
    max_voxels: int = _NO_CAP,
) -> Voxelized:
    """Group the points of each cloud by voxel.

    Parameters
    ----------
    points : array, shape (N, D)
    row_splits : array of int, shape (B + 1,)
    voxel_size, points_range_min, points_range_max : arrays, shape (D,)
        Points outside the range are left out, and so is NaN. One on an upper face is in a voxel
        past the grid, which is kept unless it comes after the grid's last voxel.
    max_points_per_voxel : int
        A voxel keeps its lowest indices.
    max_voxels : int
        A cloud keeps its first voxels in the order below.

    Returns
    -------
    voxel_coords : array of int32, shape (V, D)
        By cloud, and then with the first axis running fastest.
    voxel_point_indices, voxel_point_row_splits, voxel_batch_splits : arrays of int64
        Each voxel's points in ascending order, their splits, and each cloud's voxels.

    Examples
    --------
    >>> from raggedpc.compat.open3d import voxelize
    >>> found = voxelize([[0.5, 1.5], [1.5, 0.5], [0.1, 1.1]], [0, 3], [1, 1], [0, 0], [2, 2])
    >>> found.voxel_coords.tolist(), found.voxel_point_indices.tolist()
    ([[1, 0], [0, 1]], [1, 0, 2])
    """
    most_points = min(as_integer(max_points_per_voxel, "max_points_per_voxel"), MAX_INT32)
    most_voxels = min(as_integer(max_voxels, "max_voxels"), MAX_INT32)
    with calling(points=points) as caller:
        points = as_reals(caller.array(points, "points", "N", "D"), "points")
        xp, splits = namespace(points), caller.splits(row_splits, "row_splits", len(points))
        rows, coords, keys = _cells(
            points,
            caller.per_axis(voxel_size, "voxel_size", points, "positive"),
            caller.per_axis(points_range_min, "points_range_min", points),
            caller.per_axis(points_range_max, "points_range_max", points),
        )
        groups = group_keys(keys[None], xp.searchsorted(rows, splits))
        kept, cloud_splits = _heads(groups.group_row_splits, most_voxels)
        starts, stops = groups.row_splits[kept], groups.row_splits[kept + 1]
        members, point_splits = expand_ranges(starts, xp.minimum(stops - starts, most_points))
        coords = take(coords, groups.indices[starts]).astype(np.int32)
        found = coords, rows[groups.indices[members]], point_splits, cloud_splits
        return Voxelized(*map(caller.give, found))


@untraced
def voxel_pooling(
    positions: ArrayLike,
    features: ArrayLike,
    voxel_size: float,
    position_fn: str = "average",
    feature_fn: str = "average",
    debug: bool = False,
) -> PooledVoxels:
    """Pool one cloud's points and features by voxel, with `Voxels.reduce`.

    Parameters
    ----------
    positions : array, shape (N, 3)
    features : array, shape (N, C)
        If this is a tensor, its gradient flows through.
    voxel_size : float, > 0
    position_fn : {"average", "nearest_neighbor", "center"}
    feature_fn : {"average", "nearest_neighbor", "max"}
        The nearest point is that to the voxel's centre. The average of integers is cut towards
        zero. Unlike Open3D's, a maximum can be negative.
    debug : bool
        Ignored: voxels beyond int32 always raise `ValueError`.

    Returns
    -------
    pooled_positions, pooled_features : arrays, shapes (V, 3) and (V, C)
        In (x, y, z) order of the voxels.
    """
    size = as_number(detached(voxel_size), "voxel_size", sign="positive")
    as_choice(position_fn, "position_fn", ("average", _NEAREST, "center"))
    as_choice(feature_fn, "feature_fn", ("average", _NEAREST, "max"))
    as_flag(debug, "debug")
    with calling(positions=positions, features=features) as caller:
        points = caller.array(positions, "positions", "N", 3)
        points = as_clouds(caller, points, [0, len(points)], "positions").values
        values = caller.array(features, "features", len(points), "C")
        voxels, centers = _voxels_and_centers(points, size)
        nearest = None
        if _NEAREST in (position_fn, feature_fn):
            nearest = _nearest_members(voxels, points, centers)

        if position_fn == "average":
            pooled = voxels.reduce(points, "mean")
        else:
            pooled = centers if position_fn == "center" else take(points, nearest)

        how = "max" if feature_fn == "max" else "mean"
        if feature_fn == _NEAREST:
            reduced = caller.give_rows(features, "features", nearest)
        elif is_tensor(features) and values.dtype.kind == "f":
            reduced = raggedpc.torch.reduce(features, voxels, how)
        else:
            reduced = caller.give(voxels.reduce(values, how).astype(values.dtype, copy=False))
        return PooledVoxels(caller.give(pooled), reduced)


def _cells(points: Array, size: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """The rows of the points in the grid, their voxels, and a key that orders those."""
    xp = namespace(points)
    with np.errstate(all="ignore"):
        scale = 1 / size
        extents = np.ceil(to_host((high - low) * scale)).tolist()
    if not (extents and all(0 <= extent < MAX_INT32 for extent in extents)) or (
        math.prod(extent + 1 for extent in extents) >= 2**62
    ):
        raise ValueError(
            f"the range and voxel_size give a grid of {extents} voxels. It needs an axis, and "
            "takes from 0 to 2**31 voxels on each and 2**62 in all. Keep points_range_min below "
            "points_range_max, or use larger voxels."
        )
    inside = (points >= low) & (points <= high)
    rows = true_positions(math.prod(inside.T[1:], start=inside[:, 0]))
    coords = ((take(points, rows) - low) * scale).astype(np.int64)
    # Open3D's number of a voxel, and one that also tells apart those past the grid.
    numbers, keys = xp.zeros(len(rows), np.int64), xp.zeros(len(rows), np.int64)
    for axis, extent in reversed(list(enumerate(map(int, extents)))):
        numbers = numbers * extent + coords[:, axis]
        keys = keys * (extent + 1) + coords[:, axis]
    kept = true_positions(numbers < math.prod(map(int, extents)))
    return rows[kept], take(coords, kept), keys[kept]


def _heads(row_splits: Array, most: int) -> tuple[Array, Array]:
    """The positions of each row's first entries, and their splits."""
    counts = namespace(row_splits).minimum(row_splits[1:] - row_splits[:-1], most)
    return expand_ranges(row_splits[:-1], counts)


def _voxels_and_centers(points: Array, voxel_size: float) -> tuple[Voxels, Array]:
    xp, real = namespace(points), points.dtype.type
    with np.errstate(all="ignore"):
        size = real(voxel_size)
        cells = xp.floor(points * (1 / size))
    if not all_true(xp.abs(cells) < 2.0**31):
        raise ValueError(
            f"voxel_size {voxel_size} puts positions in voxels that int32 cannot hold. Use a "
            "larger one, or RaggedPointCloud.voxel_downsample."
        )
    voxels = RaggedPointCloud(cells).voxelize(1.0)
    return voxels, voxels.coords.astype(real) * size + size / 2


def _nearest_members(voxels: Voxels, points: Array, centers: Array) -> Array:
    xp, inverse = namespace(points), voxels.inverse
    x, y, z = (take(centers, inverse) - points).T
    scores = x * x + (y * y + z * z)
    is_least = scores == take(voxels.reduce(scores, "min"), inverse)
    return voxels.reduce(xp.where(is_least, xp.arange(len(points)), len(points)), "min")
