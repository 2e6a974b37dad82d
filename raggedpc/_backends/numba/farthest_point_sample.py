"""Farthest points, by a scan of the whole cloud for each pick, or by a walk of its k-d tree.

Every node of the tree remembers its farthest point. A pick can bring no point of a node nearer
unless it is nearer to the node's box than that point is to the earlier picks.
"""

from typing import Any

import numpy as np

from raggedpc._backends.numba import simd
from raggedpc._backends.numba.index.kdtree.tree import (
    LEAF_SIZE,
    Query,
    Tree,
    build_tree,
    nearest_scores,
)
from raggedpc._backends.numba.index.kdtree.walk import breadth_first, new_queue
from raggedpc._backends.numba.index.scores import L2, score
from raggedpc._backends.numba.runtime.compiling import helper, kernel, readonly
from raggedpc._backends.numba.runtime.interrupts import WALK_STEPS, allow_interrupt
from raggedpc._backends.numba.runtime.threads import for_each, for_row_spans, threads_for
from raggedpc._backends.numba.simd import LANES, STORE_ROOM
from raggedpc._backends.protocol.farthest_point_sample import UNPICKED
from raggedpc._basics.coordinates import require_finite
from raggedpc._basics.devices import Array
from raggedpc._basics.row_splits import counts_from_splits, splits_from_counts
from raggedpc._basics.validation import MAX_INT32

# Building a tree costs as much as this many scans, and a walk as much as a scan of so many points.
SCANS_PER_BUILD = 160
POINTS_PER_WALK = 1024


