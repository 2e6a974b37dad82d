// Searches of any width and by any rule of `keep`, where a warp scans its query's cloud. As in
// small_clouds.cu, the counting pass reports a cloud that is too large, and wide_walk.cu takes over.
#include "wide_queries.cuh"

// A warp owns one row of the first array or, after those, of the second. It reports a number that
// is not finite. Unless three columns are ready as given, it stores the row as `Coordinates` has it,
// padded with zeros, and perhaps as a direction.
template <class Real>
__global__ void prepare_rows(const Real* first, const Real* second, Real* first_ready,
                             Real* second_ready, i64 num_first, i64 total, i64 given_width,
                             i64 width, bool as_directions, i64* verdict) {
  const i64 row = warp_index();
  if (row >= total) return;
  const i64 own = row < num_first ? row : row - num_first;
  const Real* given = (row < num_first ? first : second) + own * given_width;
  const i64 count = row < num_first ? num_first : total - num_first;
  double largest = 0;
  for (i64 axis = lane_index(); axis < given_width; axis += WARP_SIZE) {
    largest = greater(largest, fmin(fabs(double(given[axis])), infinity<double>()));
  }
  largest = warp_max(largest);
  if (largest == infinity<double>() && lane_index() == 0) atomicMax((u64*)verdict, u64(1));
  if (width == 3 && given_width == 3) return;

  Real* ready = (row < num_first ? first_ready : second_ready) + (width == 3 ? 3 * own : own);
  const bool is_scaled = as_directions && largest > 0;
  double squares = 0;
  for (i64 axis = 0; is_scaled && axis < given_width; ++axis) {
    const double scaled = given[axis] / largest;
    squares += scaled * scaled;
  }
  for (i64 axis = lane_index(); axis < width; axis += WARP_SIZE) {
    Real& entry = ready[width == 3 ? axis : axis * count];
    if (axis >= given_width) entry = as_directions && !is_scaled && axis == given_width;
    else entry = is_scaled ? Real(given[axis] / largest / sqrt(squares)) : given[axis];
  }
}

// A warp owns one row, of at most `cap` pairs.
template <class Real>
__global__ void count_by_scan(const Real* __restrict__ points, i64 num_points,
                              QUERY_PARAMETERS(Real), i64 width, i64 cap, i64 max_scanned,
                              i64* __restrict__ lengths, u64* words) {
  report_large_clouds(point_splits, num_clouds, max_scanned, words);
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const WideQuery<Real> query(QUERIES_FROM_PARAMETERS, num_queries, width, row);
  const auto score = [&](i64 index) { return query.score(points, num_points, index); };
  const i32 size = query.cloud.stop - query.cloud.start;
  Tally<Real> tally{{query.limit, I32_MAX}, cap};
  if (query.limit == infinity<Real>()) tally.add(size - (query.excluded >= 0));
  else if (size <= max_scanned) scan_cloud<Real>(query.cloud, query.excluded, score, tally);
  RowLengths rows{lengths, words};
  rows.store(row, cap - greater(tally.missing, i64(0)));
  rows.finish();
}

// Hands a scan's pairs on as the ranks of a rule.
template <class Real, class Row>
struct Ranking {
  const WideQuery<Real>& query;
  Keep keep;
  Row& row;

  __device__ bool is_done() const { return false; }
  __device__ void offer(Rank<Real> pair) { row.offer(keep.rank(pair, query)); }
};

template <class Real, class Row>
__device__ inline Ranking<Real, Row> ranking(const WideQuery<Real>& query, Keep keep, Row& row) {
  return {query, keep, row};
}

// A warp owns one row, and fills it in the rule's order. `keys` is scratch, and `scores` may be null.
template <class Real, class Index>
__global__ void keep_by_scan(const Real* __restrict__ points, i64 num_points,
                             QUERY_PARAMETERS(Real), i64 width, i32 rule, u64 seed, u64* keys,
                             const i64* __restrict__ row_splits, Index* indices, Real* scores) {
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const OutputRow<Real, Index> output(row_splits, row, indices, scores);
  if (output.length == 0) return;
  const WideQuery<Real> query(QUERIES_FROM_PARAMETERS, num_queries, width, row);
  const auto score = [&](i64 index) { return query.score(points, num_points, index); };
  if (rule == KEEP_FIRST) {
    FirstPairs<Real, Index> found{{query.limit, I32_MAX}, output, 0};
    scan_cloud<Real>(query.cloud, query.excluded, score, found);
    return;
  }
  const auto search = [&](auto& found) {
    auto ranked = ranking(query, {rule, seed}, found);
    scan_cloud<Real>(query.cloud, query.excluded, score, ranked);
  };
  const OutputRow<u64, Index> ranks(row_splits, row, indices, keys);
  collect_kept(ranks, output.scores, query.cloud.start, search, score);
}
