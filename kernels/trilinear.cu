// Reading a dense grid at points, and the adjoint, by the rule of protocol/trilinear.py.
//
// The splat uses no atomics. Points are sorted by *cell*, the box between eight voxel centres, of
// which a grid has (X + 1) * (Y + 1) * (Z + 1). Each voxel then collects from its eight cells, and
// a crowded cell is summed beforehand in pieces, by many threads.
#include "reduce_rows.cuh"

constexpr int CORNERS = 8;
// Eight floats fill a memory sector, so a tile of a point's channels moves without waste.
constexpr int TILE = 8;
// A voxel's thread adds up to this many entries from each of its cells.
constexpr i64 CELL_CHUNK = 64;

struct Shape {
  i64 x, y, z;
  __device__ i64 volume() const { return x * y * z; }
  __device__ i64 flatten(i64 i, i64 j, i64 k) const { return (i * y + j) * z + k; }
  __device__ Shape of_cells() const { return {x + 1, y + 1, z + 1}; }
};

__device__ inline int side(int corner, int axis) { return corner >> (2 - axis) & 1; }

// The lower voxel on one axis, and its weight and the next one's.
template <class Value>
struct Axis {
  i64 lower;
  Value below, above;
  __device__ Value weight(int upper) const { return upper ? above : below; }
};

template <class Value, class Real>
__device__ inline Axis<Value> on_axis(Real coordinate, double origin, double size, i64 count,
                                      bool clamp) {
  const double last = count - 1, margin = clamp ? 0 : 1;
  const double exact = (coordinate - origin) / size - 0.5;
  const double position = exact >= -margin ? lesser(exact, last + margin) : -margin;  // NaN too
  const double lower = lesser(floor(position), last), fraction = position - lower;
  return {i64(lower), Value(lower >= 0 ? 1 - fraction : 0), Value(lower < last ? fraction : 0)};
}

template <class Value>
struct Stencil {
  i64 cloud;
  Axis<Value> x, y, z;
};

template <class Value, class Real>
__device__ inline Stencil<Value> locate(const Real* points, const i64* row_splits, i64 num_clouds,
                                        const double* origins, const double* sizes, Shape shape,
                                        bool clamp, i64 point) {
  const i64 cloud = row_of_index(row_splits, num_clouds, point);
  const auto along = [&](int axis, i64 count) {
    const i64 at = 3 * cloud + axis;
    return on_axis<Value>(points[3 * point + axis], origins[at], sizes[at], count, clamp);
  };
  return {cloud, along(0, shape.x), along(1, shape.y), along(2, shape.z)};
}

// A thread owns one tile of one point's channels. A warp takes neighbouring points, which read
// near each other in the same planes of the grid.
template <class Real, class Value>
__global__ void devoxelize(const Real* points, const i64* row_splits, i64 num_points,
                           i64 num_clouds, const double* origins, const double* sizes, i64 nx,
                           i64 ny, i64 nz, bool clamp, const Value* __restrict__ grid, i64 channels,
                           Value* __restrict__ out) {
  const i64 point = thread_index() % num_points, first = thread_index() / num_points * TILE;
  if (first >= channels) return;
  const Shape shape{nx, ny, nz};
  const auto at = locate<Value>(points, row_splits, num_clouds, origins, sizes, shape, clamp, point);
  const Value* planes = grid + (at.cloud * channels + first) * shape.volume();

  Value totals[TILE] = {};
#pragma unroll
  for (int corner = 0; corner < CORNERS; ++corner) {
    const int bx = side(corner, 0), by = side(corner, 1), bz = side(corner, 2);
    const Value weight = (at.x.weight(bx) * at.y.weight(by)) * at.z.weight(bz);
    if (weight == 0) continue;  // As are all corners outside the grid.
    const i64 voxel = shape.flatten(at.x.lower + bx, at.y.lower + by, at.z.lower + bz);
#pragma unroll
    for (int lane = 0; lane < TILE; ++lane) {
      if (first + lane < channels) totals[lane] += planes[lane * shape.volume() + voxel] * weight;
    }
  }
#pragma unroll
  for (int lane = 0; lane < TILE; ++lane) {
    if (first + lane < channels) out[point * channels + first + lane] = totals[lane];
  }
}

