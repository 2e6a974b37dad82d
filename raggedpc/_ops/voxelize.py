"""Grouping points by voxel."""

from dataclasses import dataclass
from typing import Self

from raggedpc._backends import implementation
from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._backends.protocol.voxelize import FusedVoxelize, VoxelGroups, Voxelize
from raggedpc._backends.voxel_rule import fits_int64, real_coords
from raggedpc._basics.devices import Array, ArrayLike, is_cuda, namespace, on_own_device, to_host
from raggedpc._basics.row_splits import rows_of, spread, take
from raggedpc._basics.validation import as_triples, require_searchable
from raggedpc._ops.group_keys import group_keys
from raggedpc._types.ragged_array import RaggedArray
from raggedpc._types.sound_points import sound_points
from raggedpc._types.voxels import Voxels


@dataclass(frozen=True)
class Lattice:
    """Each cloud's origin and voxel size, as (B, 3) float64.

    Their device must be current, and the methods take points from `sound_points`.
    """

    origins: Array
    sizes: Array

    @classmethod
    def for_points(cls, points: RaggedArray, voxel_size: ArrayLike, origin: ArrayLike) -> Self:
        require_searchable(len(points.values))
        sizes = as_triples(voxel_size, "voxel_size", len(points), points.device, sign="positive")
        return cls(as_triples(origin, "origin", len(points), points.device), sizes)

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
        return VoxelGroups(group_keys(keys, points.row_splits), may_overflow=True)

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
        sizes = spread(self.sizes, row_splits, len(coords))
        return spread(self.origins, row_splits, len(coords)) + (coords + 0.5) * sizes

    def _overflow(self, points: RaggedArray) -> ValueError:
        coords = real_coords(points.values, points.row_splits, self.origins, self.sizes)
        row = namespace(coords).argmin(fits_int64(coords).reshape(-1)).reshape(1) // 3
        cloud = rows_of(points.row_splits, row)
        point, size, voxel = (
            to_host(rows)[0].tolist()
            for rows in (points.values[row], self.sizes[cloud], coords[row])
        )
        return ValueError(
            f"voxel_size {size} puts the point {point} (cloud {int(cloud[0])}, row {int(row[0])} "
            f"of the batch) in the voxel {voxel}, which int64 cannot hold. Use a larger "
            "voxel_size, bring the points and the origin closer, or crop far points first."
        )


def first_members(groups: Groups) -> Array:
    """The lowest index in each group."""
    return take(groups.indices, groups.row_splits[:-1])


@on_own_device
def voxelize(points: RaggedArray, voxel_size: ArrayLike, origin: ArrayLike) -> Voxels:
    lattice = Lattice.for_points(points, voxel_size, origin)
    sound = sound_points(points)
    groups = lattice.group(sound).groups
    return Voxels(
        coords=lattice.group_coords(sound, groups),
        indices=groups.indices,
        row_splits=groups.row_splits,
        _cloud_row_splits=groups.group_row_splits,
        _point_row_splits=points.row_splits,
        _num_points=len(points.values),
    )
