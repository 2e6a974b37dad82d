"""Builds the tree of kernels/kdtree.cuh. Nothing here waits for the GPU."""

import itertools
from typing import NamedTuple

import numpy as np

from raggedpc._backends import wide_tree
from raggedpc._backends.cuda.launcher import REALS, WARP_SIZE, Kernel
from raggedpc._basics.devices import Array, namespace

_TREE_LEVELS = 6  # as in kdtree.cuh
_TILE = WARP_SIZE**2  # as in kdtree.cu
_MAX_CLOUDS = 2**32 // 3  # half a key numbers each cloud's three lists

_list_keys = Kernel("kdtree.cu", "list_keys", REALS)
_start_lists = Kernel("kdtree.cu", "start_lists")
_mark_sides = Kernel("kdtree.cu", "mark_sides", REALS)
_cut_segments = Kernel("kdtree.cu", "cut_segments")
_finish_tiles = Kernel("kdtree.cu", "finish_tiles", REALS)
_fit_boxes = Kernel("kdtree.cu", "fit_boxes", REALS)


class Tree(NamedTuple):
    """In the order of the search kernels' first parameters."""

    coordinates: Array
    """(D, N), in the tree's order."""
    indices: Array
    """(N,) int32: the batch's row at each position."""
    boxes: Array
    lowest_indices: Array
    num_points: int
    row_splits: Array


def build_tree(points: Array, row_splits: Array, largest_cloud: int | None = None) -> Tree:
    """The tree over at least one point, with sound splits.

    `largest_cloud` spares idle rounds. No cloud of the batch may have more points than that.
    """
    xp, real, total = namespace(points), points.dtype, len(points)
    if points.shape[1] > 3:
        return _wide_tree(points, row_splits)
    lists, segments = _sorted_lists(points, row_splits)
    lists = _cut_into_tiles(points, lists, segments, largest_cloud or total)
    coordinates, indices = xp.empty((3, total), real), xp.empty(total, np.int32)
    _finish_tiles[real](
        points, lists, total, segments, coordinates, indices, threads=total, block_size=_TILE
    )
    sizes = level_sizes(total)
    boxes = xp.empty((6, sum(sizes)), real)
    lowest_indices = xp.empty(sum(sizes), np.int32)
    for level, size in enumerate(sizes):
        _fit_boxes[real](coordinates, indices, total, level, boxes, lowest_indices, warps=size)
        if size == 1:
            break
    return Tree(coordinates, indices, boxes, lowest_indices, total, row_splits)


def level_sizes(num_points: int) -> list[int]:
    return [-(-num_points // WARP_SIZE ** (level + 1)) for level in range(_TREE_LEVELS)]


def _wide_tree(points: Array, row_splits: Array) -> Tree:
    placed = wide_tree.in_tree_order(points, row_splits, WARP_SIZE)
    levels = itertools.islice(wide_tree.levels(*placed, WARP_SIZE, WARP_SIZE), _TREE_LEVELS)
    xp = namespace(points)
    boxes, lowest = (xp.concatenate(parts, axis=1) for parts in zip(*levels, strict=True))
    return Tree(*placed, xp.ascontiguousarray(boxes), lowest[0], len(points), row_splits)


def _sorted_lists(points: Array, row_splits: Array) -> tuple[Array, Array]:
    """Each cloud's points by x, by y and by z, and each position's segment, which is its cloud."""
    xp, total, num_clouds = namespace(points), len(points), len(row_splits) - 1
    if num_clouds > _MAX_CLOUDS:
        raise ValueError(
            f"a tree on a GPU takes at most {_MAX_CLOUDS:,} clouds, got {num_clouds:,}. Split the "
            "batch, or move it with .to('cpu')."
        )
    batch = total, row_splits, num_clouds

    def sort(earlier: Array | None) -> Array:
        keys = xp.empty(3 * total, np.uint64)
        _list_keys[points.dtype](points, *batch, earlier, keys, threads=len(keys))
        return xp.argsort(keys, kind="stable")  # equal points stay in the order of their indices

    earlier = sort(None) if points.dtype == np.float64 else None
    order = sort(earlier)
    lists, segments = xp.empty((3, total), np.int32), xp.empty((total, 2), np.int32)
    _start_lists(order, earlier, *batch, lists, segments, threads=total)
    return lists, segments


def _cut_into_tiles(points: Array, lists: Array, segments: Array, largest_cloud: int) -> Array:
    xp, total = namespace(points), len(points)
    marks, counts = xp.empty((2, 3 * -(-total // WARP_SIZE)), np.uint32)
    cut_lists = xp.empty_like(lists)
    # One round brings an end of every segment to the edge of a node, and the others halve it. Each
    # also lowers the highest bit in which a segment's ends differ.
    halvings = ((largest_cloud - 1) // _TILE).bit_length()
    for _ in range(min(1 + halvings, ((total - 1) // _TILE).bit_length())):
        _mark_sides[points.dtype](points, lists, total, segments, marks, counts, threads=total)
        marked = xp.cumsum(counts, dtype=np.uint32)
        _cut_segments(lists, total, segments, marks, marked, cut_lists, threads=total)
        lists, cut_lists = cut_lists, lists
    return lists
