"""Putting points into voxels. `origins` and `sizes` are float64 of shape (B, 3)."""

from typing import Protocol

from raggedpc._basics.devices import Array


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