// A thread owns one point: its cell within the batch, and its weights, shape (N, CORNERS).
template <class Real, class Value>
__global__ void find_cells(const Real* points, const i64* row_splits, i64 num_points,
                           i64 num_clouds, const double* origins, const double* sizes, i64 nx,
                           i64 ny, i64 nz, bool clamp, i64* cells, Value* weights) {
  const i64 point = thread_index();
  if (point >= num_points) return;
  const Shape shape{nx, ny, nz}, padded = shape.of_cells();
  const auto at = locate<Value>(points, row_splits, num_clouds, origins, sizes, shape, clamp, point);
  cells[point] =
      at.cloud * padded.volume() + padded.flatten(at.x.lower + 1, at.y.lower + 1, at.z.lower + 1);
#pragma unroll
  for (int corner = 0; corner < CORNERS; ++corner) {
    weights[point * CORNERS + corner] =
        (at.x.weight(side(corner, 0)) * at.y.weight(side(corner, 1))) * at.z.weight(side(corner, 2));
  }
}

// What the sorted points give to one of their corners, in one channel.
template <class Value>
struct Share {
  const i64* order;
  const Value *weights, *values;
  i64 channels, corner, channel;

  __device__ Value operator()(i64, i64 position) const {
    const i64 point = order[position];
    const Value weight = weights[point * CORNERS + corner];
    const Value value = values[point * channels + channel];
    return weight == 0 ? Value(0) : value * weight;
  }

  __device__ Partials<CELL_CHUNK, double> column(double* partials, i64 num_points) const {
    return {partials, num_points, CORNERS * channels, corner * channels + channel, SUM};
  }
};

// A thread owns one corner and channel of one slot at the level for `span`.
template <class Value>
__global__ void sum_crowded_cells(const i64* order, const Value* weights, const Value* values,
                                  i64 num_points, i64 channels, const i64* cell_splits,
                                  i64 num_cells, double* partials, i64 span) {
  const i64 channel = thread_index() % channels, rest = thread_index() / channels;
  const Share<Value> share{order, weights, values, channels, rest % CORNERS, channel};
  share.column(partials, num_points).fill(cell_splits, num_cells, span, rest / CORNERS, share);
}

// A block owns `width` <= TILE channels of BLOCK_SIZE / width voxels, one entry for each thread.
// Threads read with the channel running fastest, as the values lie, then swap places in shared
// memory and write with the voxel running fastest, as the grid lies.
template <class Value>
__global__ void collect_voxels(const i64* order, const Value* weights, const Value* values,
                               i64 num_points, i64 channels, const i64* cell_splits,
                               i64 num_cells, double* partials, i64 nx, i64 ny, i64 nz, i64 width,
                               Value* grid) {
  __shared__ Value totals[BLOCK_SIZE];
  const Shape shape{nx, ny, nz}, padded = shape.of_cells();
  const int lanes = width, depth = BLOCK_SIZE / lanes;
  const u32 tiles = (channels + lanes - 1) / lanes;
  const i64 first_voxel = i64(blockIdx.x / tiles) * depth;
  const i64 first_channel = i64(blockIdx.x % tiles) * lanes;
  const i64 num_voxels = num_cells / padded.volume() * shape.volume();

  i64 voxel = first_voxel + threadIdx.x / lanes, channel = first_channel + threadIdx.x % lanes;
  double total = 0;
  if (voxel < num_voxels && channel < channels) {
    const i64 line = voxel / nz, slab = line / ny, cloud = slab / nx;
    const i64 x = slab - cloud * nx, y = line - slab * ny, z = voxel - line * nz;
    const i64* splits = cell_splits + cloud * padded.volume();
    for (int corner = 0; corner < CORNERS; ++corner) {
      const i64 cell =
          padded.flatten(x + 1 - side(corner, 0), y + 1 - side(corner, 1), z + 1 - side(corner, 2));
      const i64 begin = splits[cell], end = splits[cell + 1];
      const Share<Value> share{order, weights, values, channels, corner, channel};
      if (begin == end) continue;
      total += share.column(partials, num_points).fold_row(cell, begin, end, share);
    }
  }
  totals[threadIdx.x] = Value(total);
  __syncthreads();

  voxel = first_voxel + threadIdx.x % depth, channel = first_channel + threadIdx.x / depth;
  if (voxel >= num_voxels || channel >= channels) return;
  const i64 cloud = voxel / shape.volume();
  grid[(cloud * (channels - 1) + channel) * shape.volume() + voxel] =
      totals[threadIdx.x % depth * lanes + threadIdx.x / depth];
}
