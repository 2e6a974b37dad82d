"""Farthest points, with a block for each cloud that makes all its picks within one launch."""

import numpy as np

from raggedpc._backends.cuda.kdtree import build_tree
from raggedpc._backends.cuda.launcher import REALS, WARP_SIZE, Kernel
from raggedpc._backends.protocol.farthest_point_sample import UNPICKED
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.row_splits import counts_from_splits

# Up to this many points a scan takes a thread no more steps than a walk of the tree would.
POINTS_PER_WALK = 8192
# Up to this many picks, scans cost less than the sorts and launches that build the tree.
SCANS_PER_BUILD = 32
# A single warp serves clouds of up to eight points a lane, so that many share a multiprocessor.
_WARP_CLOUD = 8 * WARP_SIZE
_WIDE_BLOCK = 512  # MAX_THREADS in farthest_point_sample.cu

_scan_clouds = Kernel("farthest_point_sample.cu", "scan_clouds", REALS)
_walk_clouds = Kernel("farthest_point_sample.cu", "walk_clouds", REALS)


def pick_farthest(points: Array, row_splits: Array, starts: Array, pick_splits: Array) -> Array:
    xp, total = namespace(points), len(points)
    picks = xp.full(int(pick_splits[-1]), UNPICKED, np.int64)
    counts, wanted = counts_from_splits(row_splits), counts_from_splits(pick_splits)
    pruned = (counts > POINTS_PER_WALK) & (wanted > SCANS_PER_BUILD)
    scanned, small = (wanted > 0) & ~pruned, counts <= _WARP_CLOUD
    shared = (points, row_splits, starts, pick_splits, xp.empty(total, points.dtype), picks)
    lists = [xp.flatnonzero(mask) for mask in (scanned & small, scanned & ~small, pruned)]
    *scanned_lists, walked = lists
    if len(walked):
        tree = build_tree(points, row_splits)
        # A slot for each node, and one more for each cloud, since neighbours may share a node.
        slots = (2, total // WARP_SIZE + 1 + len(counts))
        reaches, farthest = xp.empty(slots, points.dtype), xp.empty(slots, np.int32)
        _walk_clouds[points.dtype](
            *(walked, *shared, tree.coordinates, tree.indices, tree.boxes, total),
            *(reaches, farthest, slots[1]),
            blocks=len(walked),
            block_size=_WIDE_BLOCK,
        )
    for clouds, block_size in zip(scanned_lists, (WARP_SIZE, _WIDE_BLOCK), strict=True):
        _scan_clouds[points.dtype](clouds, *shared, blocks=len(clouds), block_size=block_size)
    return picks
