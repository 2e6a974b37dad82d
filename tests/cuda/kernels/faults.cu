// Small kernels, each with a fault that a template argument switches on.
#include "common.cuh"

// A block reverses its values through shared memory.
template <bool FAULTY>
__global__ void reverse_block(const i32* values, i32* reversed) {
  __shared__ i32 tile[BLOCK_SIZE];
  tile[threadIdx.x] = values[thread_index()];
  if (!FAULTY) __syncthreads();
  reversed[thread_index()] = tile[BLOCK_SIZE - 1 - threadIdx.x];
}

// A lane reads what the lane below it wrote. In forward order that works without the barrier.
template <bool FAULTY>
__global__ void shift_lanes(const i32* values, i32* shifted) {
  __shared__ i32 tile[BLOCK_SIZE];
  tile[threadIdx.x] = values[thread_index()];
  if (!FAULTY) __syncwarp();
  shifted[thread_index()] = tile[threadIdx.x - (lane_index() > 0)];
}

template <bool FAULTY>
__global__ void scale(const float* values, i64 count, float factor, float* scaled) {
  const i64 index = thread_index();
  if (index < count + FAULTY) scaled[index] = factor * values[index % count];
}

template <bool FAULTY>
__global__ void sum_pairs(const i32* values, i64 count, i32* sums) {
  const i64 index = thread_index();
  if (index >= count) return;
  sums[index] = values[index] + (FAULTY || index + 1 < count ? values[index + 1] : 0);
}

__global__ void truncate(const float* values, i32* whole) {
  if (thread_index() == 0) whole[0] = i32(values[0]);
}

__global__ void overrun_shared(i32* values, i64 slot) {
  __shared__ i32 tile[BLOCK_SIZE];
  tile[slot] = 1;
  values[0] = tile[threadIdx.x];
}

__global__ void exit_before_barrier(i32* values) {
  if (threadIdx.x == 3) return;
  __syncthreads();
}

__global__ void divergent_barriers(i32* values) {
  if (threadIdx.x < WARP_SIZE) {
    __syncthreads();
  } else {
    __syncthreads();
  }
}

__global__ void divergent_ballot(i32* values) {
  if (lane_index() % 2) values[0] = warp_ballot(true);
  __syncthreads();
}

__global__ void shuffle_from_exited(i32* values) {
  if (lane_index() == 0) return;
  values[0] = warp_broadcast(1, 0);
}
