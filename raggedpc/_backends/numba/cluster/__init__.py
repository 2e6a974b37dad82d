"""DBSCAN on the k-d tree: mark the core points, and thin the tree out to those. Then link each
node's children, from the leaves up, and look for the nearest core point of every other point.

Everything here is by position in the tree. Work on a node touches only its own positions, so the
nodes of one level go to different threads.
"""

import functools

import numpy as np

from raggedpc._backends.numba.cluster.cores import WORK_PER_POINT, attach_others, core_indices
from raggedpc._backends.numba.cluster.links import link_nodes, new_sets
from raggedpc._backends.numba.cluster.union_find import find
from raggedpc._backends.numba.index.kdtree.tree import LEAF_SIZE, build_tree, thin_out
from raggedpc._backends.numba.runtime.compiling import kernel
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES
from raggedpc._backends.protocol.ball import Ball
from raggedpc._basics.devices import Array
from raggedpc._basics.validation import MAX_INT32


def find_cores(points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
    if min_points == 1:
        return np.ones(len(points), np.bool_)
    tree = build_tree(points, row_splits)
    return core_indices(tree, ball, min_points)[tree.positions] < MAX_INT32


def find_clusters(points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
    tree, work = build_tree(points, row_splits), len(points) * WORK_PER_POINT
    cores = tree if min_points == 1 else thin_out(tree, core_indices(tree, ball, min_points))
    sets, nodes = new_sets(cores, ball.limit), -(-len(points) // LEAF_SIZE)
    for level in range(len(tree.level_starts)):
        for_spans(functools.partial(link_nodes, cores, sets, level), nodes, work >> level)
        nodes = -(-nodes // LANES)
    if min_points > 1:
        attach_others(tree, cores, ball, sets.parents)
    clusters = np.empty(len(points), np.int32)
    _read_clusters(tree.indices, sets.parents, clusters)
    return clusters


@kernel
def _read_clusters(indices: Array, parents: Array, clusters: Array) -> None:
    for position in range(len(clusters)):
        clusters[indices[position]] = find(parents, position) if parents[position] >= 0 else -1
