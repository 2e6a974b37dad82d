// The voxel of each point, as three coordinates or packed into one key.
#include "lattice.cuh"

constexpr u64 SIGN_BIT = 1ULL << 63;
// As in voxelize.py.
constexpr int POINTS_PER_THREAD = 8;

// A thread owns one point, and its column of the (3, N) `coords`. `overflowed` starts at zero.
template <class Real>
__global__ void fill_coords(LATTICE_PARAMETERS, i64* __restrict__ coords, u64* overflowed) {
  const i64 point = thread_index();
  if (point >= num_points) return;
  const Voxel voxel = LATTICE.voxel_of(point);
  for (int axis = 0; axis < 3; ++axis) coords[axis * num_points + point] = voxel.coords[axis];
  if (voxel.remarks & OVERFLOWS) atomicOr(overflowed, OVERFLOWS);
}

// `words` start at zero. They get the complement of each axis's least coordinate, then its
// greatest, both with the sign flipped so that a maximum finds them, and then all remarks.
template <class Real>
__global__ void bound_voxels(LATTICE_PARAMETERS, u64* words) {
  const i64 first = warp_index() * (WARP_SIZE * POINTS_PER_THREAD);
  if (first >= num_points) return;
  const i64 end = lesser(first + WARP_SIZE * POINTS_PER_THREAD, num_points);
  i64 low[3] = {I64_MAX, I64_MAX, I64_MAX}, high[3] = {~I64_MAX, ~I64_MAX, ~I64_MAX};
  u32 remarks = 0;
  for (i64 point = first + lane_index(); point < end; point += WARP_SIZE) {
    const Voxel voxel = LATTICE.voxel_of(point);
    remarks |= u32(voxel.remarks);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = lesser(low[axis], voxel.coords[axis]);
      high[axis] = greater(high[axis], voxel.coords[axis]);
    }
  }
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const i64 least = warp_min(low[axis]), greatest = warp_max(high[axis]);
    if (lane_index() == 0) {
      atomicMax(words + axis, ~(u64(least) ^ SIGN_BIT));
      atomicMax(words + 3 + axis, u64(greatest) ^ SIGN_BIT);
    }
  }
  if (remarks) atomicOr(words + 6, u64(remarks));
}

// A thread owns one point. Its key numbers (cloud, x, y, z) within the bounds, and fits a Key.
// Outside them it is the highest Key.
template <class Real, class Key>
__global__ void pack_voxels(LATTICE_PARAMETERS, i64 low_x, i64 low_y, i64 low_z, u64 span_x,
                            u64 span_y, u64 span_z, Key* __restrict__ keys) {
  const i64 point = thread_index();
  if (point >= num_points) return;
  const Voxel voxel = LATTICE.voxel_of(point);
  const u64 x = u64(voxel.coords[0]) - u64(low_x), y = u64(voxel.coords[1]) - u64(low_y),
            z = u64(voxel.coords[2]) - u64(low_z);
  const bool is_inside = x < span_x && y < span_y && z < span_z && !(voxel.remarks & OVERFLOWS);
  const Key column = (Key(voxel.cloud) * Key(span_x) + Key(x)) * Key(span_y) + Key(y);
  keys[point] = is_inside ? column * Key(span_z) + Key(z) : Limits<Key>::highest();
}

// A thread owns one group, and its row of the (V, 3) `coords`.
template <class Real>
__global__ void locate_groups(LATTICE_PARAMETERS, const i64* __restrict__ members,
                              const i64* __restrict__ group_splits, i64 num_groups,
                              i64* __restrict__ coords) {
  const i64 group = thread_index();
  if (group >= num_groups) return;
  const Voxel voxel = LATTICE.voxel_of(members[group_splits[group]]);
  for (int axis = 0; axis < 3; ++axis) coords[3 * group + axis] = voxel.coords[axis];
}
