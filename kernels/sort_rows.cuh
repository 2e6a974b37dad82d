// Sorting distinct entries that lie in shared memory, by a warp or by a block.
//
// The network is a bitonic one in which every comparison puts the lesser entry first. So any length
// works: the entries missing from a power of two count as the greatest, and would never move.
#pragma once
#include "common.cuh"

// The longest row that one warp sorts. A block's eight such rows leave occupancy as it is.
constexpr int MAX_WARP_ROW = 256;
// Up to here, counting the entries before one's own takes fewer instructions than the network.
constexpr int MAX_RANKED_ROW = 96;

// A longer row is sorted in tiles. The widest entries then take 32 of a block's 48 KiB.
constexpr int TILE_SIZE = 2048;

// The words in which a pass over all rows reports the long ones. They start at zero.
constexpr int LONGEST_ROW_WORD = 0, LONG_ROWS_WORD = 1, LISTED_ROWS_WORD = 2;

// One row in the high half, and its tiles in the low one, so that one addition counts both.
__device__ inline u64 row_and_tiles(i64 length) {
  return (u64(1) << 32) + u64((length - 1) / TILE_SIZE + 1);
}

// One thread calls this for each row.
__device__ inline void report_if_long(i64 length, u64* words) {
  if (length <= MAX_WARP_ROW) return;
  atomicMax(words + LONGEST_ROW_WORD, u64(length));
  atomicAdd(words + LONG_ROWS_WORD, row_and_tiles(length));
}

struct WarpTeam {
  static constexpr int SIZE = WARP_SIZE;
  __device__ static int member() { return lane_index(); }
  __device__ static void wait() { __syncwarp(); }
};

struct BlockTeam {
  static constexpr int SIZE = BLOCK_SIZE;
  __device__ static int member() { return threadIdx.x; }
  __device__ static void wait() { __syncthreads(); }
};

// One step of the network. Merging two sorted halves of a `span` starts by comparing each entry
// with its mirror image, and goes on at distances span / 4, ..., 1. Both are powers of two.
template <class Int>
struct Step {
  Int span, distance;

  // No entry is in two comparisons of a step, and `low` rises with the comparison's number.
  __device__ Int low(Int comparison) const { return comparison + (comparison & -distance); }
  __device__ Int high(Int low) const { return low ^ (2 * distance == span ? span - 1 : distance); }
};

// Runs `first` and the later steps of its merge. The team has waited before, and waits after.
template <class Team, class Entry, class Before>
__device__ inline void merge_entries(Entry* entries, int length, Step<int> first, Before before) {
  for (Step<int> step = first; step.distance > 0; step.distance /= 2) {
    for (int comparison = Team::member(); step.low(comparison) < length; comparison += Team::SIZE) {
      const int low = step.low(comparison), high = step.high(low);
      if (high >= length) continue;
      const Entry a = entries[low], b = entries[high];
      if (before(b, a)) {
        entries[low] = b;
        entries[high] = a;
      }
    }
    Team::wait();
  }
}

template <class Team, class Entry, class Before>
__device__ inline void sort_entries(Entry* entries, int length, Before before) {
  for (int half = 1; half < length; half *= 2) {
    merge_entries<Team>(entries, length, {2 * half, half}, before);
  }
}

// Calls `write(place, entry)` once for each entry that the warp has just stored, with its place in
// the order. The entries may be overwritten as soon as this returns.
template <class Entry, class Before, class Write>
__device__ inline void warp_write_sorted(Entry* entries, int length, Before before, Write write) {
  __syncwarp();
  const bool ranks = length <= MAX_RANKED_ROW;
  if (!ranks) sort_entries<WarpTeam>(entries, length, before);
  for (int slot = lane_index(); slot < length; slot += WARP_SIZE) {
    const Entry entry = entries[slot];
    int place = slot;
    if (ranks) {
      place = 0;
      for (int other = 0; other < length; ++other) place += before(entries[other], entry);
    }
    write(place, entry);
  }
  __syncwarp();
}

// The same network in registers, for `EACH` numbers a lane, of which all from place `length` on are
// I32_MAX. A lane holds consecutive places, so only 15 steps cross lanes, however long the row.
template <int EACH>
__device__ inline void sort_in_registers(i32 (&own)[EACH], int length) {
  const int lane = lane_index();
#pragma unroll
  for (int span = 2; span <= EACH * WARP_SIZE; span *= 2) {
    if (EACH == 1 && span > 8 && length <= span / 2) break;
#pragma unroll
    for (int distance = span / 2; distance > 0; distance /= 2) {
      const int across = Step<int>{span, distance}.high(0);
      i32 other[EACH];
#pragma unroll
      for (int nth = 0; nth < EACH; ++nth) {
        other[nth] = own[nth ^ (across % EACH)];
        if (distance >= EACH) other[nth] = __shfl_xor_sync(FULL_WARP, other[nth], across / EACH);
      }
#pragma unroll
      for (int nth = 0; nth < EACH; ++nth) {
        const bool is_high = distance >= EACH ? lane & (distance / EACH) : nth & distance;
        own[nth] = is_high ? greater(own[nth], other[nth]) : lesser(own[nth], other[nth]);
      }
    }
  }
}

// A lane reads and writes only its own slots.
template <int EACH>
__device__ inline void sort_through_registers(i32* numbers, int length) {
  const int first = lane_index() * EACH;
  i32 own[EACH];
#pragma unroll
  for (int nth = 0; nth < EACH; ++nth) {
    own[nth] = first + nth < length ? numbers[first + nth] : I32_MAX;
  }
  sort_in_registers(own, length);
#pragma unroll
  for (int nth = 0; nth < EACH; ++nth) numbers[first + nth] = own[nth];
}

// `warp_write_sorted` for ascending numbers, in a fraction of its instructions. `numbers` has room
// for MAX_WARP_ROW, whatever the length.
template <class Write>
__device__ inline void warp_write_ascending(i32* numbers, int length, Write write) {
  __syncwarp();
  if (length <= WARP_SIZE) sort_through_registers<1>(numbers, length);
  else if (length <= 2 * WARP_SIZE) sort_through_registers<2>(numbers, length);
  else if (length <= 4 * WARP_SIZE) sort_through_registers<4>(numbers, length);
  else sort_through_registers<MAX_WARP_ROW / WARP_SIZE>(numbers, length);
  __syncwarp();
#pragma unroll 1
  for (int slot = lane_index(); slot < length; slot += WARP_SIZE) write(slot, numbers[slot]);
  __syncwarp();
}
