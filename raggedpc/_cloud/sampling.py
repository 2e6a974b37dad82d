"""Sampling a fixed number of points."""

from raggedpc._cloud.selection import Selection


class SamplingMethods(Selection):
    pass
