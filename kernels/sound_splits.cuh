// Row splits that a kernel can rely on, whatever their array holds.
#pragma once
#include "common.cuh"

// Entry `at` of a repaired copy of `splits`: it starts at 0, never falls and ends at `total`.
// Each entry is clamped between its ancestors in a binary search for `at`, so threads agree without
// meeting, and sound splits come back unchanged. Without rows there is only the entry 0.
__device__ inline i64 sound_split(const i64* splits, i64 num_rows, i64 total, i64 at) {
  if (at == 0) return 0;
  i64 begin = 0, end = num_rows, low = 0, high = total;
  while (end != at) {
    const i64 middle = begin + (end - begin) / 2;
    const i64 value = lesser(greater(splits[middle], low), high);
    if (at <= middle) end = middle, high = value;
    else begin = middle, low = value;
  }
  return high;
}
