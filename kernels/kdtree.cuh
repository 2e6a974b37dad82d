// A k-d tree over a whole batch, with no pointers, one warp wide, and its walk.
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

template <class Real>
struct Tree {
  const Real* coordinates;  // (3, num_points)
  const i32* indices;
  const Real* boxes;  // (6, nodes): the low corner, then the high one
  const i32* lowest_indices;
  i64 num_points;
};

// The first fields of `Tree` in kdtree.py. Its row splits follow them.
#define TREE_PARAMETERS(Real)                                                          \
  const Real *__restrict__ tree_coordinates, const i32 *__restrict__ tree_indices,     \
      const Real *__restrict__ tree_boxes, const i32 *__restrict__ tree_lowest_indices, \
      i64 tree_num_points
#define TREE_FROM_PARAMETERS \
  {tree_coordinates, tree_indices, tree_boxes, tree_lowest_indices, tree_num_points}

// The positions of one cloud, which are the range of its indices too.
struct Span {
  i32 start, stop;

  __device__ static Span of_row(const i64* row_splits, i64 row) {
    return {i32(row_splits[row]), i32(row_splits[row + 1])};
  }
};

// One lane's node during a walk. Unless it is `present`, nothing else may be asked of it.
template <class Real>
struct Node {
  const Tree<Real>& tree;
  Span cloud;
  int level;
  i32 number;

  // Whether it holds a point of the cloud.
  __device__ bool present() const {
    const i32 lowest = cloud.start >> span_bits(level);
    return u32(number - lowest) <= u32(((cloud.stop - 1) >> span_bits(level)) - lowest);
  }

  // How many of its points are the cloud's.
  __device__ i32 share() const {
    return lesser(last(), cloud.stop - 1) - greater(first(), cloud.start) + 1;
  }

  // Whether it also holds points of other clouds, which stretch its box.
  __device__ bool is_shared() const {
    return (first() < cloud.start) | (lesser(last(), i32(tree.num_points - 1)) >= cloud.stop);
  }

  __device__ Real low(int axis) const { return tree.boxes[axis * num_nodes() + slot()]; }
  __device__ Real high(int axis) const { return low(3 + axis); }
  __device__ i32 slot() const { return i32(level_start(tree.num_points, level)) + number; }
  __device__ i32 lowest_index() const { return tree.lowest_indices[slot()]; }

 private:
  __device__ i32 first() const { return number << span_bits(level); }
  __device__ i32 last() const { return first() | ((1 << span_bits(level)) - 1); }
  __device__ i32 num_nodes() const { return i32(level_start(tree.num_points, TREE_LEVELS)); }
};

// One lane's point of a leaf. Unless it is `present`, nothing else may be asked of it.
template <class Real>
struct Member {
  const Tree<Real>& tree;
  Span cloud;
  i32 position;

  // Whether it is a point of the cloud.
  __device__ bool present() const { return u32(position - cloud.start) < u32(cloud.stop - cloud.start); }
  __device__ Real at(int axis) const { return tree.coordinates[axis * tree.num_points + position]; }
  __device__ i32 index() const { return tree.indices[position]; }
};

__device__ inline int first_lane(u32 ballot) { return __ffs(ballot) - 1; }

// The walk goes depth first. A warp looks at 32 nodes, or at the 32 points of a leaf, at once, and
// a *collector* says where to go and keeps what is found. The whole warp calls its members:
//
//   Ticket admit(const Node<Real>&)         Sees 32 nodes. The lane keeps the ticket, of any type,
//                                           until the walk has left them.
//   int next(Ticket&, const Node<Real>&)    The lane whose node to enter now, or -1 to leave. It is
//                                           asked again after each. All lanes must agree.
//   void offer(const Member<Real>&)         Sees a leaf.
//
// Everything is inlined once for each level, so tickets stay in registers and `level` is a constant.

// Levels up to this one are shown to the collector even where a single node holds the whole cloud.
constexpr int LAST_LEVEL_ALWAYS_SHOWN = 1;

// Walks the nodes `first + stride * lane` of LEVEL, and what lies below. The cloud is not empty.
template <int LEVEL, class Real, class Collector>
__device__ __forceinline__ void walk_nodes(const Tree<Real>& tree, Span cloud, i32 first,
                                           i32 stride, Collector& collector) {
  if constexpr (LEVEL < 0) {
    collector.offer(Member<Real>{tree, cloud, first + lane_index()});
  } else {
    const Node<Real> node{tree, cloud, LEVEL, first + stride * lane_index()};
    const bool is_above_root =
        LEVEL > LAST_LEVEL_ALWAYS_SHOWN && (cloud.start ^ (cloud.stop - 1)) >> span_bits(LEVEL) == 0;
    decltype(collector.admit(node)) ticket{};
    if (!is_above_root) ticket = collector.admit(node);
    do {
      i32 entered = cloud.start >> span_bits(LEVEL);
      if (!is_above_root) {
        const int lane = collector.next(ticket, node);
        if (lane < 0) return;
        entered = first + stride * lane;
      }
      walk_nodes<LEVEL - 1>(tree, cloud, entered * WARP_SIZE, 1, collector);
    } while (!is_above_root);
  }
}

// Walks one cloud from its root.
template <class Real, class Collector>
__device__ __forceinline__ void walk_tree(const Tree<Real>& tree, Span cloud,
                                          Collector& collector) {
  if (cloud.start < cloud.stop) walk_nodes<TREE_LEVELS - 1>(tree, cloud, 0, 1, collector);
}
