// What poisson_sample.cu starts from: points sorted by cell and then by rank, and the cells around
// each. A sort follows each of the first two kernels.
#include "cell_keys.cuh"
#include "per_cloud.cuh"
#include "poisson_cells.cuh"
#include "priorities.cuh"

// A thread owns one point. The greedy loop visits points in the stable order of these `turns`.
__global__ void draw_turns(const i64* __restrict__ row_splits, i64 num_clouds, i64 num_points,
                           u64 seed, u64* __restrict__ turns) {
  const i64 row = thread_index();
  if (row >= num_points) return;
  turns[row] = ~default_priority(row - row_splits[row_of_index(row_splits, num_clouds, row)], seed);
}

// A thread owns one rank, and writes the cell of the point that has it.
template <class Real>
__global__ void cells_of_ranks(const Real* __restrict__ points, const i64* __restrict__ row_splits,
                               i64 num_clouds, i64 num_points, const i64* __restrict__ by_rank,
                               const double* each_size, double all_size, i32 bits,
                               double window_in_cells, i64* __restrict__ keys) {
  const i64 rank = thread_index();
  if (rank >= num_points) return;
  const i64 row = by_rank[rank], cloud = row_of_index(row_splits, num_clouds, row);
  const double size = of_cloud(each_size, all_size, cloud);
  keys[rank] = packed_cell(points + 3 * row, cloud, size, bits, window_in_cells);
}

// A thread owns one position, or the one past the end, and sets all that is kept for it.
template <class Real>
__global__ void place_points(const Real* __restrict__ points, i64 num_points,
                             const i64* __restrict__ by_rank, const i64* __restrict__ keys,
                             const i64* __restrict__ order, Real* __restrict__ packed,
                             i64* __restrict__ sorted_keys, i32* __restrict__ ranks,
                             bool* __restrict__ starts_cell, bool* __restrict__ undecided,
                             bool* __restrict__ keep) {
  const i64 position = thread_index();
  if (position == num_points) starts_cell[position] = true;
  if (position >= num_points) return;
  const i64 rank = order[position], key = keys[rank];
  reinterpret_cast<Point<Real>*>(packed)[position] = load_point(points, by_rank[rank]);
  sorted_keys[position] = key;
  ranks[position] = i32(rank);
  starts_cell[position] = position == 0 || keys[order[position - 1]] != key;
  undecided[position] = true;
  keep[position] = false;
}

// A thread owns one run of one cell, and writes that run's three entries of the table. That of the
// first run also sets what is kept for the cell. The launch has a thread for each cloud, too.
template <class Real>
__global__ void link_cells(const i64* __restrict__ sorted_keys, i32 num_points,
                           const i32* __restrict__ cell_ids, const i64* __restrict__ cell_splits,
                           i32 num_cells, i32 bits, i64 num_clouds, const Real* each_limit,
                           Real all_limit, i32* __restrict__ table, Real* __restrict__ cell_limits,
                           i32* __restrict__ heads, i32* __restrict__ last_of_cell,
                           i32* __restrict__ queue_sizes) {
  if (thread_index() < num_clouds) queue_sizes[thread_index()] = 0;
  const i64 run = thread_index() / num_cells, cell = thread_index() % num_cells;
  if (run >= NUM_RUNS) return;
  const i64 key = sorted_keys[cell_splits[cell]];
  if (run == 0) {
    cell_limits[cell] = of_cloud(each_limit, all_limit, key >> 3 * bits);
    heads[cell] = i32(cell_splits[cell]);
    last_of_cell[cell] = NONE;
  }
  const i64 first_key = key_of_run(key, int(run), bits) - 1;
  i32 next = cell_ids[keys_below(sorted_keys, num_points, first_key)];
  for (int z = 0; z < 3; ++z) {
    const bool occupied = next < num_cells && sorted_keys[cell_splits[next]] == first_key + z;
    table[(3 * run + z) * num_cells + cell] = occupied ? next++ : NONE;
  }
}
