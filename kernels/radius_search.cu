// Radius search in two passes over the grid: count each row, then fill it.
//
// A warp owns a few consecutive queries in key order, and is the only writer of their rows. Both
// passes apply the same test to the same candidates, so a row is filled exactly to its end.
// Where a few queries search many points, `walk_pieces` makes both passes instead.
#include "grid.cuh"
#include "search.cuh"

// The counting pass notes a row of up to this many, so that the filling pass need not search again.
// Such rows lie in sparse places, where finding the runs costs more than all else.
constexpr int MAX_NOTED_ROW = 16;

// Single lanes call `take(place, point)` for the ball's points but `excluded`, with places from 0 in
// ascending position. Returns their number, in every lane.
template <class Real, class Take>
__device__ inline i32 pack_row(const Grid<Real>& grid, const Runs& runs, const Ball<Real>& ball,
                               i32 excluded, Take take) {
  i32 length = 0;
  for_each_neighbor(grid, runs, ball, [&](i32, Point<Real> point, bool accepted) {
    const bool takes = accepted & (point.row != excluded);
    const u32 takers = warp_ballot(takes);
    const i32 place = length + rank_in_ballot(takers);
    length += __popc(takers);
    if (takes) take(place, point);
  });
  return length;
}

// A warp counts its queries' rows, and notes their first points unless `notes` is null. A query that
// excludes itself is one of the points and is accepted, since its score is zero.
template <class Real>
__global__ void count_rows(GRID_PARAMETERS(Real), const i64* __restrict__ query_keys,
                           const Real* __restrict__ query_points, i32 num_queries,
                           TEST_PARAMETERS(Real), i32* __restrict__ notes,
                           i64* __restrict__ lengths, u64* words) {
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const PairTest<Real> test = TEST_FROM_PARAMETERS;
  const SortedPoints<Real> queries(query_keys, query_points, num_queries);
  RowLengths rows{lengths, words};
  for_each_query(grid, queries, [&](i32 position, Point<Real> query, const Runs& runs) {
    const Ball<Real> ball{query, test.limit(query.row), test.metric};
    i32 length = 0;
    if (!notes || runs.total > MAX_UNBOXED_CANDIDATES) {
      length = greater(count_in_ball(grid, runs, ball) - test.excludes_self(), 0);
    }
    if (notes && length <= MAX_NOTED_ROW) {
      i32* noted = notes + i64(position) * MAX_NOTED_ROW;
      length = pack_row(grid, runs, ball, test.excluded(query.row), [&](i32 place, auto point) {
        if (place < MAX_NOTED_ROW) noted[place] = point.row;
      });
    }
    rows.store(query.row, length);
  });
  rows.finish();
}

// A warp fills its queries' rows. With `by_index`, a short row is collected and sorted in shared
// memory, so it is written once; sort_rows.cu sorts the rest. The two passes may count points that
// were changed to NaN differently. A row is then cut short, or filled up with its first candidate.
template <class Real, class Index>
__global__ void fill_rows(GRID_PARAMETERS(Real), const i64* __restrict__ query_keys,
                          const Real* __restrict__ query_points, i32 num_queries,
                          TEST_PARAMETERS(Real), const i32* __restrict__ notes, bool by_index,
                          const Real* __restrict__ points, const i64* __restrict__ row_splits,
                          Index* __restrict__ indices, Real* __restrict__ scores) {
  __shared__ i32 rows_of_block[WARPS_PER_BLOCK][MAX_WARP_ROW];
  i32* collected = rows_of_block[warp_in_block()];
  const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
  const PairTest<Real> test = TEST_FROM_PARAMETERS;
  const SortedPoints<Real> queries(query_keys, query_points, num_queries);
  for_each_query_lazily(grid, queries, [&](i32 position, Point<Real> query, auto runs_of_query) {
    const i64 start = row_splits[query.row];
    const i32 length = i32(row_splits[query.row + 1] - start);
    const auto write = [&](i32 place, Point<Real> point) {
      indices[start + place] = point.row;
      if (scores) scores[start + place] = pair_score(point, query, test.metric);
    };
    // Scoring again costs less than moving the scores through the sort.
    const auto write_row = [&](i32 place, i32 row) { write(place, load_point(points, row)); };

    if (length <= MAX_NOTED_ROW) {
      const int lane = lane_index();
      i32 row[1] = {lane < length ? notes[i64(position) * MAX_NOTED_ROW + lane] : I32_MAX};
      if (by_index) sort_in_registers(row, length);
      if (lane < length) write_row(lane, row[0]);
      return;
    }
    const Ball<Real> ball{query, test.limit(query.row), test.metric};
    const bool collects = by_index && length <= MAX_WARP_ROW;
    const auto take = [&](i32 place, Point<Real> point) {
      if (collects & (place < length)) collected[place] = point.row;
      else if (place < length) write(place, point);
    };
    const Runs& runs = runs_of_query();
    const i32 found = pack_row(grid, runs, ball, test.excluded(query.row), take);
#pragma unroll 1
    for (i32 place = found + lane_index(); place < length; place += WARP_SIZE) {
      take(place, grid.sorted.points[runs.position(0)]);
    }
    if (collects) warp_write_ascending(collected, length, write_row);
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
  const i64 piece = query.row * crew + member;
  const i64 start = piece_splits ? piece_splits[piece] : 0;
  const auto take = [&](i32 place, Point<Real> point) {
    if (indices) indices[start + place] = point.row;
    if (scores) scores[start + place] = pair_score(point, query, test.metric);
  };
  const i32 length = pack_row(grid, runs, ball, test.excluded(query.row), take);
  if (!piece_splits && lane_index() == 0) counts[piece] = length;
}
