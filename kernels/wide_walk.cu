// Searches of any width and by any rule of `keep`, where a warp walks the tree of kdtree.cuh. Its
// boxes have the points' width. A node within the limit has a rank that none of its pairs precedes,
// so a full row ends the walk, however many more points the ball holds.
#include "wide_queries.cuh"

template <class Real>
__device__ inline Rank<Real> rank_of(const Node<Real>& node, const WideQuery<Real>& query) {
  if (!node.present()) return Rank<Real>::last();
  const auto gap = [&](i32 axis) {
    const Real below = node.low(axis) - query.point[axis];
    return greater(greater(below, query.point[axis] - node.low(query.width + axis)), Real(0));
  };
  return {query.template fold<1>(gap), node.lowest_index()};
}

template <class Real>
__device__ inline Rank<Real> rank_of(const Member<Real>& point, const WideQuery<Real>& query) {
  if (!point.present() || point.index() == query.excluded) return Rank<Real>::last();
  const Tree<Real>& tree = point.tree;
  const Coordinates<Real> stored{tree.coordinates + point.position, tree.num_points};
  return {query.template score<1>(stored), point.index()};
}

template <class Real>
struct Counting {
  const WideQuery<Real>& query;
  Tally<Real> tally;

  __device__ Rank<Real> admit(const Node<Real>& node) const { return rank_of(node, query); }
  __device__ void offer(const Member<Real>& point) { tally.offer(rank_of(point, query)); }

  __device__ int next(Rank<Real>& child, const Node<Real>& node) const {
    return take_most_promising(child, tally.bound, node);
  }
};

template <class Real, class Row>
struct Keeping {
  const WideQuery<Real>& query;
  Keep keep;
  const u64* node_keys;  // Null unless the rule is KEEP_RANDOM.
  Row& row;

  __device__ Rank<u64> admit(const Node<Real>& node) const {
    const Rank<Real> nearest = rank_of(node, query);
    if (!(nearest < Rank<Real>{query.limit, I32_MAX})) return Rank<u64>::last();
    return {node_keys ? node_keys[node.slot()] : keep.of_score(nearest.score), nearest.index};
  }

  __device__ int next(Rank<u64>& child, const Node<Real>& node) const {
    return take_most_promising(child, row.bound, node);
  }

  __device__ void offer(const Member<Real>& point) {
    row.offer(keep.rank(rank_of(point, query), query));
  }
};

template <class Real, class Row>
__device__ __forceinline__ void walk(const Tree<Real>& tree, const WideQuery<Real>& query, Keep keep,
                                     const u64* node_keys, Row& row) {
  Keeping<Real, Row> collector{query, keep, node_keys, row};
  walk_tree(tree, query.cloud, collector);
}

// A warp owns one node of `level`, and gives it the lowest random key of its points.
__global__ void fit_keys(const i32* __restrict__ indices, i64 num_points,
                         const i64* __restrict__ row_splits, i64 num_clouds, u64 seed, i64 level,
                         u64* keys) {
  const i64 node = warp_index(), child = node * WARP_SIZE + lane_index();
  if (node >= nodes_in_level(num_points, level)) return;
  u64 key = U64_MAX;
  if (level == 0 && child < num_points) {
    const i64 start = row_splits[row_of_index(row_splits, num_clouds, child)];
    key = ~default_priority(indices[child] - start, seed);
  } else if (level > 0 && child < nodes_in_level(num_points, level - 1)) {
    key = keys[level_start(num_points, level - 1) + child];
  }
  key = warp_min(key);
  if (lane_index() == 0) keys[level_start(num_points, level) + node] = key;
}

// A warp owns one row, of at most `cap` pairs.
template <class Real>
__global__ void count_by_walk(TREE_PARAMETERS(Real), QUERY_PARAMETERS(Real), i64 width, i64 cap,
                              i64* lengths, u64* words) {
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const Tree<Real> tree = TREE_FROM_PARAMETERS;
  const WideQuery<Real> query(QUERIES_FROM_PARAMETERS, num_queries, width, row);
  Counting<Real> counting{query, {{query.limit, I32_MAX}, cap}};
  if (query.limit < infinity<Real>()) walk_tree(tree, query.cloud, counting);
  else counting.tally.add(query.cloud.stop - query.cloud.start - (query.excluded >= 0));
  RowLengths rows{lengths, words};
  rows.store(row, cap - greater(counting.tally.missing, i64(0)));
  rows.finish();
}

// A warp owns one row, and fills it in the rule's order. `keys` is scratch, and `scores` may be null.
template <class Real, class Index>
__global__ void keep_by_walk(TREE_PARAMETERS(Real), const u64* __restrict__ node_keys,
                             const Real* __restrict__ points, QUERY_PARAMETERS(Real), i64 width,
                             i32 rule, u64 seed, u64* keys, const i64* __restrict__ row_splits,
                             Index* indices, Real* scores) {
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const OutputRow<u64, Index> ranks(row_splits, row, indices, keys);
  if (ranks.length == 0) return;
  const Tree<Real> tree = TREE_FROM_PARAMETERS;
  const WideQuery<Real> query(QUERIES_FROM_PARAMETERS, num_queries, width, row);
  collect_kept(
      ranks, scores ? scores + row_splits[row] : nullptr, query.cloud.start,
      [&](auto& found) { walk(tree, query, {rule, seed}, node_keys, found); },
      [&](i64 index) { return query.score(points, tree.num_points, index); });
}
