// An oriented box, and its tests of a point and of a node's bounds.
//
// Rounding never reverses an order, so the inside test's own arithmetic on the corners of a node
// shows that all of its points fail, or that all pass. A corner that overflows to NaN shows neither.
#pragma once
#include "kdtree.cuh"

// The boxes and their clouds, in the order of `scene` in box_scan.py.
#define SCENE_PARAMETERS                                                              \
  const Real *__restrict__ frames, i64 num_boxes, const i64 *__restrict__ box_splits, \
      const i64 *__restrict__ row_splits, i64 num_clouds, i64 up_axis
#define BOX_OF(number) Box<Real>::load(frames, number, up_axis)
#define CLOUD_OF(number) Span::of_row(row_splits, row_of_index(box_splits, num_clouds, number))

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

// A point's offset from a box's centre.
template <class Real>
struct Offset {
  Real along, left, above;
};

template <class Real>
struct Box {
  Real a, b, up, half_length, half_width, half_height, cos, sin;
  int b_axis, up_axis;

  __device__ static Box load(const Real* frames, i64 number, i64 up_axis) {
    const Real* f = frames + 8 * number;
    return {f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], 3 - int(up_axis), int(up_axis)};
  }

  // `at(axis)` gives the point.
  template <class At>
  __device__ Offset<Real> offset_of(At at) const {
    const Real da = at(0) - a, db = at(b_axis) - b;
    return {da * cos + db * sin, db * cos - da * sin, at(up_axis) - up};
  }

  template <class At>
  __device__ bool holds(At at) const {
    const auto [along, left, above] = offset_of(at);
    return (fabs(along) <= half_length) & (fabs(left) <= half_width) & (fabs(above) <= half_height);
  }

  __device__ Overlap overlap(const Node<Real>& node) const {
    const auto from = [&](int axis, Real at) {
      return Range<Real>{node.low(axis) - at, node.high(axis) - at};
    };
    const Range<Real> da = from(0, a), db = from(b_axis, b), above = from(up_axis, up);
    const Range<Real> along = da * cos + db * sin, left = db * cos - da * sin;
    if (along.within(half_length) && left.within(half_width) && above.within(half_height)) {
      return Overlap::ALL;
    }
    const bool apart =
        along.misses(half_length) || left.misses(half_width) || above.misses(half_height);
    return apart ? Overlap::NONE : Overlap::SOME;
  }
};
