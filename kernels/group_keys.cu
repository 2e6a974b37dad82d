// Where runs of equal keys start.
#include "common.cuh"

// A thread owns one position of `order`, and its flag in `starts`. It gathers only its own keys
// and takes its predecessor's from the lane below, so every lane stays until the end.
__global__ void mark_starts(const i64* __restrict__ keys, i64 num_keys,
                            const i64* __restrict__ order, i64 total, bool* __restrict__ starts) {
  const i64 position = lesser(thread_index(), total - 1);
  const i64 entry = order[position];
  bool differs = false;
  for (const i64* key = keys; key < keys + num_keys * total; key += total) {
    const i64 own = key[entry];
    i64 previous = __shfl_up_sync(FULL_WARP, own, 1);
    if (lane_index() == 0 && position > 0) previous = key[order[position - 1]];
    differs |= own != previous;
  }
  if (thread_index() < total) starts[position] = differs;
}
