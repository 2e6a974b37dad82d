// The IoU of two upright boxes, with the arithmetic of raggedpc/_backends/numpy/box_iou.py,
// operation for operation.
#pragma once
#include "common.cuh"

// As in raggedpc/_backends/protocol/box_overlap.py.
constexpr double ALIGNED = 0x1p-50, TOUCHING = 1 - 0x1p-40, PADDING = 0x1p-30;

// Sizes are halves.
struct Frame {
  double a, b, up, length, width, height, cos, sin;

  __device__ double volume() const { return 4 * length * width * (2 * height); }

  __device__ bool operator<(const Frame& other) const {
    if (a != other.a) return a < other.a;
    if (b != other.b) return b < other.b;
    if (up != other.up) return up < other.up;
    if (length != other.length) return length < other.length;
    if (width != other.width) return width < other.width;
    if (height != other.height) return height < other.height;
    return cos != other.cos ? cos < other.cos : sin < other.sin;
  }
};

__device__ inline Frame frame_at(const double* __restrict__ frames, i64 box, bool in_3d) {
  const double* f = frames + 8 * box;
  return {f[0], f[1], in_3d ? f[2] : 0, f[3], f[4], in_3d ? f[5] : 1, f[6], f[7]};
}

__device__ inline double within(double value, double limit) {
  return lesser(greater(value, -limit), limit);
}

// The integral of y from x1 to x0 along an edge, with both clamped to the box.
__device__ inline double area_under(double x0, double y0, double x1, double y1, const Frame& box) {
  const double start = within(x0, box.length), stop = within(x1, box.length);
  if (start == stop) return 0;
  const double first = y0 + (start - x0) / (x1 - x0) * (y1 - y0);
  const double last = y0 + (stop - x0) / (x1 - x0) * (y1 - y0);
  const double low = lesser(first, last), high = greater(first, last);
  const double floor = within(low, box.width), ceiling = within(high, box.width);
  if (!(ceiling > floor)) return (start - stop) * floor;
  const double inside = (ceiling - floor) * ((floor + ceiling) * 0.5);
  return (start - stop) *
         (((floor - low) * floor + (high - ceiling) * ceiling + inside) / (high - low));
}

__device__ inline double iou(const Frame& one, const Frame& other) {
  const bool is_swapped = other < one;
  const Frame p = is_swapped ? other : one, q = is_swapped ? one : other;
  const double da = q.a - p.a, db = q.b - p.b, z = q.up - p.up;
  const double x = da * p.cos + db * p.sin, y = db * p.cos - da * p.sin;
  double c = q.cos * p.cos + q.sin * p.sin, s = q.sin * p.cos - q.cos * p.sin;
  if (fabs(s) <= ALIGNED) c = 1, s = 0;
  else if (fabs(c) <= ALIGNED) c = 0, s = 1;
  const double lx = q.length * c, ly = q.length * s, wx = -q.width * s, wy = q.width * c;
  const bool meet =
      fabs(x) < (p.length + (fabs(lx) + fabs(wx))) * TOUCHING &&
      fabs(y) < (p.width + (fabs(ly) + fabs(wy))) * TOUCHING &&
      fabs(x * c + y * s) < (q.length + (p.length * fabs(c) + p.width * fabs(s))) * TOUCHING &&
      fabs(y * c - x * s) < (q.width + (p.length * fabs(s) + p.width * fabs(c))) * TOUCHING &&
      fabs(z) < (p.height + q.height) * TOUCHING;
  if (!meet) return 0;
  const double x0 = x + lx + wx, x1 = x - lx + wx, x2 = x - lx - wx, x3 = x + lx - wx;
  const double y0 = y + ly + wy, y1 = y - ly + wy, y2 = y - ly - wy, y3 = y + ly - wy;
  const double sides = area_under(x0, y0, x1, y1, p) + area_under(x2, y2, x3, y3, p);
  const double area = sides + (area_under(x1, y1, x2, y2, p) + area_under(x3, y3, x0, y0, p));
  double shared = area * (lesser(p.height, z + q.height) - greater(-p.height, z - q.height));
  shared = lesser(shared, lesser(p.volume(), q.volume()));
  return shared > 0 ? shared / (p.volume() + q.volume() - shared) : 0;
}
