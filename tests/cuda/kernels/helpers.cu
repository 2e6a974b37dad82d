// Kernels that show what the launcher passes, and what common.cuh and the intrinsics compute.
#include "common.cuh"

template <class Real>
__global__ void add(const Real* values, i64 count, Real term, bool negate, Real* sums) {
  const i64 index = thread_index();
  if (index >= count) return;
  const Real sum = (values ? values[index] : 0) + term;
  sums[index] = negate ? -sum : sum;
}

__global__ void multiply_add(const float* factors, float* result) {
  if (thread_index() == 0) *result = factors[0] * factors[1] + factors[2];
}

__global__ void grid_shape(i64* shape) {
  if (thread_index() > 0) return;
  shape[0] = gridDim.x;
  shape[1] = blockDim.x;
}

// Thread i follows steps[i] links, so its work is known.
__global__ void walk(const i32* steps, i64 count, i32* ends) {
  const i64 index = thread_index();
  if (index >= count) return;
  i32 end = 0;
  for (i32 step = 0; step < steps[index]; ++step) end = (end + steps[end] + 1) % count;
  ends[index] = end;
}

__global__ void take_tickets(i32* counter, i32* tickets) {
  tickets[thread_index()] = atomicAdd(counter, 1);
}

__global__ void find_rows(const i64* row_splits, i64 num_rows, i64 count, i64* rows) {
  const i64 index = thread_index();
  if (index < count) rows[index] = row_of_index(row_splits, num_rows, index);
}

template <class T>
__global__ void limits(T* bounds) {
  if (thread_index() > 0) return;
  bounds[0] = Limits<T>::lowest();
  bounds[1] = Limits<T>::highest();
}

// Writes one row of results for each thread.
__global__ void collectives(const i64* values, i64* results) {
  const i64 value = values[thread_index()];
  const bool odd = value & 1;
  const u32 ballot = warp_ballot(odd);
  i64* result = results + thread_index() * 12;
  *result++ = warp_sum(value);
  *result++ = warp_min(value);
  *result++ = warp_max(value);
  *result++ = warp_inclusive_sum(value);
  *result++ = warp_broadcast(value, 5);
  *result++ = rank_in_ballot(ballot);
  *result++ = __shfl_down_sync(FULL_WARP, value, 3, 8);
  *result++ = __popc(__match_any_sync(FULL_WARP, value));
  *result++ = __popc(__ballot_sync(odd ? ballot : ~ballot, value > 0));
  *result++ = __syncthreads_count(odd);
  *result++ = __syncthreads_or(value == 7) != 0;
  *result++ = __syncthreads_and(value != 7) != 0;
}
