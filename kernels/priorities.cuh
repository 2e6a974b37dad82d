// The default priorities of raggedpc/_basics/priorities.py. Users store seeds, so they never change.
#pragma once
#include "common.cuh"

constexpr u64 GOLDEN_GAMMA = 0x9E3779B97F4A7C15ULL;

// SplitMix64's finaliser.
__device__ inline u64 mix_bits(u64 state) {
  state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ULL;
  state = (state ^ state >> 27) * 0x94D049BB133111EBULL;
  return state ^ state >> 31;
}

// Of the point at this position within its cloud.
__device__ inline u64 default_priority(i64 position, u64 seed) {
  return mix_bits(u64(position + 1) * GOLDEN_GAMMA + mix_bits(seed));
}
