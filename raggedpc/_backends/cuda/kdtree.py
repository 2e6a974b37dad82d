"""Builds the tree of kernels/kdtree.cuh.

It waits for the device once, for the size of the largest cloud, which alone sets the launches.
"""

from typing import NamedTuple

import numpy as np

from raggedpc._backends.cuda.launcher import REALS, WARP_SIZE, Kernel
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import counts_from_splits, row_ids

_TREE_LEVELS = 6  # as in kdtree.cuh

_mark_sides = Kernel("kdtree.cu", "mark_sides", REALS)
_cut_segments = Kernel("kdtree.cu", "cut_segments")
_fit_boxes = Kernel("kdtree.cu", "fit_boxes", REALS)


class Tree(NamedTuple):
    """In the order of the search kernels' first parameters."""

    coordinates: Array
    """(3, N), in the tree's order."""
    indices: Array
    """(N,) int32: the batch's row at each position."""
    boxes: Array
    lowest_indices: Array
    num_points: int
    row_splits: Array


def build_tree(points: Array, row_splits: Array) -> Tree:
    xp, total = namespace(points), len(points)
    indices = _tree_order(points, row_splits)
    coordinates = xp.ascontiguousarray(points.take(indices, axis=0).T)
    level_sizes = [-(-total // WARP_SIZE ** (level + 1)) for level in range(_TREE_LEVELS)]
    boxes = xp.empty((6, sum(level_sizes)), points.dtype)
    lowest_indices = xp.empty(sum(level_sizes), np.int32)
    fit = _fit_boxes[points.dtype]
    for level, size in enumerate(level_sizes):
        fit(coordinates, indices, total, level, boxes, lowest_indices, warps=size)
    return Tree(coordinates, indices, boxes, lowest_indices, total, row_splits)


def _tree_order(points: Array, row_splits: Array) -> Array:
    xp, total = namespace(points), len(points)
    leaves = -(-int(counts_from_splits(row_splits).max()) // WARP_SIZE)
    clouds = row_ids(row_splits, total).astype(np.int32)
    lists = xp.empty((3, total), np.int32)
    for axis in range(3):  # stable, so that equal points stay in the order of their indices
        order = xp.argsort(points[:, axis], kind="stable")
        lists[axis] = order[xp.argsort(clouds[order], kind="stable")]
    bounds = row_splits.astype(np.int32)
    starts, stops = bounds[clouds], bounds[clouds + 1]
    goes_left, cut_lists = xp.empty(total, np.uint8), xp.empty_like(lists)
    # One round brings an end of every segment to the edge of a node, and the others halve it.
    for _ in range(1 + (leaves - 1).bit_length()):
        _mark_sides[points.dtype](points, lists, starts, stops, total, goes_left, threads=total)
        is_left = goes_left.take(lists.reshape(-1))
        lefts = xp.cumsum(is_left, dtype=np.uint32)
        _cut_segments(lists, is_left, lefts, total, starts, stops, cut_lists, threads=total)
        lists, cut_lists = cut_lists, lists
    return lists[0].copy()
