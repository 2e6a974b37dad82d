// Steps over a raster of patches, as protocol/raster.py states them. One thread owns one cell.
#include "common.cuh"

constexpr int SIDE = 16;  // As in the protocol.

// Calls visit(value, is_diagonal) for the eight neighbours of a cell, by y and then x.
template <class Visit>
__device__ inline void for_each_neighbor(const double* __restrict__ raster,
                                         const i64* __restrict__ links, i64 cell, Visit visit) {
  const i64* around = links + 9 * (cell / (SIDE * SIDE));
  const u32 own_y = u32(cell) / SIDE % SIDE, own_x = u32(cell) % SIDE;
#pragma unroll
  for (int link = 0; link < 9; ++link) {
    if (link == 4) continue;
    // Counted from the low corner of the nine patches.
    const u32 y = SIDE + own_y + link / 3 - 1, x = SIDE + own_x + link % 3 - 1;
    const i64 patch = around[y / SIDE * 3 + x / SIDE];
    visit(raster[(patch * SIDE + y % SIDE) * SIDE + x % SIDE], link % 2 == 0);
  }
}

__global__ void dilate(const double* __restrict__ raster, const i64* __restrict__ links,
                       bool diagonals, i64 num_cells, double* __restrict__ out) {
  const i64 cell = thread_index();
  if (cell >= num_cells) return;
  double best = raster[cell];
  for_each_neighbor(raster, links, cell, [&](double value, bool is_diagonal) {
    if ((diagonals || !is_diagonal) && value > best) best = value;  // false if either is NaN
  });
  out[cell] = best;
}

__global__ void relax(const double* __restrict__ raster, const i64* __restrict__ links,
                      const bool* __restrict__ is_free, i64 num_cells, double* __restrict__ out) {
  const i64 cell = thread_index();
  if (cell >= num_cells) return;
  if (!is_free[cell]) {
    out[cell] = raster[cell];
    return;
  }
  double total = 0, count = 0;
  for_each_neighbor(raster, links, cell, [&](double value, bool) {
    if (value != value) return;
    total += value;
    count += 1;
  });
  out[cell] = total / count;
}
