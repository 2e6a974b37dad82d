"""Poisson-disk sampling."""

from raggedpc._cloud.selection import Selection


class PoissonSampleMethods(Selection):
    pass
