// Builds the grid of grid.cuh: keys before the sort, packed points and their boxes after it.
#include "grid.cuh"

constexpr int MORTON_BITS = 21;  // For each axis: three of them fill a non-negative i64.

// Reflects back and forth into [-window, window]. Every step is exact: fmod always is, and each
// subtraction is of numbers within a factor of two.
__device__ inline double fold(double value, double window) {
  if (fabs(value) <= window) return value;
  value = fmod(value, 4 * window);
  if (fabs(value) > 2 * window) value -= value > 0 ? 4 * window : -4 * window;
  if (fabs(value) > window) value = (value > 0 ? 2 * window : -2 * window) - value;
  return value;
}

// A thread owns one point, and writes its key (cloud, x, y, z).
template <class Real>
__global__ void cell_keys(const Real* __restrict__ points, i32 count,
                          const i64* __restrict__ row_splits, i64 num_clouds,
                          const double* __restrict__ sizes, i32 bits, double window_in_cells,
                          i64* __restrict__ keys) {
  const i64 row = thread_index();
  if (row >= count) return;
  i64 key = row_of_index(row_splits, num_clouds, row);
  const double size = sizes[key];
  for (int axis = 0; axis < 3; ++axis) {
    const double cell = floor(fold(points[3 * row + axis], window_in_cells * size) / size);
    key = (key << bits) + (i64(1) << (bits - 1)) + i64(cell);
  }
  keys[row] = key;
}

// Puts two zeros after each of the low 21 bits.
__device__ inline u64 spread_bits(u64 bits) {
  bits = (bits | bits << 32) & 0x001f00000000ffffULL;
  bits = (bits | bits << 16) & 0x001f0000ff0000ffULL;
  bits = (bits | bits << 8) & 0x100f00f00f00f00fULL;
  bits = (bits | bits << 4) & 0x10c30c30c30c30c3ULL;
  return (bits | bits << 2) & 0x1249249249249249ULL;
}

// A thread owns one point, and writes the Morton code of its place within its cell. The codes only
// make boxes tight, and no result depends on them. A cell far wider than the coordinates' range
// would waste their bits, so twice that range is divided instead: once would join its two ends.
template <class Real>
__global__ void codes_in_cells(const Real* __restrict__ points, i32 count,
                               const i64* __restrict__ row_splits, i64 num_clouds,
                               const double* __restrict__ sizes, const Real* __restrict__ lowest,
                               const Real* __restrict__ highest, i64* __restrict__ codes) {
  const i64 row = thread_index();
  if (row >= count) return;
  const double size = sizes[row_of_index(row_splits, num_clouds, row)];
  const double width = lesser(size, 2 * (double(*highest) - double(*lowest)));
  u64 code = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const double place = points[3 * row + axis] / width;
    const double fraction = place - floor(place);  // Not a number if the width is zero.
    code = code << 1 | spread_bits(fraction < 1 ? u64(fraction * (1 << MORTON_BITS)) : 0);
  }
  codes[row] = i64(code);
}

// A thread owns one position, and fetches the key and the point that `order` puts there.
template <class Real>
__global__ void pack_points(const Real* __restrict__ points, const i64* __restrict__ keys,
                            const i64* __restrict__ order, i32 count,
                            i64* __restrict__ sorted_keys, Real* __restrict__ packed) {
  const i64 position = thread_index();
  if (position >= count) return;
  const i64 row = order[position];
  sorted_keys[position] = keys[row];
  reinterpret_cast<Point<Real>*>(packed)[position] = load_point(points, row);
}

// A warp owns one box of `level`, and reads only the level below, which an earlier launch wrote.
template <class Real>
__global__ void bound_level(const Real* __restrict__ packed, i32 count, i32 level, Real* bounds) {
  const i64 box = warp_index();
  if (box >= boxes_in_level(count, level)) return;
  Box<Real>* boxes = reinterpret_cast<Box<Real>*>(bounds);
  // Spare lanes repeat the last part, which changes no bound.
  const i32 part = lesser(i32(thread_index()), boxes_in_level(count, level - 1) - 1);
  Box<Real> own;
  if (level == 1) own.low = own.high = reinterpret_cast<const Point<Real>*>(packed)[part];
  else own = boxes[first_box_of_level(count, level - 1) + part];
  const Box<Real> all = {{warp_min(own.low.x), warp_min(own.low.y), warp_min(own.low.z), 0},
                         {warp_max(own.high.x), warp_max(own.high.y), warp_max(own.high.z), 0}};
  if (lane_index() == 0) boxes[first_box_of_level(count, level) + box] = all;
}
