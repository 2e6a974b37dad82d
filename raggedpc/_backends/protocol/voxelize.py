"""Putting points into voxels. `origins` and `sizes` are float64 of shape (B, 3)."""

from typing import NamedTuple, Protocol

from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._basics.devices import Array


class VoxelGroups(NamedTuple):
    groups: Groups
    may_overflow: bool
    """False where the points' dtype is known to hold every voxel's mean and centre."""


class Voxelize(Protocol):
    def voxel_coords(
        self, points: Array, row_splits: Array, origins: Array, sizes: Array
    ) -> Array | None:
        """(3, N) int64: `floor((p - origin) / size)` in float64. None if int64 cannot hold one."""

    def voxel_keys(
        self, points: Array, row_splits: Array, origins: Array, sizes: Array
    ) -> Array | None:
        """(K, N) int64 that compare within each cloud as `voxel_coords` do, or None as there.

        The coordinates themselves will do. Fewer and narrower keys are quicker to sort.
        """


class FusedVoxelize(Protocol):
    def voxel_coords(
        self, points: Array, row_splits: Array, origins: Array, sizes: Array
    ) -> Array | None:
        """As in `Voxelize`."""

    def group_voxels(
        self, points: Array, row_splits: Array, origins: Array, sizes: Array
    ) -> VoxelGroups | None:
        """What `group_keys` makes of `voxel_coords`, or None as there."""

    def group_coords(
        self, points: Array, row_splits: Array, origins: Array, sizes: Array, groups: Groups
    ) -> Array:
        """(V, 3) int64: the voxel of each of those groups."""
