// The place of each point's voxel on the Morton or the Hilbert curve.
#include "lattice.cuh"

constexpr int BITS_PER_AXIS = 21;

// Moves bit i to bit 3 i.
__device__ inline u64 spread_bits(u64 bits) {
  bits = (bits | bits << 32) & 0x001F00000000FFFFULL;
  bits = (bits | bits << 16) & 0x001F0000FF0000FFULL;
  bits = (bits | bits << 8) & 0x100F00F00F00F00FULL;
  bits = (bits | bits << 4) & 0x10C30C30C30C30C3ULL;
  return (bits | bits << 2) & 0x1249249249249249ULL;
}

// Skilling's method: each level mirrors or swaps the axes of those below. The bits that result,
// interleaved, are the Gray code of the place on the curve.
__device__ inline void turn_levels(u32 (&axes)[3]) {
  for (u32 bit = 1u << (BITS_PER_AXIS - 1); bit > 1; bit >>= 1) {
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const bool mirrors = axes[axis] & bit;
      const u32 swapped = mirrors ? 0 : (axes[0] ^ axes[axis]) & (bit - 1);
      axes[0] ^= mirrors ? bit - 1 : swapped;
      axes[axis] ^= swapped;
    }
  }
}

// A thread owns one point and its code. `lowest` has each cloud's lowest corner, and
// `out_of_range` starts at zero.
template <class Real>
__global__ void fill_codes(LATTICE_PARAMETERS, const Real* __restrict__ lowest, bool is_hilbert,
                           i64* __restrict__ codes, u64* out_of_range) {
  const i64 point = thread_index();
  if (point >= num_points) return;
  const Voxel voxel = LATTICE.voxel_of(point);
  const Voxel corner = LATTICE.voxel_at(lowest + 3 * voxel.cloud, voxel.cloud);
  u64 faults = (voxel.remarks | corner.remarks) & OVERFLOWS;
  u32 axes[3];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const u64 offset = u64(voxel.coords[axis]) - u64(corner.coords[axis]);
    faults |= offset >> BITS_PER_AXIS;
    axes[axis] = u32(offset);
  }
  if (faults) atomicOr(out_of_range, OVERFLOWS);
  if (is_hilbert) turn_levels(axes);
  u64 code = spread_bits(axes[0]) << 2 | spread_bits(axes[1]) << 1 | spread_bits(axes[2]);
  for (int shift = 1; is_hilbert && shift < 64; shift *= 2) code ^= code >> shift;
  codes[point] = i64(code);
}
