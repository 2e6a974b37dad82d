// Types, limits and warp helpers for all kernels. NVRTC has no standard headers.
//
// Blocks are one-dimensional and made of whole warps. Every lane of a warp must reach a warp_*
// helper, so lanes without work pass a neutral value instead of returning early.
#pragma once

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int WARP_SIZE = 32;
constexpr u32 FULL_WARP = 0xffffffffu;
constexpr int BLOCK_SIZE = 256;  // The launcher's default.
constexpr int WARPS_PER_BLOCK = BLOCK_SIZE / WARP_SIZE;

constexpr i32 I32_MAX = 0x7fffffff;
constexpr i64 I64_MAX = 0x7fffffffffffffffLL;
constexpr u32 U32_MAX = 0xffffffffu;
constexpr u64 U64_MAX = 0xffffffffffffffffULL;

// No value of T lies above highest() or below lowest(). For floats these are the infinities.
template <class T>
struct Limits {
  static constexpr bool IS_SIGNED = T(-1) < T(0);
  __device__ static constexpr T highest() { return T(U64_MAX >> (64 - 8 * sizeof(T) + IS_SIGNED)); }
  __device__ static constexpr T lowest() { return IS_SIGNED ? T(-1 - i64(highest())) : T(0); }
};

template <>
struct Limits<float> {
  __device__ static float highest() { return __int_as_float(0x7f800000); }
  __device__ static float lowest() { return -highest(); }
};

template <>
struct Limits<double> {
  __device__ static double highest() { return __longlong_as_double(0x7ff0000000000000LL); }
  __device__ static double lowest() { return -highest(); }
};

template <class Real>
__device__ inline Real infinity() {
  return Limits<Real>::highest();
}

template <class T>
__device__ inline T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
__device__ inline T greater(T a, T b) {
  return a < b ? b : a;
}

// Where a thread is.

__device__ inline i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline int lane_index() { return threadIdx.x % WARP_SIZE; }

// The shuffle changes no value, but tells the compiler that all lanes agree. Whatever follows from
// the warp's number then needs one register for the warp, and no code for divergence.
__device__ inline int warp_in_block() { return __shfl_sync(FULL_WARP, threadIdx.x / WARP_SIZE, 0); }

__device__ inline i64 warp_index() {
  return i64(blockIdx.x) * (blockDim.x / WARP_SIZE) + warp_in_block();
}

// Binary search.

// The first position in [begin, end) whose value is not below `value`, or `end`.
template <class T>
__device__ inline i64 lower_bound(const T* sorted, i64 begin, i64 end, T value) {
  while (begin < end) {
    const i64 middle = begin + (end - begin) / 2;
    if (sorted[middle] < value) begin = middle + 1;
    else end = middle;
  }
  return begin;
}

// The first position in [begin, end) whose value is above `value`, or `end`.
template <class T>
__device__ inline i64 upper_bound(const T* sorted, i64 begin, i64 end, T value) {
  while (begin < end) {
    const i64 middle = begin + (end - begin) / 2;
    if (value < sorted[middle]) end = middle;
    else begin = middle + 1;
  }
  return begin;
}

// The row with row_splits[row] <= index < row_splits[row + 1], which is never an empty one.
__device__ inline i64 row_of_index(const i64* row_splits, i64 num_rows, i64 index) {
  return upper_bound(row_splits, 1, num_rows, index) - 1;
}

// A warp working together.

__device__ inline u32 warp_ballot(bool vote) { return __ballot_sync(FULL_WARP, vote); }

// How many lanes below this one voted: its slot when the voters' values are packed in order.
__device__ inline int rank_in_ballot(u32 ballot) {
  return __popc(ballot & ((1u << lane_index()) - 1));
}

template <class T>
__device__ inline T warp_broadcast(T value, int source_lane) {
  return __shfl_sync(FULL_WARP, value, source_lane);
}

// Combines the lanes' values in a fixed tree. Every lane gets the result if `combine` commutes.
template <class T, class Combine>
__device__ inline T warp_reduce(T value, Combine combine) {
  for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
    value = combine(value, T(__shfl_xor_sync(FULL_WARP, value, distance)));
  }
  return value;
}

template <class T>
__device__ inline T warp_sum(T value) {
  return warp_reduce(value, [](T a, T b) { return T(a + b); });
}

template <class T>
__device__ inline T warp_min(T value) {
  return warp_reduce(value, [](T a, T b) { return lesser(a, b); });
}

template <class T>
__device__ inline T warp_max(T value) {
  return warp_reduce(value, [](T a, T b) { return greater(a, b); });
}

// The sum over this lane and those below it.
template <class T>
__device__ inline T warp_inclusive_sum(T value) {
  for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
    const T below = __shfl_up_sync(FULL_WARP, value, distance);
    if (lane_index() >= distance) value += below;
  }
  return value;
}
