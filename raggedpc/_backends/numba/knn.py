"""The k nearest points."""

from raggedpc._backends.numba.index.kdtree.tree import build_tree
from raggedpc._backends.numba.index.nearest.search import knn

__all__ = ["build_tree", "knn"]
