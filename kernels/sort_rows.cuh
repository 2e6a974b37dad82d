// Sorting distinct entries in shared memory, by a warp or by a block.
//
// The network is a bitonic one in which every comparison puts the lesser entry first. So any length
// works: the entries missing from a power of two count as the greatest, and would never move.
#pragma once
#include "common.cuh"

// The longest row that one warp sorts. A block's eight such rows leave occupancy as it is.
constexpr int MAX_WARP_ROW = 256;
// Up to here, counting the entries before one's own takes fewer instructions than the network.
constexpr int MAX_RANKED_ROW = 96;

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