def pick_farthest(points: Array, row_splits: Array, starts: Array, pick_splits: Array) -> Array:
    require_finite(points, row_splits, "points")  # a NaN written since would be no lane's pick
    picks = np.full(pick_splits[-1], UNPICKED, np.int64)
    counts, wanted = counts_from_splits(row_splits), counts_from_splits(pick_splits)
    pruned = counts * wanted > counts * SCANS_PER_BUILD + wanted * POINTS_PER_WALK
    scanned = np.flatnonzero((wanted > 0) & ~pruned)
    inputs = tuple(map(readonly, (points, row_splits, starts, pick_splits)))

    def scan(first: int, last: int) -> None:
        clouds = scanned[first:last]
        scratch = np.empty((4, counts[clouds].max(initial=0) + STORE_ROOM), points.dtype)
        _scan_clouds(*inputs, clouds, scratch, picks)

    def walk(cloud: int) -> None:
        begin, out = row_splits[cloud], picks[pick_splits[cloud] : pick_splits[cloud + 1]]
        _sample_by_tree(points[begin : row_splits[cloud + 1]], starts[cloud] - begin, out)
        out[out != UNPICKED] += begin

    if len(scanned):
        work = splits_from_counts((counts[scanned] // LANES + 1) * wanted[scanned])
        for_row_spans(scan, work, int(work[-1]))
    if pruned.any():
        for_each(walk, np.flatnonzero(pruned).tolist(), threads_for(int(counts @ wanted)))
    return picks


def _sample_by_tree(cloud: Array, start: int, picks: Array) -> None:
    picks[0] = start
    if np.array_equal(cloud[1:], cloud[:-1]):  # all are duplicates of it, which needs no tree
        return
    tree = build_tree(cloud, np.array([0, len(cloud)], np.int64))
    # Padding is at distance zero, so it is never picked.
    distances = np.where(tree.indices < MAX_INT32, *cloud.dtype.type([np.inf, 0]))
    reaches = np.where(tree.lowest_indices < MAX_INT32, *cloud.dtype.type([np.inf, 0]))
    queue, level_ends = new_queue(reaches.size + 1)  # every node, and the root
    farthest = tree.lowest_indices.copy()
    _walk_cloud(readonly(cloud), tree, distances, reaches, farthest, queue, level_ends, picks)


@kernel
def _scan_clouds(
    points: Array,
    row_splits: Array,
    starts: Array,
    pick_splits: Array,
    clouds: Array,
    scratch: Array,
    picks: Array,
) -> None:
    """Owns these clouds' picks. `scratch` holds one cloud's x, y, z and distances at a time."""
    for listed in range(len(clouds)):
        cloud = clouds[listed]
        begin, size = row_splits[cloud], row_splits[cloud + 1] - row_splits[cloud]
        for at in range(size + STORE_ROOM):
            for axis in range(3):
                scratch[axis, at] = points[begin + min(at, size - 1), axis]
            scratch[3, at] = np.inf  # padding repeats the last point, and loses every tie to it
        pick, last_slot = starts[cloud], pick_splits[cloud + 1] - 1
        picks[pick_splits[cloud]] = pick
        for slot in range(pick_splits[cloud], last_slot):
            allow_interrupt(size // LANES + LANES)
            reach, index = _scan(scratch, size, points[pick, 0], points[pick, 1], points[pick, 2])
            if reach == 0:
                break
            pick = picks[slot + 1] = begin + index


@helper
def _scan(scratch: Array, size: int, x: float, y: float, z: float) -> tuple[float, int]:
    indices = best_indices = simd.lane_numbers()
    best = simd.splat(x - x)
    for at in range(0, size, LANES):
        distances = _nearer(_squares(scratch, at, x, y, z), simd.load(scratch, (3, at)))
        simd.store(scratch, (3, at), distances)
        best_indices = simd.select(distances > best, indices, best_indices)
        best = simd.maximum(distances, best)
        indices += LANES
    return _farthest(best, best_indices)


@kernel
def _walk_cloud(
    cloud: Array,
    tree: Tree,
    distances: Array,
    reaches: Array,
    farthest: Array,
    queue: Array,
    level_ends: Array,
    picks: Array,
) -> None:
    """`reaches` and `farthest`, laid out as the boxes are, hold each node's farthest point."""
    root, pick = tree.level_starts[-2], picks[0]
    for slot in range(1, len(picks)):
        allow_interrupt(WALK_STEPS)
        query = Query(cloud[pick, 0], cloud[pick, 1], cloud[pick, 2], 0, len(cloud), -1, L2)
        _list_nodes_in_reach(tree, query, reaches, queue, level_ends)
        for at in range(level_ends[1], level_ends[0]):
            _update_leaf(tree, query, queue[0, at], distances, reaches, farthest)
        for level in range(1, len(tree.level_starts) - 1):
            for at in range(level_ends[level + 1], level_ends[level]):
                children = tree.level_starts[level - 1] + queue[0, at]
                best = _farthest_child(reaches, farthest, children)
                _remember(reaches, farthest, tree.level_starts[level], queue[0, at], best)
        reach, pick = _farthest_child(reaches, farthest, root)
        if reach == 0:
            break
        picks[slot] = pick


@helper
def _is_in_reach(tree: Tree, query: Query, reaches: Array, group: int) -> Any:
    return nearest_scores(tree.boxes, group, query) < simd.load(reaches, (group, 0))


_list_nodes_in_reach = breadth_first(_is_in_reach)


@helper
def _update_leaf(
    tree: Tree, query: Query, leaf: int, distances: Array, reaches: Array, farthest: Array
) -> None:
    start = leaf * LEAF_SIZE
    best = simd.splat(query.x - query.x)
    for at in range(start, start + LEAF_SIZE, LANES):
        squares = _squares(tree.coordinates, at, query.x, query.y, query.z)
        lanes = _nearer(squares, simd.load(distances, at))
        simd.store(distances, at, lanes)
        best = simd.maximum(lanes, best)
    reach, lowest = simd.highest_lane(best), simd.splat(np.int32(MAX_INT32))
    for at in range(start, start + LEAF_SIZE, LANES):
        tied = simd.select(
            simd.load(distances, at) == reach, simd.load(tree.indices, at), MAX_INT32
        )
        lowest = simd.minimum(lowest, tied)
    _remember(reaches, farthest, 0, leaf, (reach, simd.lowest_lane(lowest)))


@helper
def _remember(
    reaches: Array, farthest: Array, level_start: int, node: int, best: tuple[float, int]
) -> None:
    group, lane = np.uint64(level_start + node // LANES), np.uint64(node % LANES)
    reaches[group, lane], farthest[group, lane] = best


@helper
def _farthest_child(reaches: Array, farthest: Array, group: int) -> tuple[float, int]:
    return _farthest(simd.load(reaches, (group, 0)), simd.load(farthest, (group, 0)))


@helper
def _farthest(distances: Any, indices: Any) -> tuple[float, int]:
    """The greatest of the lanes' distances, and the lowest index that has it."""
    reach = simd.highest_lane(distances)
    return reach, simd.lowest_lane(simd.select(distances == reach, indices, MAX_INT32))


@helper
def _squares(axes: Array, at: int, x: float, y: float, z: float) -> Any:
    dx, dy = simd.load(axes, (0, at)) - x, simd.load(axes, (1, at)) - y
    return score(L2, dx, dy, simd.load(axes, (2, at)) - z)


@helper
def _nearer(squares: Any, distances: Any) -> Any:
    """`abs` changes no value, but keeps LLVM from a masked store, which is very slow on AMD."""
    return abs(simd.minimum(squares, distances))
