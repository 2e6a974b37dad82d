"""Farthest points, with a block for each cloud that makes all its picks within one launch."""

import numpy as np

from raggedpc._backends.cuda.kdtree import build_tree
from raggedpc._backends.cuda.launcher import MAX_BLOCK_SIZE, REALS, WARP_SIZE, Kernel
from raggedpc._backends.cuda.per_cloud import per_cloud
from raggedpc._basics.devices import Array, namespace
from raggedpc._basics.waits import read_sizes, spare_words

# Up to this many points a scan takes a thread no more steps than a walk of the tree would.
POINTS_PER_WALK = 8192
# Up to this many picks, scans cost less than the sorts and launches that build the tree.
SCANS_PER_BUILD = 32
# As in farthest_point_sample.cu.
_WIDE_BLOCK = 512
_SCANNING_WARP, _SCANNING_BLOCK, _WALKING_BLOCK, _BAD_START = 1, 2, 3, 4

_plan_picks = Kernel("farthest_point_sample.cu", "plan_picks")
_scan_clouds = Kernel("farthest_point_sample.cu", "scan_clouds", REALS)
_walk_clouds = Kernel("farthest_point_sample.cu", "walk_clouds", REALS)


def sample_farthest(
    points: Array, row_splits: Array, num_samples: Array, starts: Array
) -> tuple[Array, Array] | None:
    xp, total, num_clouds = namespace(points), len(points), len(row_splits) - 1
    pick_splits, ways = xp.empty(num_clouds + 1, np.int64), xp.empty(num_clouds, np.uint8)
    start, words = per_cloud(starts, points), spare_words(points)
    _plan_picks(
        *(row_splits, num_clouds, *per_cloud(num_samples, points), *start),
        *(POINTS_PER_WALK, SCANS_PER_BUILD, pick_splits, ways, words.view(np.uint64)),
        blocks=1,
        block_size=min(MAX_BLOCK_SIZE, WARP_SIZE * -(-num_clouds // WARP_SIZE)),
    )
    num_picks, seen, *_ = read_sizes(words)
    if seen >> _BAD_START:
        return None
    picks, is_picked = xp.empty(num_picks, np.int64), xp.empty(num_picks, np.bool_)
    job = (points, row_splits, *start, pick_splits, xp.empty(total, points.dtype), picks, is_picked)
    if seen >> _WALKING_BLOCK & 1:
        tree = build_tree(points, row_splits)
        # A slot for each node, and one more for each cloud, since neighbours may share a node.
        slots = (2, total // WARP_SIZE + 1 + num_clouds)
        reaches, farthest = xp.empty(slots, points.dtype), xp.empty(slots, np.int32)
        _walk_clouds[points.dtype](
            *(ways, _WALKING_BLOCK, *job, *tree[:5], reaches, farthest, slots[1]),
            blocks=num_clouds,
            block_size=_WIDE_BLOCK,
        )
    for way, block_size in ((_SCANNING_WARP, WARP_SIZE), (_SCANNING_BLOCK, _WIDE_BLOCK)):
        if seen >> way & 1:
            _scan_clouds[points.dtype](ways, way, *job, blocks=num_clouds, block_size=block_size)
    return picks, pick_splits
