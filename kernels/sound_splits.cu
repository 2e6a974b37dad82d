// Repaired copies of one or two row splits. See raggedpc/_backends/cuda/sound_splits.py.
#include "sound_splits.cuh"

// The launch's threads stride over the entries. Returns whether this thread met a fault.
__device__ inline bool repair(const i64* splits, i64 num_rows, i64 total, i64* repaired) {
  bool is_faulty = false;
  for (i64 at = thread_index(); at <= num_rows; at += i64(gridDim.x) * blockDim.x) {
    const i64 value = sound_split(splits, num_rows, total, at);
    repaired[at] = value;
    is_faulty |= value != splits[at];
  }
  return is_faulty;
}

// `words` gets `num_spare` zeros, and then each block's verdict, so nothing clears it first.
// The second splits are left out with `other_rows` -1.
__global__ void repair_splits(const i64* splits, i64 num_rows, i64 total, i64* repaired,
                              const i64* other, i64 other_rows, i64 other_total,
                              i64* other_repaired, i64 num_spare, i64* words) {
  const bool in_first = repair(splits, num_rows, total, repaired);
  const bool in_second = repair(other, other_rows, other_total, other_repaired);
  const bool is_faulty = __syncthreads_or(in_first || in_second);
  if (thread_index() < num_spare) words[thread_index()] = 0;
  if (threadIdx.x == 0) words[num_spare + blockIdx.x] = is_faulty;
}
