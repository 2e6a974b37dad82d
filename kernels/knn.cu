// The k nearest points. A warp owns one query and its row, and walks the tree of knn_tree.cuh
// depth first: its lanes test the 32 children of a node, or the 32 points of a leaf, at once.
//
// Rounding is monotone, so the score of the gap between a query and a box is at most the score of
// any point in the box. Skipping boxes by it, and by their lowest index on a tie, loses nothing.
// Every branch around a warp_* call depends only on values that all lanes share.
#include "knn_tree.cuh"
#include "scores.cuh"

// A pair's place in a row. For a node, a place that none of its points precedes.
template <class Real>
struct Rank {
  Real score;
  i32 index;

  __device__ static Rank last() { return {infinity<Real>(), I32_MAX}; }

  __device__ bool operator<(const Rank& other) const {
    return score < other.score || (score == other.score && index < other.index);
  }

  __device__ Rank of_lane(int lane) const {
    return {warp_broadcast(score, lane), warp_broadcast(index, lane)};
  }
};

template <class Real>
struct Tree {
  const Real* coordinates;  // (3, num_points)
  const i32* indices;
  const Real* boxes;  // (6, nodes): the low corner, then the high one
  const i32* lowest_indices;
  i64 num_points;
};

template <class Real>
struct Query {
  Real x, y, z;
  i32 start, stop;  // The positions of its cloud.
  i32 excluded;     // An index, or -1.
  int metric;
};

template <class Real>
__device__ inline Query<Real> load_query(const Real* queries, i64 row, const i64* query_splits,
                                         const i64* point_splits, i64 num_clouds, i64 excluded,
                                         i64 metric) {
  const i64 cloud = row_of_index(query_splits, num_clouds, row);
  const Real* point = queries + 3 * row;
  const i32 start = i32(point_splits[cloud]), stop = i32(point_splits[cloud + 1]);
  return {point[0], point[1], point[2], start, stop, i32(excluded), int(metric)};
}

__device__ inline int first_lane(u32 ballot) { return __ffs(ballot) - 1; }

// The pair for this lane's point of a leaf.
template <class Real>
__device__ inline Rank<Real> rank_point(const Tree<Real>& tree, const Query<Real>& query,
                                        i32 leaf) {
  const i64 position = i64(leaf) * WARP_SIZE + lane_index();
  if (position < query.start || position >= query.stop) return Rank<Real>::last();
  const i32 index = tree.indices[position];
  if (index == query.excluded) return Rank<Real>::last();
  const Real* x = tree.coordinates + position;
  const i64 stride = tree.num_points;
  return {offset_score(x[0] - query.x, x[stride] - query.y, x[2 * stride] - query.z, query.metric),
          index};
}

template <class Real>
struct Child {
  Rank<Real> nearest;
  Real farthest;  // A score that none of its points exceeds.
  i32 share;      // How many of its points are in the query's cloud.
};

// This lane's child of `parent`, a node of `level + 1`.
template <class Real>
__device__ inline Child<Real> measure_child(const Tree<Real>& tree, const Query<Real>& query,
                                            int level, i32 parent, i64 num_nodes) {
  const i64 node = i64(parent) * WARP_SIZE + lane_index();
  const i64 share = lesser((node + 1) << span_bits(level), i64(query.stop)) -
                    greater(node << span_bits(level), i64(query.start));
  if (share <= 0) return {Rank<Real>::last(), 0, 0};
  const i64 slot = level_start(tree.num_points, level) + node;
  const Real point[3] = {query.x, query.y, query.z};
  Real gap[3], reach[3];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const Real below = tree.boxes[axis * num_nodes + slot] - point[axis];
    const Real above = point[axis] - tree.boxes[(3 + axis) * num_nodes + slot];
    gap[axis] = greater(greater(below, above), Real(0));
    reach[axis] = lesser(below, above);
  }
  return {{offset_score(gap[0], gap[1], gap[2], query.metric), tree.lowest_indices[slot]},
          offset_score(reach[0], reach[1], reach[2], query.metric),
          i32(share)};
}

// Whether a node also holds points of other clouds, which stretch its box.
template <class Real>
__device__ inline bool is_shared(const Tree<Real>& tree, const Query<Real>& query, int level,
                                 i64 node) {
  const i64 stop = lesser((node + 1) << span_bits(level), tree.num_points);
  return node << span_bits(level) < query.start || stop > query.stop;
}

