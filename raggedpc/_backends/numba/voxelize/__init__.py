"""Points by voxel: keys to sort them by, or in a bounded grid, a table of the voxels met so far."""

from raggedpc._backends.numba.voxelize.bounded import limited_voxels
from raggedpc._backends.numba.voxelize.keys import voxel_coords, voxel_keys

__all__ = ["limited_voxels", "voxel_coords", "voxel_keys"]
