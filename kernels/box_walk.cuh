// A warp walks the tree of kdtree.cuh for one oriented box: its lanes test the 32 children of a
// node, or the 32 points of a leaf, at once.
//
// Rounding never reverses an order, so the inside test's own arithmetic on the corners of a node
// shows that all of its points fail, or that all pass. A corner that overflows to NaN shows neither.
// Every branch around a warp_* call depends only on values that all lanes share.
#pragma once
#include "kdtree.cuh"

// The warps that share a box take turns at the nodes of this level, of 1,024 points each.
constexpr int SHARED_LEVEL = 1;

// The tree and the boxes, in the order of the kernels' first parameters.
template <class Real>
struct Scene {
  const Real* coordinates;  // (3, num_points)
  const i32* indices;
  const Real* bounds;  // (6, nodes): the low corner, then the high one
  const i32* lowest_indices;
  i64 num_points;
  const i64* point_splits;
  const Real* frames;  // (boxes, 8)
  const i64* box_splits;
  i64 num_clouds;
  i64 up_axis;
};

template <class Real>
struct Range {
  Real least, most;

  __device__ Range operator*(Real factor) const {
    return factor >= 0 ? Range{least * factor, most * factor} : Range{most * factor, least * factor};
  }
  __device__ Range operator+(Range other) const { return {least + other.least, most + other.most}; }
  __device__ Range operator-(Range other) const { return {least - other.most, most - other.least}; }
  __device__ bool misses(Real half) const { return least > half || most < -half; }
  __device__ bool within(Real half) const { return least >= -half && most <= half; }
};

enum class Overlap { NONE, SOME, ALL };

template <class Real>
struct Box {
  Real a, b, up, half_length, half_width, half_height, cos, sin;

  // `low` and `high` lead to x; the other axes follow at multiples of `stride`. For a point they
  // are the same, and ALL is the inside test itself.
  __device__ Overlap overlap(const Real* low, const Real* high, i64 stride, i64 up_axis) const {
    const i64 b_at = (3 - up_axis) * stride, up_at = up_axis * stride;
    const Range<Real> da{low[0] - a, high[0] - a}, db{low[b_at] - b, high[b_at] - b};
    const Range<Real> along = da * cos + db * sin, left = db * cos - da * sin;
    const Range<Real> above{low[up_at] - up, high[up_at] - up};
    if (along.within(half_length) && left.within(half_width) && above.within(half_height)) {
      return Overlap::ALL;
    }
    const bool apart =
        along.misses(half_length) || left.misses(half_width) || above.misses(half_height);
    return apart ? Overlap::NONE : Overlap::SOME;
  }
};

// One warp's part in the search of one box.
template <class Real>
struct Walk {
  const Scene<Real>& scene;
  Box<Real> box;
  i32 start, stop;  // The positions of the box's cloud, which are its indices too.
  i32 member, crew;  // This is warp `member` of `crew`.
  i32 bound;         // Points with a higher index are passed over.
  i32 skipped;       // This lane's share of the points in covered nodes that were not entered.

  __device__ Walk(const Scene<Real>& scene, i64 number, i64 member, i64 crew)
      : scene(scene), member(i32(member)), crew(i32(crew)), bound(I32_MAX), skipped(0) {
    const i64 cloud = row_of_index(scene.box_splits, scene.num_clouds, number);
    const Real* f = scene.frames + 8 * number;
    box = {f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7]};
    start = i32(scene.point_splits[cloud]);
    stop = i32(scene.point_splits[cloud + 1]);
  }

  // Calls visit(ballot, index) for leaves until it returns false: the lanes in `ballot` hold an
  // `index` that is in the box. With SKIP_COVERED, covered nodes go to `skipped` instead.
  template <bool SKIP_COVERED, class Visit>
  __device__ void run(Visit visit) {
    if (start < stop) enter<TREE_LEVELS - 1, SKIP_COVERED>(0, visit);
  }

 private:
  // `parent` is a node of LEVEL + 1.
  template <int LEVEL, bool SKIP_COVERED, class Visit>
  __device__ __forceinline__ bool enter(i32 parent, Visit& visit) {
    if constexpr (LEVEL < 0) {
      return visit_leaf(parent, visit);
    } else {
      for (u32 pending = children<SKIP_COVERED>(LEVEL, parent); pending; pending &= pending - 1) {
        const i32 child = parent * WARP_SIZE + __ffs(pending) - 1;
        if (!enter<LEVEL - 1, SKIP_COVERED>(child, visit)) return false;
      }
      return true;
    }
  }

  // The ballot of the children to enter.
  template <bool SKIP_COVERED>
  __device__ __forceinline__ u32 children(int level, i32 parent) {
    const int bits = span_bits(level);
    if (level > SHARED_LEVEL && start >> bits == (stop - 1) >> bits) {
      return 1u << (start >> bits) % WARP_SIZE;  // Still above the cloud's own root.
    }
    const i64 node = i64(parent) * WARP_SIZE + lane_index();
    const i64 share = lesser((node + 1) << bits, i64(stop)) - greater(node << bits, i64(start));
    const bool is_mine = level < SHARED_LEVEL || i32(node) % crew == member;
    Overlap overlap = Overlap::NONE;
    if (share > 0 && (is_mine || level > SHARED_LEVEL)) overlap = node_overlap(level, node);
    if (SKIP_COVERED && overlap == Overlap::ALL) {
      if (is_mine) skipped += i32(share);
      overlap = Overlap::NONE;
    }
    return warp_ballot(overlap != Overlap::NONE);
  }

  __device__ __forceinline__ Overlap node_overlap(int level, i64 node) const {
    const i64 slot = level_start(scene.num_points, level) + node;
    const i64 num_nodes = level_start(scene.num_points, TREE_LEVELS);
    const Real* low = scene.bounds + slot;
    const Overlap overlap = box.overlap(low, low + 3 * num_nodes, num_nodes, scene.up_axis);
    return scene.lowest_indices[slot] <= bound ? overlap : Overlap::NONE;
  }

  template <class Visit>
  __device__ __forceinline__ bool visit_leaf(i32 leaf, Visit& visit) const {
    const i64 position = i64(leaf) * WARP_SIZE + lane_index();
    i32 index = 0;
    bool inside = false;
    if (position >= start && position < stop) {
      const Real* x = scene.coordinates + position;
      index = scene.indices[position];
      inside = box.overlap(x, x, scene.num_points, scene.up_axis) == Overlap::ALL && index <= bound;
    }
    return visit(warp_ballot(inside), index);
  }
};
