// What all searches share: each query's test, and the sizes that the host reads between the passes.
#pragma once
#include "sort_rows.cuh"

template <class Real>
struct PairTest {
  const Real* limits;  // Null if all queries have `one_limit`.
  i32 limit_step;      // 0 if they all have the first of `limits`.
  Real one_limit;
  i32 metric;
  i32 first_excluded;  // Query i leaves out point `first_excluded + i`, unless this is negative.

  __device__ Real limit(i32 query) const { return limits ? limits[query * limit_step] : one_limit; }
  __device__ bool excludes_self() const { return first_excluded >= 0; }
  __device__ i32 excluded(i32 query) const { return excludes_self() ? first_excluded + query : -1; }
};

// `pair_test` in search.py gives the arguments.
#define TEST_PARAMETERS(Real)                                                     \
  const Real *__restrict__ test_limits, i32 test_limit_step, Real test_one_limit, \
      i32 test_metric, i32 test_first_excluded
#define TEST_FROM_PARAMETERS \
  {test_limits, test_limit_step, test_one_limit, test_metric, test_first_excluded}

// The words that a counting pass adds to, which start at zero. sort_rows.cuh has those before.
constexpr int NUM_PAIRS_WORD = 3, LARGEST_CLOUD_WORD = 4;

// The whole launch calls it, and leaves the size of the largest cloud above `max_scanned`.
__device__ inline void report_large_clouds(const i64* splits, i64 num_clouds, i64 max_scanned,
                                           u64* words) {
  for (i64 cloud = thread_index(); cloud < num_clouds; cloud += i64(gridDim.x) * blockDim.x) {
    const i64 size = splits[cloud + 1] - splits[cloud];
    if (size > max_scanned) atomicMax(words + LARGEST_CLOUD_WORD, u64(size));
  }
}

// Stores the lengths of a warp's rows after a zero, so that their running sum is the row splits.
// Every lane calls its members alike. `words` may be null.
struct RowLengths {
  i64* lengths;
  u64* words;
  u64 num_pairs = 0;

  __device__ void store(i32 row, i32 length) {
    num_pairs += length;
    if (lane_index() > 0) return;
    if (row == 0) lengths[0] = 0;
    lengths[i64(row) + 1] = length;
    if (words) report_if_long(length, words);
  }

  __device__ void finish() const {
    if (words && num_pairs && lane_index() == 0) atomicAdd(words + NUM_PAIRS_WORD, num_pairs);
  }
};
