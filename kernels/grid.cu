// Builds the grid of grid.cuh: keys before the sort, packed points and their boxes after it.
#include "cell_keys.cuh"
#include "grid.cuh"

constexpr int MORTON_BITS = 21;  // For each axis: three of them fill a non-negative i64.

// A thread owns one point, and writes its key (cloud, x, y, z).
template <class Real>
__global__ void cell_keys(const Real* __restrict__ points, i32 count,
                          const i64* __restrict__ row_splits, i64 num_clouds, double size,
                          i32 bits, double window_in_cells, i64* __restrict__ keys) {
  const i64 row = thread_index();
  if (row >= count) return;
  const i64 cloud = row_of_index(row_splits, num_clouds, row);
  keys[row] = packed_cell(points + 3 * row, cloud, size, bits, window_in_cells);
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
__global__ void codes_in_cells(const Real* __restrict__ points, i32 count, double size,
                               const Real* __restrict__ lowest, const Real* __restrict__ highest,
                               i64* __restrict__ codes) {
  const i64 row = thread_index();
  if (row >= count) return;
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

template <class Real>
__device__ inline Box<Real> widened(const Box<Real>& box, const Point<Real>& point) {
  const auto& [low, high] = box;
  return {{lesser(low.x, point.x), lesser(low.y, point.y), lesser(low.z, point.z), 0},
          {greater(high.x, point.x), greater(high.y, point.y), greater(high.z, point.z), 0}};
}

template <class Real>
__device__ inline Box<Real> warp_bounds(const Box<Real>& own) {
  return {{warp_min(own.low.x), warp_min(own.low.y), warp_min(own.low.z), 0},
          {warp_max(own.high.x), warp_max(own.high.y), warp_max(own.high.z), 0}};
}

// A thread owns one box of level 1, a warp one of level 2, and a block one of level 3. Spare lanes
// repeat the last point or box, which changes no bound.
template <class Real>
__global__ void __launch_bounds__(WARP_SIZE * WARP_SIZE)
    bound_points(const Real* __restrict__ packed, i32 count, Real* __restrict__ bounds) {
  __shared__ Box<Real> of_warp[WARP_SIZE];
  const Point<Real>* points = reinterpret_cast<const Point<Real>*>(packed);
  const auto store = [&](int level, i64 box, const Box<Real>& found) {
    if (box >= boxes_in_level(count, level)) return;
    reinterpret_cast<Box<Real>*>(bounds)[first_box_of_level(count, level) + box] = found;
  };
  const int warp = warp_in_block(), lane = lane_index();
  const i32 first_warp = blockIdx.x * WARP_SIZE;
  const int last_warp = boxes_in_level(count, 2) - 1 - first_warp;
  if (warp <= last_warp) {
    const auto point = [&](int nth) {
      return points[lesser(i32(thread_index()) * WARP_SIZE + nth, count - 1)];
    };
    Box<Real> own{point(0), point(0)};
#pragma unroll 4
    for (int nth = 0; nth < WARP_SIZE; ++nth) own = widened(own, point(nth));
    store(1, thread_index(), own);
    own = warp_bounds(own);
    if (lane == 0) store(2, first_warp + warp, of_warp[warp] = own);
  }
  __syncthreads();
  if (warp > 0) return;
  const Box<Real> all = warp_bounds(of_warp[lesser(lane, last_warp)]);
  if (lane == 0) store(3, blockIdx.x, all);
}
