// Faults that leave the right answer when threads take turns, each switched on by its argument.
#include "common.cuh"

template <bool FAULTY>
__global__ void count_blocks(i32* total) {
  if (threadIdx.x > 0) return;
  if (FAULTY) ++*total;
  if (!FAULTY) atomicAdd(total, 1);
}

// On a GPU a ballot orders no memory.
template <bool FAULTY>
__global__ void swap_lanes(i32* values) {
  __shared__ i32 tile[BLOCK_SIZE];
  tile[threadIdx.x] = threadIdx.x;
  const u32 votes = warp_ballot(values[threadIdx.x] > 0);
  if (!FAULTY) __syncwarp();
  values[threadIdx.x] = votes + tile[threadIdx.x ^ 1];
}

template <bool FAULTY>
__global__ void store_pair(i32* values) {
  if (thread_index() == 0) *reinterpret_cast<i64*>(values + FAULTY) = 0x100000001;
}

__global__ void wait_twice(i32* values) {
  __shared__ i32 tile[BLOCK_SIZE];
  tile[threadIdx.x] = threadIdx.x;
  __syncthreads();
  values[threadIdx.x] = tile[BLOCK_SIZE - 1 - threadIdx.x];
  __syncthreads();
}
