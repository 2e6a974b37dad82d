"""Reading and writing dense grids."""

from collections.abc import Sequence

from raggedpc._basics.devices import Array, ArrayLike
from raggedpc._cloud.selection import Selection
from raggedpc._ops import trilinear


class TrilinearMethods(Selection):
    def trilinear_devoxelize(
        self,
        grid: ArrayLike,
        *,
        origin: ArrayLike = 0.0,
        voxel_size: ArrayLike = 1.0,
        outside: str = "zero",
    ) -> Array:
        """Interpolate each cloud's dense grid at its points.

        Voxel (i, j, k) starts at the corner `origin + (i, j, k) * voxel_size`, and its value sits
        at its centre. A point gets the weighted sum of the eight centres around it. A centre of
        weight zero takes no part, even if it is NaN. All back ends give the same bits.

        Parameters
        ----------
        grid : array, shape (B, C, X, Y, Z)
        origin, voxel_size : number, triple or array of shape (B, 3)
            As for `voxelize`. Positions in the grid are computed in float64.
        outside : {"zero", "clamp"}
            Centres outside the grid count as zero, or the point moves to the outermost centres.

        Returns
        -------
        array, shape (N, C)
            In the grid's dtype, or float64 for integers and bools. Half precision is computed in
            float32.

        Raises
        ------
        ValueError
            If the grid has not five axes, one entry per cloud and at least one voxel.

        Examples
        --------
        >>> import numpy as np
        >>> from raggedpc import RaggedPointCloud
        >>> grid = np.array([10.0, 20.0]).reshape(1, 1, 2, 1, 1)
        >>> pc = RaggedPointCloud([[0.5, 0.5, 0.5], [1, 0.5, 0.5], [2, 0.5, 0.5]])
        >>> pc.trilinear_devoxelize(grid)[:, 0]
        array([10., 15., 10.])
        >>> pc.trilinear_devoxelize(grid, outside="clamp")[:, 0]
        array([10., 15., 20.])
        """
        return trilinear.devoxelize(self._ragged, grid, origin, voxel_size, outside)

    def trilinear_splat(
        self,
        values: ArrayLike,
        shape: Sequence[int],
        *,
        origin: ArrayLike = 0.0,
        voxel_size: ArrayLike = 1.0,
        outside: str = "zero",
    ) -> Array:
        """Add each point's values to the eight voxel centres around it.

        The weights are those of `trilinear_devoxelize`, so this is its adjoint, and its gradient
        with respect to the grid. The result repeats exactly from run to run and at any thread
        count. Between back ends the sums' rounding may differ.

        Parameters
        ----------
        values : array, shape (N, C), or (N,) for one channel
        shape : (X, Y, Z)
        origin, voxel_size, outside
            As for `trilinear_devoxelize`. With "zero", the share of a centre outside is dropped.

        Returns
        -------
        array, shape (B, C, X, Y, Z)
            In the values' dtype, or float64 for integers and bools.

        Raises
        ------
        MemoryError
            If the grid cannot fit, before it is allocated.

        Examples
        --------
        >>> from raggedpc import RaggedPointCloud
        >>> pc = RaggedPointCloud([[0.75, 0.5, 0.5]])
        >>> pc.trilinear_splat([[8.0]], (2, 1, 1)).ravel()
        array([6., 2.])
        """
        return trilinear.splat(self._ragged, values, shape, origin, voxel_size, outside)
