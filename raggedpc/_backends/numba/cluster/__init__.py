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
from raggedpc._backends.numba.runtime.threads import for_row_spans, for_spans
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
    total = len(points)
    labels, numbers = np.empty(total, np.int64), np.zeros(total, np.int32)
    read = functools.partial(_read_roots, tree.indices, sets.parents, labels)
    for_spans(read, total, total)
    for_row_spans(functools.partial(_number, tree.row_splits, numbers, labels), row_splits, total)
    return labels


@kernel
def _read_roots(indices: Array, parents: Array, roots: Array, start: int, stop: int) -> None:
    """A call owns its positions' rows. Calls may shorten one path, but each writes an ancestor."""
    for position in range(start, stop):
        roots[indices[position]] = find(parents, position) if parents[position] >= 0 else -1


@kernel
def _number(row_splits: Array, numbers: Array, labels: Array, first: int, last: int) -> None:
    """Turn these clouds' roots into labels. `numbers` starts as 0, and gets each label plus 1."""
    for cloud in range(first, last):
        count = 0
        for row in range(np.uint64(row_splits[cloud]), np.uint64(row_splits[cloud + 1])):
            if labels[row] >= 0:
                root = np.uint64(labels[row])
                if numbers[root] == 0:
                    count += 1
                    numbers[root] = count
                labels[row] = numbers[root] - 1
