// From users' boxes to frames, with the arithmetic of raggedpc/_backends/boxes.py and
// raggedpc/_basics/angles.py, operation for operation.
#include "common.cuh"

constexpr i64 CENTER = 0, BOTTOM = 1, KITTI_CAMERA = 2;

constexpr double PI = 3.141592653589793;
constexpr double MANY_TURNS = 1048576 * (2 * PI);
constexpr int TERMS = 8;

// Exact, since 17! is below 2^53.
__device__ constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

template <int SHIFT, int K = TERMS>
__device__ inline double series(double square, double total = 0) {
  if constexpr (K == 0) {
    return total;
  } else {
    constexpr double TERM = (K % 2 ? -1 : 1) / factorial(2 * K + SHIFT);
    return series<SHIFT, K - 1>(square, (total + TERM) * square);
  }
}

struct Heading {
  double cos, sin;
};

__device__ inline Heading heading_of(double angle) {
  if (!isfinite(angle)) return {angle, angle};
  double rest = fmod(angle, MANY_TURNS);
  const double quarters = rint(rest * (2 / PI));
  rest -= quarters * 1.5707963276654482;
  rest -= quarters * -8.705515692000731e-10;
  rest -= quarters * -3.50343439808993e-19;
  const double square = rest * rest;
  const double cos = 1 + series<0>(square), sin = rest + rest * series<1>(square);
  const i32 quadrant = i32(quarters);
  const double sign = 1 - (quadrant & 2);
  return quadrant & 1 ? Heading{-sin * sign, cos * sign} : Heading{cos * sign, sin * sign};
}

// A thread owns one box. `words` start at zero, and get whether any box is unsound, and the size of
// the largest cloud that has a box.
template <class Value, class Real>
__global__ void frame_boxes(const Value* __restrict__ boxes, i64 num_boxes,
                            const i64* __restrict__ box_splits, const i64* __restrict__ row_splits,
                            i64 num_clouds, i64 convention, double length_margin,
                            double width_margin, double height_margin, Real* __restrict__ frames,
                            u64* words) {
  const i64 number = thread_index();
  if (number >= num_boxes) return;
  const Value* box = boxes + 7 * number;
  const bool is_camera = convention == KITTI_CAMERA;
  const double half_length = box[is_camera ? 5 : 3] * 0.5, half_width = box[4] * 0.5;
  const double half_height = box[is_camera ? 3 : 5] * 0.5;
  const Heading heading = heading_of(box[6]);
  double up = box[2];
  if (convention == BOTTOM) up += half_height;
  if (is_camera) up = box[1] - half_height;
  const double frame[8] = {box[0],
                           box[is_camera ? 2 : 1],
                           up,
                           half_length + length_margin,
                           half_width + width_margin,
                           half_height + height_margin,
                           heading.cos,
                           is_camera ? -heading.sin : heading.sin};
  bool is_sound = box[3] >= 0 && box[4] >= 0 && box[5] >= 0;
#pragma unroll
  for (int column = 0; column < 8; ++column) {
    const Real rounded = Real(frame[column]);
    frames[8 * number + column] = rounded;
    is_sound &= isfinite(rounded);
  }
  if (!is_sound) atomicOr(words, 1ULL);
  const i64 cloud = row_of_index(box_splits, num_clouds, number);
  if (number == box_splits[cloud]) {
    atomicMax(words + 1, u64(row_splits[cloud + 1] - row_splits[cloud]));
  }
}
