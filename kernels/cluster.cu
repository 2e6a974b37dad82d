// DBSCAN on the grid. All arrays but the results are by position.
//
// A *chain* is a run of core points, each within the radius of the one before. It starts out as
// one set. Along the Morton curve a crowd is a few long chains, and a query passes over any box
// that lies within a chain of its own set.
#include "grid.cuh"
#include "union_find.cuh"

// A warp owns a few queries, and counts each ball until there is enough.
template <class Real>
__global__ void mark_cores(GRID_PARAMETERS(Real), Real limit, i32 min_points,
                           bool* __restrict__ is_core, bool* __restrict__ is_core_by_row) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  for_each_query(grid, grid.sorted, [&](i32 position, Point<Real> query, const Runs& runs) {
    const Ball<Real> ball{query, limit, METRIC_L2};
    i32 missing = min_points;  // The same in every lane.
    i32 enclosed = 0;          // In the boxes that this lane has counted whole.
    const auto opens = [&](const Box<Real>& box, i32 begin, i32 end) {
      if (enclosed >= missing) return false;
      if (!ball.encloses(box)) return ball.touches(box);
      enclosed += end - begin;
      return false;
    };
    const auto visit = [&](i32 at, bool present) {
      if (missing > 0) {
        missing -= __popc(warp_ballot(present && ball.accepts(grid.sorted.points[at])));
      }
    };
    if (runs.total >= min_points) for_each_candidate(grid, runs, opens, visit);
    const bool has_enough = warp_sum(enclosed) >= missing;
    if (lane_index() == 0) is_core[position] = is_core_by_row[query.row] = has_enough;
  });
}

// A thread owns one position. A point that is no core point is a chain by itself.
template <class Real>
__global__ void mark_chains(GRID_PARAMETERS(Real), Real limit, const bool* __restrict__ is_core,
                            bool* __restrict__ starts_chain) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const i64 at = thread_index();
  if (at >= grid.sorted.count) return;
  const auto cloud = [&](i64 position) { return grid.sorted.keys[position] >> 3 * grid.bits; };
  const Ball<Real> ball{grid.sorted.points[at], limit, METRIC_L2};
  starts_chain[at] = !(at > 0 && is_core[at] && is_core[at - 1] && cloud(at) == cloud(at - 1) &&
                       ball.accepts(grid.sorted.points[at - 1]));
}

// Unites a core point with the core points of its ball that come before its own chain.
template <class Real>
__device__ inline void link_core(const Grid<Real>& grid, const Runs& runs, const Ball<Real>& ball,
                                 const bool* is_core, const i32* chain_starts, i32 own_chain,
                                 i32* parents) {
  i32 root = own_chain;
  for_each_candidate(
      grid, runs,
      [&](const Box<Real>& box, i32 begin, i32 end) {
        if (begin >= own_chain || !ball.touches(box)) return false;
        if (chain_starts[end - 1] > begin || !is_core[begin]) return true;
        root = ball.encloses(box) ? unite(parents, root, begin) : find_root(parents, root);
        return find_root(parents, begin) != root;
      },
      [&](i32 at, bool present) {
        if (present && at < own_chain && is_core[at] && ball.accepts(grid.sorted.points[at])) {
          root = unite(parents, root, chain_starts[at]);
        }
      });
}

// The position of the ball's lowest core point by (score, row), or -1, in every lane.
template <class Real>
__device__ inline i32 nearest_core(const Grid<Real>& grid, const Runs& runs, const Ball<Real>& ball,
                                   const bool* is_core) {
  Real best_score = infinity<Real>();
  i32 best_row = I32_MAX, best = -1;
  for_each_neighbor(grid, runs, ball, [&](i32 at, Point<Real> point, bool accepted) {
    if (!accepted || !is_core[at]) return;
    const Real score = pair_score(point, ball.center, METRIC_L2);
    if (score < best_score || (score == best_score && point.row < best_row)) {
      best_score = score;
      best_row = point.row;
      best = at;
    }
  });
  if (warp_min(best_score) != best_score) best_row = I32_MAX;
  return warp_max(warp_min(best_row) == best_row ? best : -1);
}

// A warp owns a few queries, and writes the core point that each goes with. It shares `parents`.
template <class Real>
__global__ void link_points(GRID_PARAMETERS(Real), Real limit, const bool* __restrict__ is_core,
                            const i32* __restrict__ chain_starts, i32* parents,
                            i32* __restrict__ cores) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  for_each_query(grid, grid.sorted, [&](i32 position, Point<Real> query, const Runs& runs) {
    const Ball<Real> ball{query, limit, METRIC_L2};
    i32 core = chain_starts[position];
    if (is_core[position]) link_core(grid, runs, ball, is_core, chain_starts, core, parents);
    else core = nearest_core(grid, runs, ball, is_core);
    if (lane_index() == 0) cores[position] = core;
  });
}

// A thread owns one position, and its row of `clusters`. No root changes any more.
template <class Real>
__global__ void read_clusters(GRID_PARAMETERS(Real), const i32* __restrict__ cores, i32* parents,
                              i32* __restrict__ clusters) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const i64 at = thread_index();
  if (at >= grid.sorted.count) return;
  clusters[grid.sorted.points[at].row] = cores[at] < 0 ? -1 : find_root(parents, cores[at]);
}
