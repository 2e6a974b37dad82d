"""Voxel grids."""

from collections.abc import Mapping, Sequence
from typing import Self

from raggedpc._basics.devices import Array, ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops.curves import curve_codes
from raggedpc._ops.voxel_downsample import voxel_downsample
from raggedpc._ops.voxelize import voxelize
from raggedpc._types.voxels import Voxels


class VoxelMethods(Selection):
    def voxelize(
        self,
        voxel_size: ArrayLike,
        *,
        origin: ArrayLike = 0.0,
        shape: Sequence[int] | None = None,
        max_points: int | None = None,
        max_voxels: int | None = None,
    ) -> Voxels:
        """Group each cloud's points by voxel.

        A point's voxel is `floor((p - origin) / voxel_size)`, computed in float64. Only occupied
        voxels are kept, so a cloud's extent costs no memory.

        Parameters
        ----------
        voxel_size : number, triple or array of shape (B, 3)
            The voxels' sides, all > 0.
        origin : number, triple or array of shape (B, 3)
            The lowest corner of voxel (0, 0, 0).
        shape : three integers, optional
            Keep only the voxels from (0, 0, 0) to `shape - 1`.
        max_points : int, optional
            Keep at most this many points in a voxel: those of the lowest indices.
        max_voxels : int, optional
            Keep at most this many voxels in a cloud: those whose first points come first.

        Returns
        -------
        Voxels
            A row of points for each voxel, in (cloud, x, y, z) order. A point that was left out
            is in no row, and its `inverse` is -1.

        Raises
        ------
        ValueError
            If there is no `shape`, and int64 cannot hold a voxel's coordinates.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0.3, 0, 0], [-0.4, 0, 0], [0.9, 0, 0]])
        >>> voxels = pc.voxelize(1.0)
        >>> voxels.coords.tolist(), voxels.counts, voxels.inverse
        ([[-1, 0, 0], [0, 0, 0]], array([1, 2]), array([1, 0, 1]))
        >>> pc.voxelize(1.0, shape=(4, 1, 1), max_points=1).inverse
        array([ 0, -1, -1])
        """
        return voxelize(self._ragged, voxel_size, origin, shape, max_points, max_voxels)

    def voxel_downsample(
        self,
        voxel_size: ArrayLike,
        *,
        origin: ArrayLike = 0.0,
        position: str = "mean",
        reduce: Mapping[str, str] | str | None = None,
        seed: int = 0,
    ) -> Self:
        """One point for each occupied voxel, in the order of `voxelize`.

        Parameters
        ----------
        voxel_size, origin : number, triple or array of shape (B, 3)
            As for `voxelize`.
        position : {"mean", "nearest", "center", "random"}
            The mean of the voxel's points, its point nearest that mean, its centre, or a random
            one of its points. With "nearest" and "random", `source_indices` names the points.
        reduce : mapping or "picked", optional
            "picked" takes every attribute from the nearest or random point. A mapping goes from
            an attribute's name to that, "mean", "sum", "min", "max", "first" or "mode". The
            default is the mean for floats, `colors` and `intensity`, the mean at unit length for
            `normals`, and the mode for other integers, bools and strings, so that labels are
            never averaged. A mean of integers is rounded. Of equally frequent values, the mode
            is the one that comes first.
        seed : int
            For "random", which picks the point that `poisson_sample` would visit first.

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
            self._ragged, self._checked_attributes(), voxel_size, origin, position, reduce, seed
        )
        return self._trusted(points, row_splits, attributes, self._metadata, source_indices)

    def curve_codes(self, voxel_size: ArrayLike, *, curve: str = "morton") -> Array:
        """The place of each point's voxel along a space-filling curve, to order points by.

        A point's voxel is that of `voxelize(voxel_size)`, less its cloud's lowest voxel coordinate
        on each axis. Codes compare only within a cloud.

        Parameters
        ----------
        voxel_size : number, triple or array of shape (B, 3)
        curve : {"morton", "hilbert"}
            The Z-order curve of `morton_sort`, or the Hilbert curve, whose consecutive voxels
            share a face.

        Returns
        -------
        array of int64, shape (N,)

        Raises
        ------
        ValueError
            If a cloud spans more than 2**21 voxels along an axis.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [1, 0, 0], [1, 0, 1], [0, 0, 1]])
        >>> pc.curve_codes(1.0), pc.curve_codes(1.0, curve="hilbert")
        (array([0, 4, 5, 1]), array([0, 1, 2, 3]))
        """
        return curve_codes(self._ragged, voxel_size, curve)
