"""Normals, local shape, clusters and outliers."""

from raggedpc._cloud.selection import Selection


class GeometryMethods(Selection):
    pass
