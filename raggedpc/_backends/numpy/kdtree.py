"""A k-d tree over a whole batch, with no pointers.

Points are reordered within their clouds so that every aligned run of `LEAF_SIZE * 2**level`
positions is compact in space. Those runs are the nodes: node 1 is the root, and node n has the
children 2n and 2n + 1. A node may hold the end of one cloud and the start of the next.
"""

from typing import NamedTuple

import numpy as np

from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits, spread

# Larger leaves mean fewer steps of the walk, and more points to sort at each.
LEAF_SIZE = 32


class Tree(NamedTuple):
    points: Array
    """(N, D), in the tree's order."""
    indices: Array
    """(N,): the batch's row at each position."""
    positions: Array
    """(N,): the position of each row."""
    row_splits: Array
    starts: Array
    """Each node's first position."""
    spans: Array
    """How many positions each node has room for."""
    lows: Array
    highs: Array
    lowest_indices: Array


def build_tree(points: Array, row_splits: Array) -> Tree:
    depth = ((len(points) - 1) // LEAF_SIZE).bit_length()
    indices = _tree_order(points, row_splits, depth)
    points = points.take(indices, axis=0)
    levels = np.repeat(np.arange(depth + 1), 1 << np.arange(depth + 1))
    spans = (LEAF_SIZE << depth) >> np.append(0, levels)
    return Tree(
        points,
        indices,
        np.argsort(indices),
        row_splits,
        starts=np.arange(len(spans)) * spans % spans[0],
        spans=spans,
        lows=_over_nodes(np.minimum, points, np.inf, depth),
        highs=_over_nodes(np.maximum, points, -np.inf, depth),
        lowest_indices=_over_nodes(np.minimum, indices, len(points), depth),
    )


def _tree_order(points: Array, row_splits: Array, depth: int) -> Array:
    """From the root down, sort each cloud's share of each node along its longest side."""
    total = len(points)
    order = np.arange(total)
    ranks = np.empty((points.shape[1], total), np.int64)
    for axis in range(len(ranks)):
        ranks[axis, np.argsort(points[:, axis], kind="stable")] = order
    for level in range(depth, 0, -1):
        splits = np.union1d(row_splits, np.arange(0, total, LEAF_SIZE << level))
        starts, placed = splits[:-1], points.take(order, axis=0)
        with np.errstate(over="ignore"):
            sides = np.maximum.reduceat(placed, starts) - np.minimum.reduceat(placed, starts)
        axes = np.repeat(sides.argmax(axis=1), counts_from_splits(splits))
        order = order[np.argsort(spread(starts, splits, total) * total + ranks[axes, order])]
    return order


def _over_nodes(reduction: np.ufunc, values: Array, neutral: float, depth: int) -> Array:
    """The reduction of each node's values."""
    nodes = np.full((2 << depth, *values.shape[1:]), neutral, values.dtype)
    leaves = reduction.reduceat(values, np.arange(0, len(values), LEAF_SIZE))
    nodes[1 << depth :][: len(leaves)] = leaves
    for level in range(depth, 0, -1):
        children = nodes[1 << level : 2 << level]
        nodes[1 << (level - 1) : 1 << level] = reduction(children[::2], children[1::2])
    return nodes
