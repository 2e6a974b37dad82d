// The rule that puts a point in a voxel.
#pragma once
#include "common.cuh"

constexpr double INT64_END = 9223372036854775808.0;
// While points, origins and sizes stay below this, a float holds every voxel's mean and centre.
constexpr double VAST = 1e37;
// As in voxelize.py.
constexpr u64 OVERFLOWS = 1, IS_VAST = 2;

// A triple for each cloud, or where `each` is null, one for all.
struct Triples {
  const double* each;
  double all[3];

  __device__ double of(i64 cloud, int axis) const { return each ? each[3 * cloud + axis] : all[axis]; }
};

#define LATTICE_PARAMETERS                                                                    \
  const Real *__restrict__ points, i64 num_points, const i64 *__restrict__ row_splits,        \
      i64 num_clouds, const double *__restrict__ origins, double origin_x, double origin_y,   \
      double origin_z, const double *__restrict__ sizes, double size_x, double size_y,        \
      double size_z
#define LATTICE                                                                               \
  (Lattice<Real>{points, row_splits, num_clouds, {origins, {origin_x, origin_y, origin_z}},   \
                 {sizes, {size_x, size_y, size_z}}})

struct Voxel {
  i64 cloud;
  i64 coords[3];
  u64 remarks;
};

template <class Real>
struct Lattice {
  const Real* points;
  const i64* row_splits;
  i64 num_clouds;
  Triples origins, sizes;

  __device__ Voxel voxel_of(i64 point) const {
    return voxel_at(points + 3 * point, row_of_index(row_splits, num_clouds, point));
  }

  // A coordinate that int64 cannot hold is never cast.
  __device__ Voxel voxel_at(const Real* place, i64 cloud) const {
    Voxel voxel{cloud};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const double at = place[axis], origin = origins.of(cloud, axis), size = sizes.of(cloud, axis);
      const double coord = floor((at - origin) / size);
      if (coord >= -INT64_END && coord < INT64_END) voxel.coords[axis] = i64(coord);
      else voxel.remarks |= OVERFLOWS;
      if (fabs(at) + fabs(origin) + size > VAST) voxel.remarks |= IS_VAST;
    }
    return voxel;
  }
};
