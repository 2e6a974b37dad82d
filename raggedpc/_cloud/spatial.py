"""Bounds, crops, transforms and spatial order."""

from raggedpc._cloud.selection import Selection


class SpatialMethods(Selection):
    pass
