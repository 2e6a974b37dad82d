// A tree over one cloud's boxes, whose nodes bound only the boxes that have been inserted.
//
// Node i has the children 2i and 2i + 1, and a cloud's n leaves are the nodes from n on, in order
// of label and place. Bounds are integers that only grow, so zeros are an empty node.
#pragma once
#include "box_iou.cuh"

constexpr u64 SIGN_BIT = 1ULL << 63;
constexpr int SIDES = 6;  // the least a, b and label, inverted, and then the greatest

// Integers in the order of the floats.
__device__ inline u64 ordered(double value) {
  const u64 bits = __double_as_longlong(value);
  return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

struct Bounds {
  u64 sides[SIDES];

  // A box without volume meets nothing.
  __device__ static Bounds of(const Frame& box, u64 label) {
    if (!(box.volume() > 0)) return {};
    const double cos = fabs(box.cos), sin = fabs(box.sin);
    const double padding = (box.length + box.width) * PADDING;
    const double a = box.length * cos + box.width * sin + padding;
    const double b = box.length * sin + box.width * cos + padding;
    return {{~ordered(box.a - a), ~ordered(box.b - b), ~label, ordered(box.a + a),
             ordered(box.b + b), label}};
  }

  __device__ bool meets(const u64* other) const {
    bool meet = true;
#pragma unroll
    for (int side = 0; side < SIDES; ++side) meet &= other[side] >= ~sides[(side + 3) % SIDES];
    return meet;
  }
};

// A size class, and then a Morton code of cells that suit the class. Cells wrap around, so no
// outlier can coarsen them.
__device__ inline u64 place_of(const Frame& box) {
  constexpr int CELL_BITS = 27;
  constexpr i64 CLASS_MASK = 0x1ffLL << 2 * CELL_BITS;  // sizes within a factor of 16 share it
  const i64 size_class = __double_as_longlong(box.length + box.width + 1e-300) & CLASS_MASK;
  const auto spread = [&](double at) {
    const double cell = floor(within(at / __longlong_as_double(size_class), 0x1p62));
    u64 bits = i64(cell) & ((1 << CELL_BITS) - 1);
    bits = (bits | bits << 16) & 0x0000ffff0000ffffULL;
    bits = (bits | bits << 8) & 0x00ff00ff00ff00ffULL;
    bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0fULL;
    bits = (bits | bits << 2) & 0x3333333333333333ULL;
    return (bits | bits << 1) & 0x5555555555555555ULL;
  };
  return size_class | spread(box.a) << 1 | spread(box.b);
}

struct BoxTree {
  u64* nodes;
  const i64* leaves;
  i64 size;

  __device__ static BoxTree of(u64* nodes, const i64* leaves, const i64* splits, i64 cloud) {
    const i64 first = splits[cloud];
    return {nodes + 2 * SIDES * first, leaves + first, splits[cloud + 1] - first};
  }

  // Any number of threads may insert at once. One that changes nothing in a node stops, since
  // those who have widened it go on upward.
  __device__ void insert(i64 position, const Bounds& bounds) const {
    bool has_grown = true;
    for (i64 node = size + position; node && has_grown; node >>= 1) {
      has_grown = false;
#pragma unroll
      for (int side = 0; side < SIDES; ++side) {
        has_grown |= atomicMax(nodes + SIDES * node + side, bounds.sides[side]) < bounds.sides[side];
      }
    }
  }

  // Calls accepts(box) for the inserted boxes whose bounds meet these, until one returns true.
  template <class Accepts>
  __device__ bool any_near(const Bounds& bounds, Accepts accepts) const {
    for (i64 node = size > 0; node;) {
      if (bounds.meets(nodes + SIDES * node)) {
        if (node < size) {
          node *= 2;
          continue;
        }
        if (accepts(leaves[node - size])) return true;
      }
      node >>= __ffsll(~node) - 1;  // up while it is a second child
      node += node > 0;
    }
    return false;
  }
};
