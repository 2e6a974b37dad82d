"""DBSCAN: count, connect the core points, and attach the others.

Connecting goes up a k-d tree, and links the two halves of each node. A node is *whole* once its
points are known to be in one set. Two whole nodes of one set need no further look, so a crowd
costs no more than its points.
"""

import numpy as np

from raggedpc._backends.cluster_labels import numbered_by_first_member
from raggedpc._backends.numpy.kdtree import LEAF_SIZE, Tree, build_tree
from raggedpc._backends.numpy.knn import knn
from raggedpc._backends.numpy.own_queries import as_queries
from raggedpc._backends.numpy.radius_search import build_index, count_neighbors
from raggedpc._backends.numpy.scores import score
from raggedpc._backends.numpy.union_find import find, unite
from raggedpc._backends.protocol.ball import Ball
from raggedpc._basics.devices import Array
from raggedpc._basics.patience import give_up_if_late
from raggedpc._basics.row_splits import row_ids, take

# Pairs of nodes in one step: of leaves, that is a few megabytes of temporaries.
_NODES_AT_ONCE = 128


def find_cores(points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
    # Small cells' points are all in each other's balls, so a crowded one needs no counting.
    small = build_index(points, row_splits, ball.radius / 2, False)
    is_crowded = (small.counts >= min_points) & (score("L2", small.high, small.low) <= ball.limit)
    is_core = np.empty(len(points), np.bool_)
    is_core[small.members] = np.repeat(is_crowded, small.counts)
    rest = np.flatnonzero(~is_core)
    if len(rest):
        grid = build_index(points, row_splits, ball.radius, False)
        counts = count_neighbors(grid, as_queries(points, row_splits, rest, ball))
        is_core[rest] = counts >= min_points
    return is_core


def find_clusters(points: Array, row_splits: Array, ball: Ball, min_points: int) -> Array:
    is_core = find_cores(points, row_splits, ball, min_points)
    cores, others = np.flatnonzero(is_core), np.flatnonzero(~is_core)
    clusters = np.full(len(points), -1, np.int32)
    if len(cores) == 0:
        return clusters.astype(np.int64)
    tree = build_tree(take(points, cores), np.searchsorted(cores, row_splits))
    clusters[cores[tree.indices]] = _Components(tree, ball).roots()
    if len(others):
        nearest = knn(tree, as_queries(points, row_splits, others, ball), 1, np.dtype(np.int32))
        clusters[others[np.diff(nearest.row_splits) > 0]] = clusters[cores[nearest.indices]]
    return numbered_by_first_member(clusters, row_splits)


class _Components:
    """The sets of a tree's positions that steps of at most the radius connect."""

    def __init__(self, tree: Tree, ball: Ball) -> None:
        self.tree, self.limit, self.total = tree, ball.limit, len(tree.points)
        self.clouds = row_ids(tree.row_splits, self.total)
        self.parents = np.arange(self.total)
        self.is_whole = np.zeros(len(tree.spans), np.bool_)

    def roots(self) -> Array:
        """Each position's root."""
        width = len(self.tree.spans) // 2
        while width:
            nodes = np.arange(width, 2 * width)
            nodes = nodes[self.tree.starts[nodes] < self.total]
            if self.tree.spans[width] == LEAF_SIZE:
                self._link(nodes, nodes)
            else:
                self._link(2 * nodes, 2 * nodes + 1)
            roots, starts = find(self.parents, np.arange(self.total)), self.tree.starts[nodes]
            lowest, highest = np.minimum.reduceat(roots, starts), np.maximum.reduceat(roots, starts)
            self.is_whole[nodes] = lowest == highest
            width //= 2
        return roots

    def _link(self, left: Array, right: Array) -> None:
        """Unite the close points of pairs of nodes of one level, depth first."""
        stack = [(left, right)]
        while stack:
            give_up_if_late()
            left, right = stack.pop()
            if len(left) > _NODES_AT_ONCE:
                half = len(left) // 2
                stack += [(left[half:], right[half:]), (left[:half], right[:half])]
                continue
            left, right = self._worth_a_look(left, right)
            if len(left) and self.tree.spans[left[0]] == LEAF_SIZE:
                self._link_leaves(left, right)
            elif len(left):
                children = 2 * left[:, None] + [0, 0, 1, 1], 2 * right[:, None] + [0, 1, 0, 1]
                stack.append((children[0].ravel(), children[1].ravel()))

    def _worth_a_look(self, left: Array, right: Array) -> tuple[Array, Array]:
        tree = self.tree
        inhabited = tree.starts[right] < self.total
        left, right = left[inhabited], right[inhabited]
        first, second = tree.starts[left], tree.starts[right]
        last = np.minimum(first + tree.spans[left], self.total) - 1
        share_a_cloud = self.clouds[last] >= self.clouds[second]
        near = np.clip(tree.lows[right], tree.lows[left], tree.highs[left])
        touch = score("L2", near, np.clip(near, tree.lows[right], tree.highs[right])) <= self.limit
        are_whole = self.is_whole[left] & self.is_whole[right]
        linked = are_whole & (find(self.parents, first) == find(self.parents, second))
        wanted = share_a_cloud & touch & ~linked
        return left[wanted], right[wanted]

    def _link_leaves(self, left: Array, right: Array) -> None:
        first, second = (
            np.minimum(self.tree.starts[leaves, None] + np.arange(LEAF_SIZE), self.total - 1)
            for leaves in (left, right)
        )
        points = self.tree.points
        close = score("L2", points[first][:, :, None], points[second][:, None]) <= self.limit
        close &= self.clouds[first][:, :, None] == self.clouds[second][:, None]
        close &= first[:, :, None] < second[:, None]
        pair, one, other = np.nonzero(close)
        unite(self.parents, first[pair, one], second[pair, other])
