// Packing keys, and where runs of equal keys start.
#include "common.cuh"

// A thread owns one position of `order`, or the one past its end, and its flag in `starts`. It
// gathers only its own keys and takes its predecessor's from the lane below, so every lane stays
// until the end.
template <class Key>
__global__ void mark_starts(const Key* __restrict__ keys, i64 num_keys,
                            const i64* __restrict__ order, i64 total, bool* __restrict__ starts) {
  const i64 position = lesser(thread_index(), total - 1);
  const i64 entry = order[position];
  bool differs = position == 0 || thread_index() == total;
#pragma unroll 1
  for (const Key* key = keys; key < keys + num_keys * total; key += total) {
    const Key own = key[entry];
    Key previous = __shfl_up_sync(FULL_WARP, own, 1);
    if (lane_index() == 0 && position > 0) previous = key[order[position - 1]];
    differs |= own != previous;
  }
  if (thread_index() <= total) starts[thread_index()] = differs;
}

// A thread owns one word, and puts its field above the bits that are in use.
__global__ void pack_field(const u64* __restrict__ field, i64 used_bits, i64 total,
                           u64* __restrict__ words) {
  const i64 index = thread_index();
  if (index < total) words[index] |= field[index] << used_bits;
}
