"""Reading a dense grid at points, and the adjoint.

On an axis of n voxels, a point is at `u = (p - origin) / size - 0.5`, in float64, limited to
[-1, n], or with `clamp` to [0, n - 1]. Its lower corner is `lo = min(floor(u), n - 1)`. With
`f = u - lo`, voxel `lo` has the weight `1 - f` and voxel `lo + 1` the weight `f`, both rounded to
the values' dtype, and a voxel outside the grid has the weight 0.

Corner `k = 4*bx + 2*by + bz` has the weight `(wx * wy) * wz`. A corner of weight 0 takes no part,
so not even a NaN passes through it.
"""

from typing import NamedTuple, Protocol

from raggedpc._basics.devices import Array

CORNERS = 8


class Placement(NamedTuple):
    """Where N >= 1 points lie in their clouds' grids."""

    points: Array
    """(N, 3) float32 or float64."""
    row_splits: Array
    """(B + 1,)."""
    origins: Array
    """(B, 3) float64."""
    sizes: Array
    """(B, 3) float64, positive."""
    shape: tuple[int, int, int]
    """(X, Y, Z), each at least 1."""
    clamp: bool


class Trilinear(Protocol):
    def devoxelize(self, placement: Placement, grid: Array) -> Array:
        """(N, C) from (B, C, X, Y, Z) with C >= 1, in the grid's dtype, float32 or float64.

        The weighted corners are added to zero in that dtype, in the order of k.
        """

    def splat(self, placement: Placement, values: Array) -> Array:
        """(B, C, X, Y, Z) from (N, C) with C >= 1, in the values' dtype, float32 or float64.

        The order of a voxel's sum is the back end's own, and depends on its cloud alone.
        """
