// The k nearest points. A warp owns one query and its row, and walks the tree of kdtree.cuh
// depth first: its lanes test the 32 children of a node, or the 32 points of a leaf, at once.
//
// Rounding is monotone, so the score of the gap between a query and a box is at most the score of
// any point in the box. Skipping boxes by it, and by their lowest index on a tie, loses nothing.
// Every branch around a warp_* call depends only on values that all lanes share.
#include "kdtree.cuh"
#include "scores.cuh"

// A pair's place in a row. For a node, a place that none of its points precedes.
template <class Real>
struct Rank {
  Real score;
  i32 index;

  __device__ static Rank last() { return {infinity<Real>(), I32_MAX}; }

  __device__ bool operator<(const Rank& other) const {
    return (score < other.score) | ((score == other.score) & (index < other.index));  // No branch.
  }

  __device__ Rank of_lane(int lane) const {
    return {warp_broadcast(score, lane), warp_broadcast(index, lane)};
  }
};

template <class Real>
struct Query {
  Real x, y, z;
  Span cloud;
  i32 excluded;  // An index, or -1.
  int metric;
};

template <class Real>
__device__ inline Query<Real> load_query(const Real* queries, i64 row, const i64* query_splits,
                                         const i64* point_splits, i64 num_clouds, i64 excluded,
                                         i64 metric) {
  const Span cloud = Span::of_row(point_splits, row_of_index(query_splits, num_clouds, row));
  const Real* point = queries + 3 * row;
  return {point[0], point[1], point[2], cloud, i32(excluded), int(metric)};
}

template <class Real>
struct Child {
  Rank<Real> nearest;
  Real farthest;  // A score that none of its points exceeds.
  i32 share;      // How many of its points are in the query's cloud.
};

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

// The nearest of the `wanted` lanes. On a tie, a shared node comes last: its box may hold the
// query although its own points are far away. Otherwise the lower index comes first.
template <class Real>
__device__ inline int most_promising(Rank<Real> rank, u32 wanted, const Node<Real>& node) {
  if (__popc(wanted) == 1) return first_lane(wanted);
  u32 tied = wanted & warp_ballot(rank.score == 0);  // Mostly a box holds the query.
  if (!tied) tied = wanted & warp_ballot(rank.score == warp_min(rank.score));
  if (__popc(tied) == 1) return first_lane(tied);
  if (const u32 unshared = warp_ballot(tied >> lane_index() & 1 && !node.is_shared())) {
    tied = unshared;
  }
  // Equal points lie in the order of their indices, so the first lane mostly wins at once.
  int lane = first_lane(tied);
  while (tied &= warp_ballot(rank.index < warp_broadcast(rank.index, lane))) lane = first_lane(tied);
  return lane;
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
    const u32 wanted = warp_ballot(child < row.bound);
    if (!wanted) return -1;
    const int lane = most_promising(child, wanted, node);
    if (lane == lane_index()) child = Rank<Real>::last();
    return lane;
  }

  __device__ void offer(const Member<Real>& point) {
    Rank<Real> pair = Rank<Real>::last();
    if (point.present() && point.index() != query.excluded) {
      const Real dx = point.at(0) - query.x, dy = point.at(1) - query.y, dz = point.at(2) - query.z;
      pair = {offset_score(dx, dy, dz, query.metric), point.index()};
    }
    row.offer(pair);
  }
};

template <class Real, class Row>
__device__ __forceinline__ void walk(const Tree<Real>& tree, const Query<Real>& query, Row& row) {
  NearestFirst<Real, Row> collector{query, row};
  walk_tree(tree, query.cloud, collector);
}

// Counts the pairs within the limit, until there are enough.
template <class Real>
struct Tally {
  Rank<Real> bound;
  i64 missing;

  __device__ Rank<Real> admit(Child<Real> child) {
    const bool is_inside = child.farthest <= bound.score;
    add(warp_sum(is_inside ? child.share : 0));
    return is_inside ? Rank<Real>::last() : child.nearest;
  }

  __device__ void offer(Rank<Real> pair) { add(__popc(warp_ballot(pair < bound))); }

  __device__ void add(i32 pairs) {
    missing -= pairs;
    if (missing <= 0) bound.score = -1;  // Nothing precedes this.
  }
};

// A sorted row of at most 32 pairs, one in each lane's registers.
template <class Real>
struct ShortRow {
  Rank<Real> bound;
  Rank<Real> mine;
  i32 length;

  // Sorting and merging a whole leaf takes as many shuffles as inserting this many pairs.
  static constexpr int MOST_INSERTED = 10;

  __device__ Rank<Real> admit(Child<Real> child) const { return child.nearest; }

  __device__ void offer(Rank<Real> pair) {
    const u32 accepted = warp_ballot(pair < bound);
    if (!accepted) return;
    if (__popc(accepted) > MOST_INSERTED) merge(pair);
    else for (u32 rest = accepted; rest; rest &= rest - 1) insert(pair.of_lane(first_lane(rest)));
    bound = mine.of_lane(length - 1);
  }

  __device__ void insert(Rank<Real> entering) {
    const Rank<Real> below = mine.of_lane(greater(lane_index() - 1, 0));
    if (entering < mine) mine = lane_index() > 0 && entering < below ? below : entering;
  }

