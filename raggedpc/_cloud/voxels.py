"""Voxel grids."""

from raggedpc._cloud.selection import Selection


class VoxelMethods(Selection):
    pass
