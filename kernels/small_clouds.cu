// Searches with no grid and no tree: a warp offers a collector every point of its query's cloud.
//
// The host does not know the clouds' sizes. So the counting pass scans no cloud of more than
// `max_scanned` points, and reports the largest such. The host then turns to a grid or a tree.
#include "cloud_queries.cuh"
#include "collectors.cuh"

constexpr int COUNTED_PER_WARP = 4;  // They share one addition to the number of pairs.

template <class Real, class Collector>
__device__ __forceinline__ void scan(const Real* points, const Query<Real>& query,
                                     Collector& collector) {
  const auto score = [&](i64 index) {
    return query.score(points[3 * index], points[3 * index + 1], points[3 * index + 2]);
  };
  scan_cloud<Real>(query.cloud, query.excluded, score, collector);
}

// A warp owns a few rows, of at most `cap` pairs each. A row with an infinite limit takes no scan,
// so its length is right even in a large cloud.
template <class Real>
__global__ void count_scanned(const Real* __restrict__ points, QUERY_PARAMETERS(Real), i64 cap,
                              i64 max_scanned, i64* __restrict__ lengths, u64* words) {
  report_large_clouds(point_splits, num_clouds, max_scanned, words);
  const CloudQueries<Real> queries = QUERIES_FROM_PARAMETERS;
  RowLengths rows{lengths, words};
  const i64 first = warp_index() * COUNTED_PER_WARP;
#pragma unroll 1
  for (i64 row = first; row < lesser(first + COUNTED_PER_WARP, num_queries); ++row) {
    const Query<Real> query = queries[row];
    const i32 size = query.cloud.stop - query.cloud.start;
    Tally<Real> tally{{query.limit, I32_MAX}, cap};
    if (query.limit == infinity<Real>()) tally.add(size - queries.test.excludes_self());
    else if (size <= max_scanned) scan(points, query, tally);
    rows.store(row, cap - greater(tally.missing, i64(0)));
  }
  rows.finish();
}

// A warp owns one row, and fills it with the accepted points of the lowest indices, ascending.
template <class Real, class Index>
__global__ void scan_for_first(const Real* __restrict__ points, QUERY_PARAMETERS(Real),
                               const i64* __restrict__ row_splits, Index* indices, Real* scores) {
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const CloudQueries<Real> queries = QUERIES_FROM_PARAMETERS;
  const Query<Real> query = queries[row];
  FirstPairs<Real, Index> found{{query.limit, I32_MAX}, {row_splits, row, indices, scores}, 0};
  scan(points, query, found);
}

// A warp owns one row, and fills it with the nearest points, nearest first.
template <class Real, class Index>
__global__ void scan_for_nearest(const Real* __restrict__ points, QUERY_PARAMETERS(Real),
                                 const i64* __restrict__ row_splits, Index* indices,
                                 Real* scores) {
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const OutputRow<Real, Index> output(row_splits, row, indices, scores);
  if (output.length == 0) return;
  const CloudQueries<Real> queries = QUERIES_FROM_PARAMETERS;
  const Query<Real> query = queries[row];
  collect_nearest(output, query.limit, query.cloud.start,
                  [&](auto& found) { scan(points, query, found); });
}
