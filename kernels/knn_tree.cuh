// A k-d tree over a whole batch, with no pointers, one warp wide.
//
// Points are reordered within their clouds so that aligned runs of positions are compact in space.
// A node of level 0 is a run of 32 positions, and a node of any other level is a run of 32 nodes
// of the level below. A node may hold the end of one cloud and the start of the next.
#pragma once
#include "common.cuh"

constexpr int FANOUT_BITS = 5;
constexpr int TREE_LEVELS = 6;  // The nodes of the last cover 2^30 positions each.

// A node of `level` has room for 2^span_bits(level) positions.
__device__ inline int span_bits(int level) { return FANOUT_BITS * (level + 1); }

__device__ inline i64 nodes_in_level(i64 num_points, int level) {
  return ((num_points - 1) >> span_bits(level)) + 1;
}

// Levels are stored end to end, from the leaves up.
__device__ inline i64 level_start(i64 num_points, int level) {
  i64 start = 0;
  for (int below = 0; below < level; ++below) start += nodes_in_level(num_points, below);
  return start;
}
