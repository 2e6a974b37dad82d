// The positions of the set flags, in order. Each warp owns `share` consecutive flags, a multiple of
// 32: one launch counts them, and the next lists them.
#include "common.cuh"

// Calls visit(position, ballot) with the whole warp, for 32 flags of its share at a time.
template <class Visit>
__device__ inline void for_each_ballot(const bool* __restrict__ flags, i64 num_flags, i64 warp,
                                       i64 share, Visit visit) {
  const i64 end = lesser((warp + 1) * share, num_flags);
#pragma unroll 4
  for (i64 first = warp * share; first < end; first += WARP_SIZE) {
    const i64 position = first + lane_index();
    visit(position, warp_ballot(position < end && flags[position]));
  }
}

// `total` starts at zero.
__global__ void count_marks(const bool* __restrict__ flags, i64 num_flags, i64 share,
                            i32* __restrict__ counts, u64* total) {
  const i64 warp = warp_index();
  if (warp * share >= num_flags) return;
  i32 count = 0;
  for_each_ballot(flags, num_flags, warp, share, [&](i64, u32 set) { count += __popc(set); });
  if (lane_index() > 0) return;
  counts[warp] = count;
  atomicAdd(total, u64(count));
}

// `runs`, unless null, gets for each flag the number of the last set one up to it.
__global__ void list_marks(const bool* __restrict__ flags, i64 num_flags, i64 share,
                           const i32* __restrict__ counts, i64* __restrict__ positions,
                           i32* __restrict__ runs) {
  const i64 warp = warp_index();
  if (warp * share >= num_flags) return;
  u32 listed = 0;
  for (int before = lane_index(); before < warp; before += WARP_SIZE) listed += counts[before];
  listed = warp_sum(listed);
  for_each_ballot(flags, num_flags, warp, share, [&](i64 position, u32 set) {
    const u32 place = listed + rank_in_ballot(set), is_set = set >> lane_index() & 1;
    if (is_set) positions[place] = position;
    if (runs && position < num_flags) runs[position] = i32(place + is_set - 1);
    listed += __popc(set);
  });
}
