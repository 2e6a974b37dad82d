// The k nearest points. A warp owns one query and its row, and walks the tree of kdtree.cuh
// depth first: its lanes test the 32 children of a node, or the 32 points of a leaf, at once.
//
// Rounding is monotone, so the score of the gap between a query and a box is at most the score of
// any point in the box. Skipping boxes by it, and by their lowest index on a tie, loses nothing.
// Every branch around a warp_* call depends only on values that all lanes share.
#include "cloud_queries.cuh"
#include "collectors.cuh"

template <class Real>
__device__ inline Child<Real> measure_child(const Node<Real>& node, const Query<Real>& query) {
  if (!node.present()) return {Rank<Real>::last(), 0, 0};
  const Real point[3] = {query.x, query.y, query.z};
  Real gap[3], reach[3];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const Real below = node.low(axis) - point[axis], above = point[axis] - node.high(axis);
    gap[axis] = greater(greater(below, above), Real(0));
    reach[axis] = lesser(below, above);
  }
  return {{offset_score(gap[0], gap[1], gap[2], query.metric), node.lowest_index()},
          offset_score(reach[0], reach[1], reach[2], query.metric),
          node.share()};
}

// Offers `row` the leaves that may hold a pair before `row.bound`, nearer children first.
template <class Real, class Row>
struct NearestFirst {
  const Query<Real>& query;
  Row& row;

  __device__ Rank<Real> admit(const Node<Real>& node) {
    return row.admit(measure_child(node, query));
  }

  __device__ int next(Rank<Real>& child, const Node<Real>& node) const {
    return take_most_promising(child, row.bound, node);
  }

  __device__ void offer(const Member<Real>& point) {
    Rank<Real> pair = Rank<Real>::last();
    if (point.present() && point.index() != query.excluded) {
      pair = {query.score(point.at(0), point.at(1), point.at(2)), point.index()};
    }
    row.offer(pair);
  }
};

template <class Real, class Row>
__device__ __forceinline__ void walk(const Tree<Real>& tree, const Query<Real>& query, Row& row) {
  NearestFirst<Real, Row> collector{query, row};
  walk_tree(tree, query.cloud, collector);
}

template <class Real>
__global__ void count_nearest(TREE_PARAMETERS(Real), QUERY_PARAMETERS(Real), i64 k, i64* lengths,
                              u64* words) {
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const Tree<Real> tree = TREE_FROM_PARAMETERS;
  const CloudQueries<Real> queries = QUERIES_FROM_PARAMETERS;
  Query<Real> query = queries[row];
  // A point is within any limit of itself, so it is counted and then taken off.
  query.excluded = -1;
  Tally<Real> tally{{query.limit, I32_MAX}, k + queries.test.excludes_self()};
  if (query.limit == infinity<Real>()) tally.add(query.cloud.stop - query.cloud.start);
  else walk(tree, query, tally);
  RowLengths rows{lengths, words};
  rows.store(row, k - lesser(greater(tally.missing, i64(0)), k));
  rows.finish();
}

template <class Real, class Index>
__global__ void fill_nearest(TREE_PARAMETERS(Real), QUERY_PARAMETERS(Real), const i64* row_splits,
                             Index* indices, Real* scores) {
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const OutputRow<Real, Index> output(row_splits, row, indices, scores);
  if (output.length == 0) return;
  const Tree<Real> tree = TREE_FROM_PARAMETERS;
  const CloudQueries<Real> queries = QUERIES_FROM_PARAMETERS;
  const Query<Real> query = queries[row];
  collect_nearest(output, query.limit, query.cloud.start,
                  [&](auto& found) { walk(tree, query, found); });
}
