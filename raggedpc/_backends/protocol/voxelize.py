"""Putting points into voxels.

`origins` and `sizes` are float64 of shape (B, 3). For points on a GPU, one of them that is on the
host has equal rows, and goes to kernels as three numbers.
"""

from typing import NamedTuple, Protocol

from raggedpc._backends.protocol.group_keys import Groups
from raggedpc._basics.devices import Array


class VoxelGroups(NamedTuple):
    groups: Groups
    may_overflow: bool
    """False where the points' dtype is known to hold every voxel's mean and centre."""


class Limits(NamedTuple):
    """What `voxelize` leaves out. None is no limit, and a cap is from 1 to 2**31 - 1."""

    shape: tuple[int, int, int] | None = None
    max_points: int | None = None
    max_voxels: int | None = None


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

    def limited_voxels(
        self, points: Array, row_splits: Array, origins: Array, sizes: Array, limits: Limits
    ) -> tuple[Groups, Array] | None:
        """The groups within `limits`, and their (V, 3) coordinates.

        None leaves these limits to the array code in `raggedpc._ops.voxelize`, which defines them.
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

    def limited_voxels(
        self, points: Array, row_splits: Array, origins: Array, sizes: Array, limits: Limits
    ) -> tuple[Groups, Array] | None:
        """As in `Voxelize`."""

    def pick_nearest(self, points: Array, means: Array, groups: Groups) -> Array:
        """Each group's point with the least `(dx*dx + dy*dy) + dz*dz` from its row of `means`."""

    def pick_random(self, row_splits: Array, seed: int, groups: Groups) -> Array:
        """Each group's point of the highest default priority."""

    def curve_codes(
        self, points: Array, row_splits: Array, sizes: Array, lowest: Array, is_hilbert: bool
    ) -> Array | None:
        """As `raggedpc._ops.curves` has them, or None if a voxel is out of their range.

        `lowest` is each cloud's lowest corner, (B, 3) in the points' dtype.
        """
