"""Searches among rows of any width: the tree of the kNN twin takes them as they are."""

import numpy as np

from raggedpc._backends.numpy.kdtree import build_tree
from raggedpc._backends.numpy.knn import lowest_pairs
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array


def search(points: Array, row_splits: Array, queries: Queries, k: int, by_score: bool) -> Pairs:
    return lowest_pairs(build_tree(points, row_splits), queries, k, np.dtype(np.int64), by_score)
