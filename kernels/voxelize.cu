// The voxel of each point.
#include "common.cuh"

constexpr double INT64_END = 9223372036854775808.0;

// A thread owns one point, and its column of the (3, N) `coords`. A coordinate that int64 cannot
// hold raises `overflowed`, and is never cast.
template <class Real>
__global__ void fill_coords(const Real* __restrict__ points, i64 num_points,
                            const i64* __restrict__ row_splits, i64 num_clouds,
                            const double* __restrict__ origins, const double* __restrict__ sizes,
                            i64* __restrict__ coords, i32* overflowed) {
  const i64 point = thread_index();
  if (point >= num_points) return;
  const i64 cloud = row_of_index(row_splits, num_clouds, point);
  for (int axis = 0; axis < 3; ++axis) {
    const double offset = double(points[3 * point + axis]) - origins[3 * cloud + axis];
    const double coord = floor(offset / sizes[3 * cloud + axis]);
    if (coord >= -INT64_END && coord < INT64_END) coords[axis * num_points + point] = i64(coord);
    else atomicOr(overflowed, 1);
  }
}
