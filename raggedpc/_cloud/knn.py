"""Nearest neighbours, and what builds on them."""

from raggedpc._cloud.selection import Selection


class KnnMethods(Selection):
    pass
