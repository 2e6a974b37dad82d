"""Grouping points by voxel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from raggedpc._backends import implementation
from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._backends.protocol.voxelize import FusedVoxelize, Limits, VoxelGroups, Voxelize
from raggedpc._backends.voxel_rule import fits_int64, real_coords
from raggedpc._basics.devices import (
    CPU,
    Array,
    ArrayLike,
    device_of,
    is_array,
    is_cuda,
    namespace,
    on_own_device,
    to_device,
    to_host,
)
from raggedpc._basics.grid_shape import as_grid_shape
from raggedpc._basics.masks import any_true, true_positions
from raggedpc._basics.row_splits import counts_from_splits, expand_ranges, rows_of, spread, take
from raggedpc._basics.validation import MAX_INT32, as_integer, as_triples, require_searchable
from raggedpc._ops.group_keys import group_keys
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import sound_points
from raggedpc._types.voxels import Voxels


@dataclass(frozen=True)
class Lattice:
    """Each cloud's origin and voxel size, as (B, 3) float64.

    One that is the same for all clouds stays on the host, which spares a copy to a GPU. The points'
    device must be current, and the methods take them from `sound_points`.
    """

    origins: Array
    sizes: Array

    @classmethod
    def for_points(cls, points: RaggedArray, voxel_size: ArrayLike, origin: ArrayLike) -> Self:
        require_searchable(len(points.values))
        sizes = _as_parameter(voxel_size, "voxel_size", points, "positive")
        return cls(_as_parameter(origin, "origin", points, "any"), sizes)

    def coords(self, points: RaggedArray) -> Array:
        """Each point's voxel, as (3, N) int64."""
        backend: Voxelize = implementation("voxelize", points.values)
        coords = backend.voxel_coords(points.values, points.row_splits, self.origins, self.sizes)
        if coords is None:
            raise self._overflow(points)
        return coords

    def group(self, points: RaggedArray) -> VoxelGroups:
        """The points of each occupied voxel."""
        if is_cuda(points.values):
            fused: FusedVoxelize = implementation("voxelize", points.values)
            found = fused.group_voxels(points.values, points.row_splits, self.origins, self.sizes)
            if found is None:
                raise self._overflow(points)
            return found
        backend: Voxelize = implementation("voxelize", points.values)
        keys = backend.voxel_keys(points.values, points.row_splits, self.origins, self.sizes)
        if keys is None:
            raise self._overflow(points)
        # Coordinates fit int64, which bounds the points and centres. Under 2**31 are added up.
        reach = float(abs(self.origins).max(initial=0)) + 2.0**64 * float(self.sizes.max(initial=0))
        may_overflow = reach * 2.0**32 > float(np.finfo(points.values.dtype).max)
        return VoxelGroups(group_keys(keys, points.row_splits), may_overflow)

    def coords_in_grid(self, points: RaggedArray, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The rows whose voxels are from 0 to `shape - 1`, and those voxels as (3, rows) int64."""
        coords = real_coords(points.values, points.row_splits, *self._beside(points.values))
        x, y, z = ((c >= 0) & (c < _end_of(side)) for c, side in zip(coords.T, shape, strict=True))
        rows = true_positions(x & y & z)
        return rows, take(coords, rows).T.astype(np.int64, order="C")

    def group_coords(self, points: RaggedArray, groups: Groups) -> Array:
        """The voxel of each group, as (V, 3) int64."""
        if is_cuda(points.values):
            fused: FusedVoxelize = implementation("voxelize", points.values)
            return fused.group_coords(
                points.values, points.row_splits, self.origins, self.sizes, groups
            )
        members = take(points.values, first_members(groups))
        coords = self.coords(RaggedArray._trusted(members, groups.group_row_splits))
        return namespace(coords).stack(list(coords), axis=1)

    def centers(self, coords: Array, row_splits: Array) -> Array:
        """The centres of (V, 3) voxels, in float64."""
        origins, sizes = (spread(each, row_splits, len(coords)) for each in self._beside(coords))
        return origins + (coords + 0.5) * sizes

    def _beside(self, array: Array) -> tuple[Array, Array]:
        """The origins and sizes, on the device of `array`."""
        return to_device(self.origins, device_of(array)), to_device(self.sizes, device_of(array))

    def _overflow(self, points: RaggedArray) -> ValueError:
        origins, sizes = self._beside(points.values)
        coords = real_coords(points.values, points.row_splits, origins, sizes)
        row = namespace(coords).argmin(fits_int64(coords).reshape(-1)).reshape(1) // 3
        cloud = rows_of(points.row_splits, row)
        point, size, voxel = (
            to_host(rows)[0].tolist() for rows in (points.values[row], sizes[cloud], coords[row])
        )
        return ValueError(
            f"voxel_size {size} puts the point {point} (cloud {int(cloud[0])}, row {int(row[0])} "
            f"of the batch) in the voxel {voxel}, which int64 cannot hold. Use a larger "
            "voxel_size, bring the points and the origin closer, or crop far points first."
        )


def _as_parameter(value: ArrayLike, name: str, points: RaggedArray, sign: str) -> Array:
    triples = as_triples(
        value, name, len(points), points.device if is_array(value) else CPU, sign=sign
    )
    if points.device == CPU or is_cuda(triples) or (triples == triples[:1]).all():
        return triples
    return to_device(triples, points.device)


def _end_of(side: int) -> float:
    """The float64 that a coordinate is below just if it is below `side`, and fits int64."""
    side = min(side, 2**63)
    return float(side) if float(side) >= side else math.nextafter(side, math.inf)


def first_members(groups: Groups) -> Array:
    """The lowest index in each group."""
    return take(groups.indices, groups.row_splits[:-1])


@on_own_device
def voxelize(
    points: RaggedArray,
    voxel_size: ArrayLike,
    origin: ArrayLike,
    shape: Sequence[int] | None = None,
    max_points: int | None = None,
    max_voxels: int | None = None,
) -> Voxels:
    limits = Limits(
        None if shape is None else as_grid_shape(shape),
        _as_cap(max_points, "max_points"),
        _as_cap(max_voxels, "max_voxels"),
    )
    lattice = Lattice.for_points(points, voxel_size, origin)
    groups, coords = _find_voxels(lattice, sound_points(points), limits)
    return Voxels(
        coords=coords,
        indices=groups.indices,
        row_splits=groups.row_splits,
        _cloud_row_splits=groups.group_row_splits,
        _point_row_splits=points.row_splits,
        _num_points=len(points.values),
    )


def _as_cap(cap: int | None, name: str) -> int | None:
    return None if cap is None else min(as_integer(cap, name, minimum=1), MAX_INT32)


def _find_voxels(lattice: Lattice, points: RaggedArray, limits: Limits) -> tuple[Groups, Array]:
    if any(limits):
        backend: Voxelize | FusedVoxelize = implementation("voxelize", points.values)
        arguments = (points.values, points.row_splits, lattice.origins, lattice.sizes)
        if found := backend.limited_voxels(*arguments, limits):
            return found
    if limits.shape is None:
        groups = _capped(lattice.group(points).groups, limits)
    else:
        rows, keys = lattice.coords_in_grid(points, limits.shape)
        row_splits = namespace(rows).searchsorted(rows, points.row_splits)
        groups = _capped(group_keys(keys, row_splits), limits)
        groups = groups._replace(indices=take(rows, groups.indices))
    return groups, lattice.group_coords(points, groups)


def _capped(groups: Groups, limits: Limits) -> Groups:
    xp, cloud_splits = namespace(groups.indices), groups.group_row_splits
    starts, counts = groups.row_splits[:-1], counts_from_splits(groups.row_splits)
    if limits.max_voxels and any_true(counts_from_splits(cloud_splits) > limits.max_voxels):
        # First points rise from cloud to cloud, so one sort ranks them within each.
        firsts = first_members(groups)
        ends = xp.minimum(cloud_splits[:-1] + limits.max_voxels, cloud_splits[1:])
        last_kept = take(xp.sort(firsts), xp.maximum(ends - 1, 0))
        kept = true_positions(firsts <= spread(last_kept, cloud_splits, len(firsts)))
        starts, counts = take(starts, kept), take(counts, kept)
        cloud_splits = xp.searchsorted(kept, cloud_splits)
    elif not limits.max_points:
        return groups
    positions, row_splits = expand_ranges(
        starts, xp.minimum(counts, limits.max_points or MAX_INT32)
    )
    return Groups(take(groups.indices, positions), row_splits, cloud_splits)
