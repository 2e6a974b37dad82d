"""The result of `voxelize`."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raggedpc._basics.devices import Array, ArrayLike, as_array, namespace, on_own_device, to_host
from raggedpc._basics.grid_shape import as_grid_shape
from raggedpc._basics.masks import any_true
from raggedpc._basics.memory import require_memory
from raggedpc._basics.row_splits import row_ids
from raggedpc._basics.validation import require_rows
from raggedpc._types import summaries
from raggedpc._types.display import Description
from raggedpc._types.index_rows import IndexRows


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Voxels(IndexRows):
    """One row of points for each occupied voxel, from `voxelize`.

    Voxels come in (cloud, x, y, z) order, and the points of each in ascending order.

    Examples
    --------
    >>> from raggedpc import RaggedPointCloud
    >>> voxels = RaggedPointCloud([[2.5, 0, 0], [0.5, 0, 0], [2.1, 0, 0]]).voxelize(1.0)
    >>> voxels.coords.tolist(), voxels.indices, voxels.row_splits, voxels.inverse
    ([[0, 0, 0], [2, 0, 0]], array([1, 0, 2]), array([0, 1, 3]), array([1, 0, 1]))
    """

    __module__ = "raggedpc"
    coords: Array
    """Each voxel's (i, j, k): int64, shape (V, 3)."""

    @property
    def voxel_row_splits(self) -> Array:
        """Which voxels belong to each cloud, shape (B + 1,)."""
        return self._cloud_row_splits

    @property
    def cloud_ids(self) -> Array:
        """The cloud of each voxel: int64, shape (V,)."""
        return row_ids(self._cloud_row_splits, len(self))

    @functools.cached_property
    @on_own_device
    def inverse(self) -> Array:
        """Each point's voxel, as a row of the result, or -1 if left out: int64, shape (N,)."""
        inverse = namespace(self.indices).full(self._num_points, -1, np.int64)
        inverse[self.indices] = row_ids(self.row_splits, len(self.indices))
        return inverse

    @on_own_device
    def to_dense(self, values: ArrayLike, shape: Sequence[int]) -> Array:
        """Write one value per voxel into a grid per cloud, with zeros elsewhere.

        `trilinear_devoxelize` reads the grid back, given the same `origin` and `voxel_size`.

        Parameters
        ----------
        values : array, shape (V, C) or (V,)
            As from `reduce`. Shape (V,) is one channel.
        shape : three integers
            (X, Y, Z). The grid holds the voxels from (0, 0, 0) to (X - 1, Y - 1, Z - 1).

        Returns
        -------
        array, shape (B, C, X, Y, Z), in the dtype of `values`

        Raises
        ------
        ValueError
            If a voxel lies outside the grid.
        MemoryError
            If the grid cannot fit.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> voxels = RaggedPointCloud([[2.5, 0, 0], [0.5, 0, 0], [2.1, 0, 0]]).voxelize(1.0)
        >>> voxels.to_dense(voxels.counts, (4, 1, 1))[0, 0, :, 0, 0]
        array([1, 0, 2, 0])
        """
        values = as_array(values, "values", self.device)
        require_rows(values, "values", len(self), "voxel")
        if values.ndim > 2:
            raise ValueError(f"values must have shape (V, C) or (V,), got {values.shape}")
        values = values[:, None] if values.ndim == 1 else values
        nx, ny, nz = self._as_covering_shape(shape)
        dims = (len(self._cloud_row_splits) - 1, values.shape[1], nx, ny, nz)
        size, what = math.prod(dims) * values.dtype.itemsize, f"a grid of shape {dims}"
        require_memory(values, size, what, "Use larger voxels, or fewer clouds at a time.")
        grid = namespace(values).zeros(dims, values.dtype)
        cells = (self.coords[:, 0] * ny + self.coords[:, 1]) * nz + self.coords[:, 2]
        grid.reshape(*dims[:2], nx * ny * nz).transpose(0, 2, 1)[self.cloud_ids, cells] = values
        return grid

    def _describe(self) -> Description:
        coords = summaries.bounds(self.coords, "ijk")
        missing = self._num_points - len(self.indices)
        left_out = [("left out", summaries.counted(missing, "point"))] if missing else []
        return self._describe_rows("voxel", "voxels", "point", ("coords", coords), *left_out)

    def _as_covering_shape(self, shape: Sequence[int]) -> tuple[int, ...]:
        sides, xp = as_grid_shape(shape), namespace(self.coords)
        outside = ((self.coords < 0) | (self.coords >= xp.asarray(sides))).reshape(-1)
        if any_true(outside):
            voxel = tuple(to_host(self.coords[int(xp.argmax(outside)) // 3]).tolist())
            raise ValueError(
                f"shape {sides} does not hold the voxel {voxel}. A grid starts at "
                f"voxel (0, 0, 0). voxelize(..., shape={sides}) leaves out the points beyond it, "
                "also those that crop keeps on a face. To keep them, move origin or enlarge shape."
            )
        return sides
