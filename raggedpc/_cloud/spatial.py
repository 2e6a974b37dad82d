"""Bounds, crops, transforms and spatial order."""

from typing import Self

from raggedpc._basics.devices import Array, ArrayLike
from raggedpc._cloud.fields import as_metadata
from raggedpc._cloud.selection import Selection
from raggedpc._ops.bounds import bounds
from raggedpc._ops.crop import crop_mask
from raggedpc._ops.curves import morton_order
from raggedpc._ops.transform import transform
from raggedpc._ops.viewpoints import moved_viewpoints


class SpatialMethods(Selection):
    def bounds(self) -> Array:
        """Each cloud's lowest and highest corner.

        Returns
        -------
        array, shape (B, 2, 3)
            In the points' dtype. An empty cloud gives zeros.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> RaggedPointCloud([[0, 5, 1], [2, 3, 1]]).bounds().tolist()
        [[[0.0, 3.0, 1.0], [2.0, 5.0, 1.0]]]
        """
        return bounds(self._ragged)

    def crop(self, low: ArrayLike, high: ArrayLike) -> Self:
        """Keep the points with `low <= p <= high` on every axis, in input order.

        Parameters
        ----------
        low, high : number, triple or array of shape (B, 3)
            They are rounded to the points' dtype first. An infinity leaves its side open.

        Raises
        ------
        ValueError
            If `low` is above `high` on an axis, or either holds a NaN.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 0, 0], [3, 0, 0], [1, 1, 1]])
        >>> pc.crop([0, 0, 0], [1, 1, float("inf")]).source_indices
        array([0, 2])
        """
        return self.select(crop_mask(self._ragged, low, high))

    def transform(self, matrix: ArrayLike) -> Self:
        """Apply an affine map to the points, and turn the attribute `normals` with them.

        A new coordinate is `((a*x + b*y) + c*z) + d` for a row (a, b, c, d) of the matrix, computed
        in float64 and rounded once to the points' dtype. Normals follow the inverse transpose,
        so that they stay perpendicular under any scaling, and keep their lengths. The sensor's
        pose, `metadata["viewpoint"]`, moves too. Other metadata, such as `crs`, stays as it is.

        Parameters
        ----------
        matrix : array, shape (4, 4) or (B, 4, 4)
            For column vectors: the translation is the last column, and the last row is
            [0, 0, 0, 1].

        Raises
        ------
        ValueError
            If the last row is another, or a new coordinate overflows the points' dtype.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> turn_and_lift = [[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 5], [0, 0, 0, 1]]
        >>> RaggedPointCloud([[1, 0, 0]]).transform(turn_and_lift).points.tolist()
        [[0.0, 1.0, 5.0]]
        """
        points, normals = transform(self._ragged, self._attributes.get("normals"), matrix)
        attributes = {**self._attributes, **({} if normals is None else {"normals": normals})}
        metadata = self._metadata
        if metadata and any("viewpoint" in entry for entry in metadata):
            metadata = as_metadata(moved_viewpoints(metadata, matrix, self.device), len(self))
        return self._trusted(points, self.row_splits, attributes, metadata)

    def morton_sort(self, voxel_size: ArrayLike) -> Self:
        """Order each cloud along the Z-order curve, so that near points tend to be near in memory.

        A point's voxel is that of `voxelize(voxel_size)`, less its cloud's lowest voxel coordinate
        on each axis. Its code interleaves all the bits of those three numbers, x above y above z.
        The points of one voxel keep their order.

        Parameters
        ----------
        voxel_size : number, triple or array of shape (B, 3)

        Returns
        -------
        RaggedPointCloud
            All the points. `source_indices` is the permutation.

        Raises
        ------
        ValueError
            If int64 cannot hold a voxel's coordinates.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0, 2, 0], [1, 0, 0], [0, 1, 0], [0, 0, 0]])
        >>> pc.morton_sort(1.0).source_indices
        array([3, 2, 1, 0])
        """
        return self._taken(morton_order(self._ragged, voxel_size), self.row_splits, self._metadata)
