// A point's grid cell as one number, by the rule of raggedpc/_backends/cells.py.
#pragma once
#include "common.cuh"

// Reflects back and forth into [-window, window]. Every step is exact: fmod always is, and each
// subtraction is of numbers within a factor of two.
__device__ inline double fold_into(double value, double window) {
  if (fabs(value) <= window) return value;
  value = fmod(value, 4 * window);
  if (fabs(value) > 2 * window) value -= value > 0 ? 4 * window : -4 * window;
  if (fabs(value) > window) value = (value > 0 ? 2 * window : -2 * window) - value;
  return value;
}

// (cloud, x, y, z) with `bits` for each axis. A coordinate that is no longer finite counts as zero.
template <class Real>
__device__ inline i64 packed_cell(const Real* point, i64 cloud, double size, i32 bits,
                                  double window_in_cells) {
  i64 key = cloud;
  for (int axis = 0; axis < 3; ++axis) {
    const double cell = floor(fold_into(point[axis], window_in_cells * size) / size);
    key = (key << bits) + (i64(1) << (bits - 1)) + (cell == cell ? i64(cell) : 0);
  }
  return key;
}
