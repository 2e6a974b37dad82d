// The points of Poisson sampling, sorted by cell, and their occupied cells.
#pragma once
#include "grid.cuh"

constexpr int NUM_AROUND = 3 * NUM_RUNS;  // The cells around one, itself included.
constexpr i32 NONE = I32_MAX;             // Above every position, for atomicMin.

template <class Real>
struct Cells {
  const Point<Real>* points;
  const i32* table;  // (NUM_AROUND, count): consecutive cells read consecutive entries.
  i32 count;

  __device__ Cells(const Real* packed, const i32* table, i32 count)
      : points(reinterpret_cast<const Point<Real>*>(packed)), table(table), count(count) {}

  // One of the cells around `cell`, or NONE where that one is empty.
  __device__ i32 around(i64 cell, int which) const { return table[i64(which) * count + cell]; }
};
