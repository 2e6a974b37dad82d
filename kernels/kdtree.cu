// Builds the tree of kdtree.cuh.
//
// A segment is a run of positions within one cloud, at first the whole cloud. Three lists hold
// every segment's points, sorted by x, by y and by z. A round cuts each segment in two across its
// longest side and keeps the lists sorted, so nothing is ever sorted twice.
#include "kdtree.cuh"

// The position within (start, stop) where the largest node begins, or `stop` inside one leaf.
__device__ inline i32 cut_position(i32 start, i32 stop) {
  const i32 differing = start ^ (stop - 1);
  if (differing < WARP_SIZE) return stop;
  const int bit = 31 - __clz(differing);
  return (stop - 1) >> bit << bit;
}

// A thread owns one position, and marks the point that the longest side's list has there. Each
// list holds every point of the segment once, so every mark has one writer.
template <class Real>
__global__ void mark_sides(const Real* points, const i32* lists, const i32* starts,
                           const i32* stops, i64 num_points, u8* goes_left) {
  const i64 position = thread_index();
  if (position >= num_points) return;
  const i32 start = starts[position], stop = stops[position];
  const i32* longest_list = lists;
  Real longest_side = -1;
  for (int axis = 0; axis < 3; ++axis) {
    const i32* list = lists + axis * num_points;
    const Real side = points[3 * i64(list[stop - 1]) + axis] - points[3 * i64(list[start]) + axis];
    if (side > longest_side) {
      longest_side = side;
      longest_list = list;
    }
  }
  goes_left[longest_list[position]] = position < cut_position(start, stop);
}

// A thread owns one position: its entry in each list, and its segment. `lefts` is the inclusive
// running sum of `is_left`, which may wrap, since only differences within a segment are used.
__global__ void cut_segments(const i32* lists, const u8* is_left, const u32* lefts, i64 num_points,
                             i32* starts, i32* stops, i32* cut_lists) {
  const i64 position = thread_index();
  if (position >= num_points) return;
  const i32 start = starts[position], cut = cut_position(start, stops[position]);
  for (int axis = 0; axis < 3; ++axis) {
    const i64 list = axis * num_points, first = list + start, entry = list + position;
    const i64 lefts_before = u32((lefts[entry] - is_left[entry]) - (lefts[first] - is_left[first]));
    const i64 rights_before = position - start - lefts_before;
    cut_lists[list + (is_left[entry] ? start + lefts_before : cut + rights_before)] = lists[entry];
  }
  if (position < cut) stops[position] = cut;
  else starts[position] = cut;
}

// A warp owns one node of `level`, and a lane one of its children: a point, or a node that an
// earlier launch has finished.
template <class Real>
__global__ void fit_boxes(const Real* coordinates, const i32* indices, i64 num_points, i64 level,
                          Real* boxes, i32* lowest_indices) {
  const i64 node = warp_index();
  if (node >= nodes_in_level(num_points, level)) return;
  const i64 num_nodes = level_start(num_points, TREE_LEVELS);
  const i64 slot = level_start(num_points, level) + node;
  // Lanes past the end repeat the last child, which changes no minimum or maximum.
  const i64 last_child = nodes_in_level(num_points, level - 1) - 1;
  const i64 child = level_start(num_points, level - 1) +
                    lesser(node * WARP_SIZE + lane_index(), last_child);
  const Real* lows = level ? boxes : coordinates;
  const Real* highs = level ? boxes + 3 * num_nodes : coordinates;
  const i64 stride = level ? num_nodes : num_points;
  for (int axis = 0; axis < 3; ++axis) {
    const Real low = warp_min(lows[axis * stride + child]);
    const Real high = warp_max(highs[axis * stride + child]);
    if (lane_index() == 0) {
      boxes[axis * num_nodes + slot] = low;
      boxes[(3 + axis) * num_nodes + slot] = high;
    }
  }
  const i32 lowest = warp_min(level ? lowest_indices[child] : indices[child]);
  if (lane_index() == 0) lowest_indices[slot] = lowest;
}
