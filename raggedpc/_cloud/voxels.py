"""Voxel grids."""

from collections.abc import Mapping
from typing import Self

from raggedpc._basics.devices import ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops.voxel_downsample import voxel_downsample
from raggedpc._ops.voxelize import voxelize
from raggedpc._types.voxels import Voxels


class VoxelMethods(Selection):
    def voxelize(self, voxel_size: ArrayLike, *, origin: ArrayLike = 0.0) -> Voxels:
        """Group each cloud's points by voxel.

        A point's voxel is `floor((p - origin) / voxel_size)`, computed in float64. Only occupied
        voxels are kept, so a cloud's extent costs no memory.

        Parameters
        ----------
        voxel_size : number, triple or array of shape (B, 3)
            The voxels' sides, all > 0.
        origin : number, triple or array of shape (B, 3)
            The lowest corner of voxel (0, 0, 0).

        Returns
        -------
        Voxels
            A row of points for each voxel, in (cloud, x, y, z) order.

        Raises
        ------
        ValueError
            If int64 cannot hold a voxel's coordinates.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0.3, 0, 0], [-0.4, 0, 0], [0.9, 0, 0]])
        >>> voxels = pc.voxelize(1.0)
        >>> voxels.coords.tolist(), voxels.counts, voxels.inverse
        ([[-1, 0, 0], [0, 0, 0]], array([1, 2]), array([1, 0, 1]))
        """
        return voxelize(self._ragged, voxel_size, origin)

    def voxel_downsample(
        self,
        voxel_size: ArrayLike,
        *,
        origin: ArrayLike = 0.0,
        position: str = "mean",
        reduce: Mapping[str, str] | None = None,
    ) -> Self:
        """One point for each occupied voxel, in the order of `voxelize`.

        Parameters
        ----------
        voxel_size, origin : number, triple or array of shape (B, 3)
            As for `voxelize`.
        position : {"mean", "nearest", "center"}
            The mean of the voxel's points, its point nearest that mean, or its centre. With
            "nearest", `source_indices` names the points.
        reduce : mapping, optional
            From an attribute's name to "mean", "sum", "min", "max", "first" or "mode". The
            default is the mean for floats, `colors` and `intensity`, the mean at unit length for
            `normals`, and the mode for other integers, bools and strings, so that labels are
            never averaged. A mean of integers is rounded. Of equally frequent values, the mode
            is the one that comes first.

        Returns
        -------
        RaggedPointCloud
            With the same clouds, metadata and dtypes, except that integer sums have 64 bits.

        Raises
        ------
        ValueError
            If `reduce` names no attribute, or int64 cannot hold a voxel's coordinates.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> points = [[0.25, 0, 0], [0.5, 0, 0], [0.75, 0, 0]]
        >>> pc = RaggedPointCloud(points, attributes={"labels": [1, 7, 7]})
        >>> small = pc.voxel_downsample(1.0)
        >>> small.points.tolist(), small.attributes["labels"]
        ([[0.5, 0.0, 0.0]], array([7]))
        """
        points, row_splits, attributes, source_indices = voxel_downsample(
            self._ragged, self._checked_attributes(), voxel_size, origin, position, reduce
        )
        return self._trusted(points, row_splits, attributes, self._metadata, source_indices)
