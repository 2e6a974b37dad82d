"""The k nearest points: every query walks the tree depth first, all of them in step.

Rounding is monotone, so the score of the gap between a query and a box is at most the score of
any point in the box. Skipping boxes by it, and by their lowest index on a tie, loses nothing.
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from raggedpc._backends.numpy.kdtree import LEAF_SIZE, Tree, build_tree
from raggedpc._backends.numpy.scores import score
from raggedpc._backends.pairs import allocate_pairs
from raggedpc._backends.protocol.pairs import Pairs, Queries
from raggedpc._basics.devices import Array
from raggedpc._basics.patience import give_up_if_late
from raggedpc._basics.row_splits import rows_of

__all__ = ["build_tree", "knn"]

# Pairs tested in one step: enough to hide the interpreter, and a few megabytes of temporaries.
_PAIRS_PER_STEP = 1 << 18


def knn(tree: Tree, queries: Queries, k: int, index_dtype: np.dtype[Any]) -> Pairs:
    return lowest_pairs(tree, queries, k, index_dtype, by_score=True)


def lowest_pairs(
    tree: Tree, queries: Queries, k: int, index_dtype: np.dtype[Any], by_score: bool
) -> Pairs:
    """As `knn`. Unless `by_score`, the k lowest indices within the limit."""
    everyone, counts = np.arange(len(queries.points)), count_within(tree, queries, k)
    with np.errstate(over="ignore"):
        pairs = allocate_pairs(counts, index_dtype, tree.points.dtype)
        # Rows of about one length go together, so that work follows the pairs returned.
        spans = np.maximum(1 << np.frexp(counts - 1)[1].astype(np.int64), LEAF_SIZE) * (counts > 0)
        for span in np.unique(spans[counts > 0]).tolist():
            for rows in _chunks(tree, everyone[spans == span], span):
                _fill(_Walk(tree, queries, rows, by_score), counts[rows], span, pairs)
    return pairs


def count_within(tree: Tree, queries: Queries, enough: int) -> Array:
    """How many pairs each query accepts, up to `enough`. A box that lies inside counts whole."""
    chunks = _chunks(tree, np.arange(len(queries.points)), LEAF_SIZE)
    with np.errstate(over="ignore"):
        return np.concatenate([_count(_Walk(tree, queries, rows), enough) for rows in chunks])


def _chunks(tree: Tree, rows: Array, span: int) -> Iterator[Array]:
    size = max(3 * _PAIRS_PER_STEP // (span * tree.points.shape[1]), 1)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _precedes(scores: Array, indices: Array, other_scores: Array, other_indices: Array) -> Array:
    return (scores < other_scores) | ((scores == other_scores) & (indices < other_indices))


class _Walk:
    """Some queries, here called walkers. Each wants only pairs that precede its bound."""

    def __init__(self, tree: Tree, queries: Queries, rows: Array, by_score: bool = True) -> None:
        self.tree, self.queries, self.rows, self.by_score = tree, queries, rows, by_score
        self.points = queries.points[rows]
        clouds = rows_of(queries.row_splits, rows)
        self.starts, self.stops = tree.row_splits[clouds], tree.row_splits[clouds + 1]
        self.limits = np.broadcast_to(queries.limits, len(queries.points))[rows]
        self.bound_scores = self.limits.copy()
        self.bound_indices = np.full(len(rows), len(tree.points))

    def run(self, visit: Callable[[Array, Array], Array]) -> None:
        """Call `visit(walkers, nodes)` on wanted nodes, nearer first. It says which to open."""
        tree, everyone = self.tree, np.arange(len(self.rows))
        stacks = np.empty((len(everyone), len(tree.spans).bit_length()), np.int64)
        gaps = np.zeros(stacks.shape, self.points.dtype)
        stacks[:, 0] = self._roots()
        heights = (self.starts < self.stops).astype(np.int64)
        active = everyone
        while len(active := active[heights[active] > 0]):
            give_up_if_late()
            heights[active] -= 1
            nodes = stacks[active, heights[active]]
            wanted = self._wants(active, nodes, gaps[active, heights[active]])
            walkers, nodes = active[wanted], nodes[wanted]
            opened = visit(walkers, nodes)
            walkers = walkers[opened]
            for children, gap in self._far_then_near(walkers, nodes[opened]):
                stacks[walkers, heights[walkers]] = children
                gaps[walkers, heights[walkers]] = gap
                inhabited = self.shares(walkers, children) > 0
                heights[walkers] += inhabited & self._wants(walkers, children, gap)

    def shares(self, walkers: Array, nodes: Array) -> Array:
        """How many of each node's points are in the walker's cloud, where that is positive."""
        starts = self.tree.starts[nodes]
        stops = np.minimum(starts + self.tree.spans[nodes], self.stops[walkers])
        return stops - np.maximum(starts, self.starts[walkers])

    def farthest(self, walkers: Array, nodes: Array) -> Array:
        """A score that no point of the node exceeds."""
        points, lows, highs = self._boxes(walkers, nodes)
        corners = np.where(points - lows > highs - points, lows, highs)
        return score(self.queries.metric, corners, points)

    def pairs(self, walkers: Array, nodes: Array, span: int) -> tuple[Array, Array, Array]:
        """For `span` positions from each node's first: scores, indices, and which are its own."""
        positions = self.tree.starts[nodes, None] + np.arange(span)
        own = (positions >= self.starts[walkers, None]) & (positions < self.stops[walkers, None])
        points = self.tree.points.take(positions, axis=0, mode="clip")
        scores = score(self.queries.metric, points, self.points[walkers, None])
        scores = self._ranked(scores, self.limits[walkers, None])
        return scores, self.tree.indices.take(positions, mode="clip"), own

    def scores_of(self, indices: Array) -> Array:
        """Of a row of indices for each walker."""
        points = self.tree.points[self.tree.positions.take(indices, mode="clip")]
        return score(self.queries.metric, points, self.points[:, None])

    def _ranked(self, scores: Array, limits: Array) -> Array:
        """Where only indices rank, all scores within the limit tie."""
        return scores if self.by_score else np.where(scores <= limits, 0, scores)

    def _roots(self) -> Array:
        """The smallest node that holds each walker's whole cloud."""
        first, last = self.starts // LEAF_SIZE, (self.stops - 1) // LEAF_SIZE
        return (len(self.tree.spans) // 2 + first) >> np.frexp(first ^ last)[1]

    def _wants(self, walkers: Array, nodes: Array, gaps: Array) -> Array:
        bounds = self.bound_scores[walkers], self.bound_indices[walkers]
        return _precedes(gaps, self.tree.lowest_indices[nodes], *bounds)

    def _far_then_near(self, walkers: Array, nodes: Array) -> Iterator[tuple[Array, Array]]:
        left, right = 2 * nodes, 2 * nodes + 1
        left_gaps, right_gaps = self._gaps(walkers, left), self._gaps(walkers, right)
        left_turns, right_turns = self._turns(walkers, left), self._turns(walkers, right)
        left_is_near = _precedes(left_gaps, left_turns, right_gaps, right_turns)
        for is_right in (left_is_near, ~left_is_near):
            yield left + is_right, np.where(is_right, right_gaps, left_gaps)

    def _turns(self, walkers: Array, nodes: Array) -> Array:
        """The order among equal gaps. Other clouds' points stretch a box, so those go last."""
        total = len(self.tree.points)
        sizes = np.minimum(self.tree.spans[nodes], total - self.tree.starts[nodes])
        return self.tree.lowest_indices[nodes] + total * (self.shares(walkers, nodes) < sizes)

    def _gaps(self, walkers: Array, nodes: Array) -> Array:
        points, lows, highs = self._boxes(walkers, nodes)
        gaps = score(self.queries.metric, np.minimum(np.maximum(points, lows), highs), points)
        return self._ranked(gaps, self.limits[walkers])

    def _boxes(self, walkers: Array, nodes: Array) -> tuple[Array, Array, Array]:
        lows, highs = self.tree.lows.take(nodes, axis=0), self.tree.highs.take(nodes, axis=0)
        return self.points.take(walkers, axis=0), lows, highs


def _count(walk: _Walk, k: int) -> Array:
    """The length of each walker's row."""
    counts = np.zeros(len(walk.rows), np.int64)
    counts -= walk.queries.exclude_self  # a point is within any limit of itself

    def visit(walkers: Array, nodes: Array) -> Array:
        inside = walk.farthest(walkers, nodes) <= walk.bound_scores[walkers]
        counts[walkers[inside]] += walk.shares(walkers[inside], nodes[inside])
        is_leaf = walk.tree.spans[nodes] == LEAF_SIZE
        scanning = walkers[is_leaf & ~inside]
        scores, _, own = walk.pairs(scanning, nodes[is_leaf & ~inside], LEAF_SIZE)
        counts[scanning] += (own & (scores <= walk.bound_scores[scanning, None])).sum(axis=1)
        walk.bound_scores[walkers[counts[walkers] >= k]] = -1  # nothing precedes this
        return ~(is_leaf | inside)

    walk.run(visit)
    return np.minimum(counts, k)


def _fill(walk: _Walk, counts: Array, span: int, pairs: Pairs) -> None:
    """Write rows of `counts <= span` pairs, merging in a node of `span` points at a time."""
    width, nobody = int(counts.max()), len(walk.tree.points)
    best_scores = np.repeat(walk.bound_scores[:, None], width, axis=1)
    best_indices = np.full(best_scores.shape, nobody)

    def visit(walkers: Array, nodes: Array) -> Array:
        opened = walk.tree.spans[nodes] > span
        walkers, nodes = walkers[~opened], nodes[~opened]
        scores, indices, own = walk.pairs(walkers, nodes, span)
        own &= np.arange(span) < walk.tree.spans[nodes, None]
        if walk.queries.exclude_self:
            own &= indices != walk.queries.first_point + walk.rows[walkers, None]
        scores = np.hstack([best_scores[walkers], np.where(own, scores, np.inf)])
        indices = np.hstack([best_indices[walkers], np.where(own, indices, nobody)])
        best = np.lexsort((indices, scores))[:, :width]
        best_scores[walkers] = np.take_along_axis(scores, best, axis=1)
        best_indices[walkers] = np.take_along_axis(indices, best, axis=1)
        walk.bound_scores[walkers] = best_scores[walkers, counts[walkers] - 1]
        walk.bound_indices[walkers] = best_indices[walkers, counts[walkers] - 1]
        return opened

    if not walk.by_score:
        _settle_wide_balls(walk, counts, 2 * span, best_indices)
    walk.run(visit)
    if not walk.by_score:
        best_scores = walk.scores_of(best_indices)
    found = np.arange(width) < counts[:, None]
    slots = (pairs.row_splits[walk.rows, None] + np.arange(width))[found]
    pairs.indices[slots] = best_indices[found]
    cast(Array, pairs.scores)[slots] = best_scores[found]


def _settle_wide_balls(walk: _Walk, counts: Array, size: int, best_indices: Array) -> None:
    """A row that its cloud's first `size` points can fill needs no walk."""
    indices = walk.starts[:, None] + np.arange(size)
    inside = (indices < walk.stops[:, None]) & (walk.scores_of(indices) <= walk.limits[:, None])
    if walk.queries.exclude_self:
        inside &= indices != walk.queries.first_point + walk.rows[:, None]
    is_full = inside.sum(axis=1) >= counts
    first = np.argsort(~inside[is_full], axis=1, kind="stable")[:, : best_indices.shape[1]]
    best_indices[is_full] = walk.starts[is_full, None] + first
    walk.bound_scores[is_full] = -1  # nothing precedes this
