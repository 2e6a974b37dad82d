// Radius search in two passes over the grid: count each row, then fill it.
//
// A warp owns a few consecutive queries in key order, and is the only writer of their rows. Both
// passes apply the same test to the same candidates, so a row is filled exactly to its end.
// Where a few queries search many points, `walk_pieces` makes both passes instead.
#include "grid.cuh"
#include "search.cuh"

// A warp counts its queries' rows. A query that excludes itself is one of the points and is
// accepted, since its score is zero, unless the points have been changed since the grid was built.
template <class Real>
__global__ void count_rows(GRID_PARAMETERS(Real), const i64* __restrict__ query_keys,
                           const Real* __restrict__ query_points, i32 num_queries,
                           TEST_PARAMETERS(Real), i64* __restrict__ lengths, u64* words) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const PairTest<Real> test = TEST_FROM_PARAMETERS;
  const SortedPoints<Real> queries(query_keys, query_points, num_queries);
  RowLengths rows{lengths, words};
  for_each_query(grid, queries, [&](i32, Point<Real> query, const Runs& runs) {
    const i32 count = count_in_ball(grid, runs, {query, test.limit(query.row), test.metric});
    rows.store(query.row, greater(count - test.excludes_self(), 0));
  });
  rows.finish();
}

// A warp fills its queries' rows, packing the accepted lanes by ballot. With `by_index`, a short
// row is collected and sorted in shared memory, so it is written once; sort_rows.cu sorts the rest.
template <class Real, class Index>
__global__ void fill_rows(GRID_PARAMETERS(Real), const i64* __restrict__ query_keys,
                          const Real* __restrict__ query_points, i32 num_queries,
                          TEST_PARAMETERS(Real), bool by_index, const Real* __restrict__ points,
                          const i64* __restrict__ row_splits, Index* __restrict__ indices,
                          Real* __restrict__ scores) {
  __shared__ i32 rows_of_block[WARPS_PER_BLOCK][MAX_WARP_ROW];
  i32* collected = rows_of_block[warp_in_block()];
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const PairTest<Real> test = TEST_FROM_PARAMETERS;
  const SortedPoints<Real> queries(query_keys, query_points, num_queries);
  for_each_query(grid, queries, [&](i32, Point<Real> query, const Runs& runs) {
    const i64 start = row_splits[query.row];
    const i32 length = i32(row_splits[query.row + 1] - start);
    if (length == 0) return;
    const Ball<Real> ball{query, test.limit(query.row), test.metric};
    const i32 excluded = test.excluded(query.row);
    const bool collects = by_index && length <= MAX_WARP_ROW;

    i32 filled = 0;
    for_each_neighbor(grid, runs, ball, [&](i32, Point<Real> point, bool accepted) {
      const bool takes = accepted & (point.row != excluded);
      const u32 takers = warp_ballot(takes);
      const i32 place = filled + rank_in_ballot(takers);
      filled += __popc(takers);
      if (!(takes & (place < length))) return;  // A point that has moved finds one too many.
      if (collects) {
        collected[place] = point.row;
      } else {
        indices[start + place] = point.row;
        if (scores) scores[start + place] = pair_score(point, query, test.metric);
      }
    });
    if (!collects) return;

    // Scoring again costs less than moving the scores through the sort.
    warp_write_ascending(collected, lesser(filled, length), [&](int place, i32 row) {
      indices[start + place] = row;
      if (scores) scores[start + place] = pair_score(load_point(points, row), query, test.metric);
    });
  });
}

// A warp owns one of the `crew` pieces of a query's candidates. A row is its pieces laid end to
// end, in the order that `fill_rows` finds. Without `piece_splits` it only counts.
template <class Real, class Index>
__global__ void walk_pieces(GRID_PARAMETERS(Real), const i64* __restrict__ query_keys,
                            const Real* __restrict__ query_points, i32 num_queries,
                            TEST_PARAMETERS(Real), i64 crew, i64* __restrict__ counts,
                            const i64* __restrict__ piece_splits, Index* __restrict__ indices,
                            Real* __restrict__ scores) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const PairTest<Real> test = TEST_FROM_PARAMETERS;
  const SortedPoints<Real> queries(query_keys, query_points, num_queries);
  const i64 position = warp_index() / crew, member = warp_index() % crew;
  if (position >= num_queries) return;
  const Point<Real> query = queries.points[position];
  const Runs runs = piece_of_runs(find_runs(grid, queries.keys[position]), member, crew);
  const Ball<Real> ball{query, test.limit(query.row), test.metric};
  const i32 excluded = test.excluded(query.row);
  const i64 piece = query.row * crew + member;

  i64 end = piece_splits ? piece_splits[piece] : 0;
  for_each_neighbor(grid, runs, ball, [&](i32, Point<Real> point, bool accepted) {
    const bool takes = accepted && point.row != excluded;
    const u32 takers = warp_ballot(takes);
    const i64 place = end + rank_in_ballot(takers);
    end += __popc(takers);
    if (takes && indices) indices[place] = point.row;
    if (takes && scores) scores[place] = pair_score(point, query, test.metric);
  });
  if (!piece_splits && lane_index() == 0) counts[piece] = end;
}