  // A bitonic network: against a descending run, the lesser of each lane are the 32 lowest.
  __device__ void merge(Rank<Real> pair) {
#pragma unroll
    for (int run = 2; run <= WARP_SIZE; run *= 2) {
      pair = sort_bitonic(pair, run, lane_index() & run);
    }
    mine = sort_bitonic(lesser(mine, pair), WARP_SIZE, true);
  }

  // Sorts each aligned `run` of lanes whose pairs first rise and then fall, or the reverse.
  __device__ static Rank<Real> sort_bitonic(Rank<Real> pair, int run, bool ascending) {
#pragma unroll
    for (int distance = run / 2; distance > 0; distance /= 2) {
      const Rank<Real> other = pair.of_lane(lane_index() ^ distance);
      const bool takes_lesser = ascending == !(lane_index() & distance);
      if ((other < pair) == takes_lesser) pair = other;
    }
    return pair;
  }
};

// A sorted row of any length, kept in the output. A leaf's pairs are merged in together.
template <class Real, class Index>
struct LongRow {
  Rank<Real> bound;
  Real* scores;
  Index* indices;
  Rank<Real>* entering;  // The warp's 32 entries of shared memory.
  i64 length, filled;

  __device__ Rank<Real> admit(Child<Real> child) const { return child.nearest; }

  __device__ Rank<Real> operator[](i64 slot) const { return {scores[slot], i32(indices[slot])}; }

  __device__ void store(i64 slot, Rank<Real> pair) {
    if (slot >= length) return;
    scores[slot] = pair.score;
    indices[slot] = pair.index;
  }

  template <class Sorted>
  __device__ static i64 count_before(const Sorted& sorted, i64 size, Rank<Real> pair) {
    i64 begin = 0;
    while (begin < size) {
      const i64 middle = (begin + size) / 2;
      if (sorted[middle] < pair) begin = middle + 1;
      else size = middle;
    }
    return begin;
  }

  __device__ void offer(Rank<Real> pair) {
    const bool is_accepted = pair < bound;
    const u32 accepted = warp_ballot(is_accepted);
    if (!accepted) return;
    int new_before = 0;
    for (u32 rest = accepted; rest; rest &= rest - 1) {
      new_before += pair.of_lane(first_lane(rest)) < pair;
    }
    if (is_accepted) entering[new_before] = pair;
    const i64 old_before = is_accepted ? count_before(*this, filled, pair) : filled;
    __syncwarp();
    make_room(warp_min(old_before), __popc(accepted));
    if (is_accepted) store(old_before + new_before, pair);
    __syncwarp();
    filled = lesser(filled + __popc(accepted), length);
    if (filled == length) bound = (*this)[length - 1];
  }

  // Moves the pairs from slot `first` on towards the end, last first, so none is overwritten.
  __device__ void make_room(i64 first, int num_entering) {
    for (i64 end = filled; end > first; end -= WARP_SIZE) {
      const i64 slot = end - WARP_SIZE + lane_index();
      const Rank<Real> pair = (*this)[greater(slot, first)];
      __syncwarp();
      if (slot >= first) store(slot + count_before(entering, num_entering, pair), pair);
      __syncwarp();
    }
  }
};

// `limit_stride` is 0 for one limit and 1 for one per query.
template <class Real>
__global__ void count_nearest(TREE_PARAMETERS(Real), const i64* point_splits,
                              const Real* queries, i64 num_queries, const i64* query_splits,
                              i64 num_clouds, const Real* limits, i64 limit_stride, i64 metric,
                              bool exclude_self, i64 k, i64* counts) {
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const Tree<Real> tree = TREE_FROM_PARAMETERS;
  const Query<Real> query =
      load_query(queries, row, query_splits, point_splits, num_clouds, -1, metric);
  // A point is within any limit of itself, so it is counted and then taken off.
  Tally<Real> tally{{limits[row * limit_stride], I32_MAX}, k + exclude_self};
  if (tally.bound.score == infinity<Real>()) tally.add(query.cloud.stop - query.cloud.start);
  else walk(tree, query, tally);
  if (lane_index() == 0) counts[row] = k - greater(tally.missing, i64(0));
}

// Row i leaves out the point `first_excluded + i`, unless `first_excluded` is negative.
template <class Real, class Index>
__global__ void fill_nearest(TREE_PARAMETERS(Real), const i64* point_splits,
                             const Real* queries, i64 num_queries, const i64* query_splits,
                             i64 num_clouds, const Real* limits, i64 limit_stride, i64 metric,
                             i64 first_excluded, const i64* row_splits, Index* indices,
                             Real* scores) {
  __shared__ Rank<Real> entering[BLOCK_SIZE];
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const i64 first = row_splits[row], length = row_splits[row + 1] - first;
  if (length == 0) return;
  const Tree<Real> tree = TREE_FROM_PARAMETERS;
  const i64 excluded = first_excluded < 0 ? -1 : first_excluded + row;
  const Query<Real> query =
      load_query(queries, row, query_splits, point_splits, num_clouds, excluded, metric);
  const Rank<Real> limit{limits[row * limit_stride], I32_MAX};
  if (length > WARP_SIZE) {
    Rank<Real>* own = entering + warp_in_block() * WARP_SIZE;
    LongRow<Real, Index> found{limit, scores + first, indices + first, own, length, 0};
    walk(tree, query, found);
    return;
  }
  ShortRow<Real> found{limit, limit, i32(length)};
  walk(tree, query, found);
  if (lane_index() < length) {
    indices[first + lane_index()] = found.mine.index;
    scores[first + lane_index()] = found.mine.score;
  }
}
