// Radius search in two passes over the grid: count each row, then fill it.
//
// A warp owns a few consecutive queries in key order, and is the only writer of their rows. Both
// passes apply the same test to the same candidates, so a row is filled exactly to its end.
// Where a few queries search many points, `walk_pieces` makes both passes instead.
#include "grid.cuh"
#include "sort_rows.cuh"

// A warp counts its queries' rows. With `exclude_self`, each query is one of the points and is
// accepted, since its score is zero. `limit_step` is 0 for one limit, or 1 for one for each query.
template <class Real>
__global__ void count_rows(GRID_PARAMETERS(Real), const i64* __restrict__ query_keys,
                           const Real* __restrict__ query_points, i32 num_queries,
                           const Real* __restrict__ limits, i32 limit_step, i32 metric,
                           bool exclude_self, i64* __restrict__ counts) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const SortedPoints<Real> queries(query_keys, query_points, num_queries);
  for_each_query(grid, queries, [&](i32, Point<Real> query, const Runs& runs) {
    const Ball<Real> ball{query, limits[query.row * limit_step], metric};
    const i32 count = count_in_ball(grid, runs, ball);
    if (lane_index() == 0) counts[query.row] = count - exclude_self;
  });
}

// A warp fills its queries' rows, packing the accepted lanes by ballot. With `by_index`, a short
// row is collected and sorted in shared memory, so it is written once; sort_rows.cu sorts the rest.
// Query i leaves out point `first_excluded + i`, unless `first_excluded` is negative.
template <class Real, class Index>
__global__ void fill_rows(GRID_PARAMETERS(Real), const i64* __restrict__ query_keys,
                          const Real* __restrict__ query_points, i32 num_queries,
                          const Real* __restrict__ limits, i32 limit_step, i32 metric,
                          i32 first_excluded, bool by_index, const Real* __restrict__ points,
                          const i64* __restrict__ row_splits, Index* __restrict__ indices,
                          Real* __restrict__ scores) {
  __shared__ i32 rows_of_block[WARPS_PER_BLOCK][MAX_WARP_ROW];
  i32* collected = rows_of_block[warp_in_block()];
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const SortedPoints<Real> queries(query_keys, query_points, num_queries);
  for_each_query(grid, queries, [&](i32, Point<Real> query, const Runs& runs) {
    const i64 start = row_splits[query.row];
    const i32 length = i32(row_splits[query.row + 1] - start);
    if (length == 0) return;
    const Ball<Real> ball{query, limits[query.row * limit_step], metric};
    const i32 excluded = first_excluded < 0 ? -1 : first_excluded + query.row;
    const bool collects = by_index && length <= MAX_WARP_ROW;

    i32 filled = 0;
    for_each_neighbor(grid, runs, ball, [&](i32, Point<Real> point, bool accepted) {
      const bool takes = accepted && point.row != excluded;
      const u32 takers = warp_ballot(takes);
      const i32 place = filled + rank_in_ballot(takers);
      filled += __popc(takers);
      if (takes && collects) {
        collected[place] = point.row;
      } else if (takes) {
        indices[start + place] = point.row;
        if (scores) scores[start + place] = pair_score(point, query, metric);
      }
    });
    if (!collects) return;

    // Scoring again costs less than moving the scores through the sort.
    const auto write = [&](int place, i32 row) {
      indices[start + place] = row;
      if (scores) scores[start + place] = pair_score(load_point(points, row), query, metric);
    };
    // The sign of the difference adds into a rank in fewer instructions than a comparison does.
    warp_write_sorted(collected, length, [](i32 a, i32 b) { return u32(a - b) >> 31; }, write);
  });
}

// A warp owns one of the `crew` pieces of a query's candidates. A row is its pieces laid end to
// end, in the order that `fill_rows` finds. Without `piece_splits` it only counts.
template <class Real, class Index>
__global__ void walk_pieces(GRID_PARAMETERS(Real), const i64* __restrict__ query_keys,
                            const Real* __restrict__ query_points, i32 num_queries,
                            const Real* __restrict__ limits, i32 limit_step, i32 metric,
                            i32 first_excluded, i64 crew, i64* __restrict__ counts,
                            const i64* __restrict__ piece_splits, Index* __restrict__ indices,
                            Real* __restrict__ scores) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const SortedPoints<Real> queries(query_keys, query_points, num_queries);
  const i64 position = warp_index() / crew, member = warp_index() % crew;
  if (position >= num_queries) return;
  const Point<Real> query = queries.points[position];
  const Runs runs = piece_of_runs(find_runs(grid, queries.keys[position]), member, crew);
  const Ball<Real> ball{query, limits[query.row * limit_step], metric};
  const i32 excluded = first_excluded < 0 ? -1 : first_excluded + query.row;
  const i64 piece = query.row * crew + member;

  i64 end = piece_splits ? piece_splits[piece] : 0;
  for_each_neighbor(grid, runs, ball, [&](i32, Point<Real> point, bool accepted) {
    const bool takes = accepted && point.row != excluded;
    const u32 takers = warp_ballot(takes);
    const i64 place = end + rank_in_ballot(takers);
    end += __popc(takers);
    if (takes && indices) indices[place] = point.row;
    if (takes && scores) scores[place] = pair_score(point, query, metric);
  });
  if (!piece_splits && lane_index() == 0) counts[piece] = end;
}
