"""Trilinear reading and writing, one corner of all points at a time."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from raggedpc._backends.protocol.trilinear import Placement
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import row_ids


@np.errstate(all="ignore")
def devoxelize(placement: Placement, grid: Array) -> Array:
    planes = grid.reshape(*grid.shape[:2], -1)
    out = np.zeros((len(placement.points), grid.shape[1]), grid.dtype)
    for points, clouds, voxels, weights in _corners(placement, grid.dtype):
        out[points] += planes[clouds, :, voxels] * weights[:, None]
    return out


@np.errstate(all="ignore")
def splat(placement: Placement, values: Array) -> Array:
    num_clouds, channels = len(placement.origins), values.shape[1]
    volume = math.prod(placement.shape)
    corners = zip(*_corners(placement, values.dtype), strict=True)
    points, clouds, voxels, weights = map(np.concatenate, corners)
    targets = clouds * volume + voxels
    grid = np.empty((num_clouds, channels, *placement.shape), values.dtype)
    for channel in range(channels):
        sums = np.bincount(targets, values[points, channel] * weights, num_clouds * volume)
        grid[:, channel] = sums.reshape(num_clouds, *placement.shape)
    return grid


def _corners(placement: Placement, dtype: np.dtype[Any]) -> Iterator[tuple[Array, ...]]:
    """For each corner: the points that give it a weight, their clouds, flat voxels and weights."""
    clouds = row_ids(placement.row_splits, len(placement.points))
    shape = np.array(placement.shape)
    position = (placement.points - placement.origins[clouds]) / placement.sizes[clouds] - 0.5
    position = position.clip(0, shape - 1) if placement.clamp else position.clip(-1, shape)
    lower = np.minimum(np.floor(position).astype(np.int64), shape - 1)
    fraction = position - lower
    sides = np.where([lower >= 0, lower + 1 < shape], [1 - fraction, fraction], 0).astype(dtype)
    for bx, by, bz in itertools.product((0, 1), repeat=3):
        weights = (sides[bx, :, 0] * sides[by, :, 1]) * sides[bz, :, 2]
        points = np.flatnonzero(weights)
        x, y, z = (lower[points] + np.array([bx, by, bz])).T
        yield points, clouds[points], (x * shape[1] + y) * shape[2] + z, weights[points]
