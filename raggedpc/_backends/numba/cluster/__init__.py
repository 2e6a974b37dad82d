"""DBSCAN on the k-d tree: mark the core points, then link each node's children, from the leaves up.

Everything here is by position in the tree. Work on a node touches only its own positions, so the
nodes of one level go to different threads.
"""

import functools
from typing import Any

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.cluster.links import Sets, link_nodes, new_sets
from raggedpc._backends.numba.cluster.union_find import find
from raggedpc._backends.numba.index.kdtree.tree import LEAF_SIZE, Query, Tree, build_tree, pairs_at
from raggedpc._backends.numba.index.kdtree.walk import Path, count_within, new_path
from raggedpc._backends.numba.index.scores import L2
from raggedpc._backends.numba.runtime.compiling import kernel
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.row_splits import row_of
from raggedpc._backends.numba.runtime.threads import for_spans
from raggedpc._backends.numba.simd import LANES
from raggedpc._backends.protocol.ball import Ball
from raggedpc._basics.devices import Array

_WORK_PER_POINT = 16


def find_cores(points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
    if min_points == 1:
        return np.ones(len(points), np.bool_)
    tree = build_tree(points, row_splits)
    cores = _core_bits(tree, ball, min_points).astype("<u2", copy=False)
    return np.unpackbits(cores.view(np.uint8), bitorder="little").view(np.bool_)[tree.positions]


def find_clusters(points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
    tree, work = build_tree(points, row_splits), len(points) * _WORK_PER_POINT
    sets = new_sets(tree, _core_bits(tree, ball, min_points), ball.limit)
    nodes = len(sets.cores)
    for level in range(len(tree.level_starts)):
        for_spans(functools.partial(link_nodes, tree, sets, level), nodes, work >> level)
        nodes = -(-nodes // LANES)
    clusters = np.empty(len(points), np.int32)
    _read_clusters(tree, sets, clusters)
    return clusters


def _core_bits(tree: Tree, ball: Ball, min_points: int) -> Array:
    """For each leaf, a bit for each of its core points."""
    total = len(tree.positions)
    cores = np.empty(-(-total // LEAF_SIZE), np.uint16)

    def mark(first: int, last: int) -> None:
        path = new_path(tree.coordinates.dtype)
        _mark_cores(tree, ball.limit, min_points, first, last, path, cores)

    for_spans(mark, len(cores), total * _WORK_PER_POINT)
    return cores


@kernel
def _mark_cores(
    tree: Tree, limit: Any, min_points: int, first: int, last: int, path: Path, cores: Array
) -> None:
    """A call owns the leaves from `first` to `last`. A point's own leaf often has enough."""
    splits, (xs, ys, zs) = tree.row_splits, tree.coordinates
    cloud = row_of(splits, first * LEAF_SIZE)
    for leaf in range(first, last):
        start, found = leaf * LEAF_SIZE, 0
        for at in range(start, min(start + LEAF_SIZE, splits[-1])):
            while splits[cloud + 1] <= at:
                cloud += 1
            query = Query(xs[at], ys[at], zs[at], splits[cloud], splits[cloud + 1], -1, L2)
            count = 0
            for others in range(start, start + LEAF_SIZE, LANES):
                count += simd.popcount(pairs_at(tree, others, query, limit)[2])
            if count < min_points <= query.stop - query.start:
                allow_interrupt(WALK_STEPS)
                count = count_within(tree, query, limit, min_points, path)
            found |= int(count >= min_points) << (at - start)
        cores[leaf] = found


@kernel
def _read_clusters(tree: Tree, sets: Sets, clusters: Array) -> None:
    for position in range(len(clusters)):
        is_core = sets.cores[position // LEAF_SIZE] >> (position % LEAF_SIZE) & 1
        core = position if is_core else sets.nearest_cores[position]
        clusters[tree.indices[position]] = find(sets.parents, core) if core >= 0 else -1
