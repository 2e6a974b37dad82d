"""Searching within a radius."""

from raggedpc._cloud.selection import Selection


class RadiusSearchMethods(Selection):
    pass
