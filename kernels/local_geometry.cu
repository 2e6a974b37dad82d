// The shape of each neighbourhood: a row of indices, or a ball on the grid.
//
// Balls with the same points share one covariance, which their *leader* measures.
#include "covariance.cuh"

// A thread owns one row.
template <class Real>
__global__ void describe_rows(const Real* __restrict__ points, const i32* __restrict__ indices,
                              const i64* __restrict__ row_splits, i64 num_rows,
                              Real* __restrict__ eigenvalues, Real* __restrict__ normals,
                              i64* __restrict__ counts) {
  const i64 row = thread_index();
  if (row >= num_rows) return;
  const i64 start = row_splits[row], stop = row_splits[row + 1];
  const auto for_each = [&](auto visit) {
    for (i64 slot = start; slot < stop; ++slot) visit(load_point(points, indices[slot]));
  };
  const auto alone = [](auto value, auto) { return value; };
  solve(measure<Real>(for_each, alone), row, eigenvalues, normals, counts);
}

// A warp owns a few queries, and marks those that differ from the one before, and those that
// accept all of a crowded cell's candidates.
template <class Real>
__global__ void mark_sharing(GRID_PARAMETERS(Real), Real limit, bool* __restrict__ differs,
                             bool* __restrict__ accepts_all) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  for_each_query(grid, grid.sorted, [&](i32 position, Point<Real> query, const Runs& runs) {
    const bool is_full = runs.total > MAX_UNBOXED_CANDIDATES &&
                         count_in_ball(grid, runs, {query, limit, METRIC_L2}) == runs.total;
    if (lane_index() > 0) return;
    accepts_all[position] = is_full;
    const i32 before = greater(position - 1, 0);
    const Point<Real> other = grid.sorted.points[before];
    differs[position] = position == 0 || grid.sorted.keys[before] != grid.sorted.keys[position] ||
                        other.x != query.x || other.y != query.y || other.z != query.z;
  });
}

// A warp owns a few queries, and measures those that are leaders.
template <class Real>
__global__ void measure_balls(GRID_PARAMETERS(Real), Real limit, const i32* __restrict__ leaders,
                              double* __restrict__ covariances) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  for_each_query(grid, grid.sorted, [&](i32 position, Point<Real> query, const Runs& runs) {
    if (leaders[position] != position) return;
    const Ball<Real> ball{query, limit, METRIC_L2};
    const auto for_each = [&](auto visit) {
      for_each_neighbor(grid, runs, ball, [&](i32, Point<Real> point, bool accepted) {
        if (accepted) visit(point);
      });
    };
    const auto over_lanes = [](auto value, auto fold) { return warp_reduce(value, fold); };
    const Covariance found = measure<Real>(for_each, over_lanes);
    if (lane_index() == 0) reinterpret_cast<Covariance*>(covariances)[position] = found;
  });
}

// A thread owns one position, and its row of the results.
template <class Real>
__global__ void solve_balls(GRID_PARAMETERS(Real), const i32* __restrict__ leaders,
                            const double* __restrict__ covariances, Real* __restrict__ eigenvalues,
                            Real* __restrict__ normals, i64* __restrict__ counts) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const i64 at = thread_index();
  if (at >= grid.sorted.count) return;
  const Covariance found = reinterpret_cast<const Covariance*>(covariances)[leaders[at]];
  solve(found, grid.sorted.points[at].row, eigenvalues, normals, counts);
}