// The nearest of the `wanted` lanes. On a tie, a shared node comes last: its box may hold the
// query although its own points are far away. Otherwise the lower index comes first.
template <class Real>
__device__ inline int most_promising(Rank<Real> rank, u32 wanted, bool shared) {
  if (__popc(wanted) == 1) return first_lane(wanted);
  u32 tied = wanted & warp_ballot(rank.score == warp_min(rank.score));
  if (__popc(tied) == 1) return first_lane(tied);
  if (const u32 unshared = tied & warp_ballot(!shared)) tied = unshared;
  const i32 index = tied >> lane_index() & 1 ? rank.index : I32_MAX;
  return first_lane(warp_ballot(index == warp_min(index)));
}

// Offers `row` the leaves that may hold a pair before `row.bound`, nearer children first.
// `pending` has this thread's unvisited child at each level, BLOCK_SIZE entries apart.
template <class Real, class Row>
__device__ inline void walk(const Tree<Real>& tree, const Query<Real>& query, Rank<Real>* pending,
                            Row& row) {
  const i64 num_nodes = level_start(tree.num_points, TREE_LEVELS);
  int top = 0;
  while (i64(query.start ^ (query.stop - 1)) >> span_bits(top + 1)) ++top;
  int level = top;
  i32 parent = i32(i64(query.start) >> span_bits(top + 1));
  bool descended = true;
  while (level <= top) {
    Rank<Real>& child = pending[level * BLOCK_SIZE];
    if (descended) child = row.admit(measure_child(tree, query, level, parent, num_nodes));
    const u32 wanted = warp_ballot(child < row.bound);
    descended = wanted && level > 0;
    if (!wanted) {
      ++level;
      parent /= WARP_SIZE;
      continue;
    }
    const bool shared = is_shared(tree, query, level, i64(parent) * WARP_SIZE + lane_index());
    const int lane = most_promising(child, wanted, shared);
    if (lane == lane_index()) child = Rank<Real>::last();
    const i32 node = parent * WARP_SIZE + lane;
    if (descended) {
      --level;
      parent = node;
    } else {
      row.offer(rank_point(tree, query, node));
    }
  }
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
__global__ void count_nearest(const Real* coordinates, const i32* tree_indices, const Real* boxes,
                              const i32* lowest_indices, i64 num_points, const i64* point_splits,
                              const Real* queries, i64 num_queries, const i64* query_splits,
                              i64 num_clouds, const Real* limits, i64 limit_stride, i64 metric,
                              bool exclude_self, i64 k, i64* counts) {
  __shared__ Rank<Real> pending[TREE_LEVELS * BLOCK_SIZE];
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const Tree<Real> tree{coordinates, tree_indices, boxes, lowest_indices, num_points};
  const Query<Real> query =
      load_query(queries, row, query_splits, point_splits, num_clouds, -1, metric);
  // A point is within any limit of itself, so it is counted and then taken off.
  Tally<Real> tally{{limits[row * limit_stride], I32_MAX}, k + exclude_self};
  if (tally.bound.score == infinity<Real>()) tally.add(query.stop - query.start);
  else if (query.start < query.stop) walk(tree, query, pending + threadIdx.x, tally);
  if (lane_index() == 0) counts[row] = k - greater(tally.missing, i64(0));
}

// Row i leaves out the point `first_excluded + i`, unless `first_excluded` is negative.
template <class Real, class Index>
__global__ void fill_nearest(const Real* coordinates, const i32* tree_indices, const Real* boxes,
                             const i32* lowest_indices, i64 num_points, const i64* point_splits,
                             const Real* queries, i64 num_queries, const i64* query_splits,
                             i64 num_clouds, const Real* limits, i64 limit_stride, i64 metric,
                             i64 first_excluded, const i64* row_splits, Index* indices,
                             Real* scores) {
  __shared__ Rank<Real> pending[TREE_LEVELS * BLOCK_SIZE];
  __shared__ Rank<Real> entering[BLOCK_SIZE];
  const i64 row = warp_index();
  if (row >= num_queries) return;
  const i64 first = row_splits[row], length = row_splits[row + 1] - first;
  if (length == 0) return;
  const Tree<Real> tree{coordinates, tree_indices, boxes, lowest_indices, num_points};
  const i64 excluded = first_excluded < 0 ? -1 : first_excluded + row;
  const Query<Real> query =
      load_query(queries, row, query_splits, point_splits, num_clouds, excluded, metric);
  const Rank<Real> limit{limits[row * limit_stride], I32_MAX};
  if (length > WARP_SIZE) {
    Rank<Real>* own = entering + warp_in_block() * WARP_SIZE;
    LongRow<Real, Index> found{limit, scores + first, indices + first, own, length, 0};
    walk(tree, query, pending + threadIdx.x, found);
    return;
  }
  ShortRow<Real> found{limit, limit, i32(length)};
  walk(tree, query, pending + threadIdx.x, found);
  if (lane_index() < length) {
    indices[first + lane_index()] = found.mine.index;
    scores[first + lane_index()] = found.mine.score;
  }
}
