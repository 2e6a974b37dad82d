// What a warp keeps of the pairs that a search offers for one query, 32 at a time. They come from
// a walk of the tree or from a scan of the cloud, and nothing here knows how a score is computed.
// The whole warp calls a collector's members:
//
//   Rank<Real> bound                  Only pairs before it are wanted.
//   void offer(Rank<Real>)            Each lane's pair, or `Rank::last()`.
//   bool is_done()                    For a scan: whether it may stop.
//   Rank<Real> admit(Child<Real>)     For a walk: a node's place, or `last()` if it is dealt with.
//
// Every branch around a warp_* call depends only on values that all lanes share.
#pragma once
#include "kdtree.cuh"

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
struct Child {
  Rank<Real> nearest;
  Real farthest;  // A score that none of its points exceeds.
  i32 share;      // How many of its points are in the query's cloud.
};

// Offers each point but `excluded`, in ascending index, with `score(index)`. A score that is not a
// number counts as infinite, so that an infinite limit accepts every point, as the count assumes.
template <class Real, class Score, class Collector>
__device__ __forceinline__ void scan_cloud(Span cloud, i32 excluded, Score score,
                                           Collector& collector) {
  const u32 last = cloud.stop - 1;
#pragma unroll 1
  for (u32 first = cloud.start; first < u32(cloud.stop) && !collector.is_done();
       first += WARP_SIZE) {
    const u32 index = first + lane_index();
    const Rank<Real> pair{fmin(score(lesser(index, last)), infinity<Real>()), i32(index)};
    collector.offer((index <= last) & (index != u32(excluded)) ? pair : Rank<Real>::last());
  }
}

// The nearest of the `wanted` lanes. On a tie, a shared node comes last: its box may hold the
// query although its own points are far away. Otherwise the lower index comes first.
template <class Key, class Real>
__device__ inline int most_promising(Rank<Key> rank, u32 wanted, const Node<Real>& node) {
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

// A walk's next lane: the most promising child before `bound`, which is then struck out. Or -1.
template <class Key, class Real>
__device__ __forceinline__ int take_most_promising(Rank<Key>& child, Rank<Key> bound,
                                                   const Node<Real>& node) {
  const u32 wanted = warp_ballot(child < bound);
  if (!wanted) return -1;
  const int lane = most_promising(child, wanted, node);
  if (lane == lane_index()) child = Rank<Key>::last();
  return lane;
}

// A row of the result. `scores` may be null, unless the row is to hold the nearest.
template <class Real, class Index>
struct OutputRow {
  Index* indices;
  Real* scores;
  i32 length;

  __device__ OutputRow(const i64* row_splits, i64 row, Index* all_indices, Real* all_scores)
      : indices(all_indices + row_splits[row]),
        scores(all_scores ? all_scores + row_splits[row] : nullptr),
        length(i32(row_splits[row + 1] - row_splits[row])) {}
};

// The first pairs within the limit, in the order of their offers, until the row is full.
template <class Real, class Index>
struct FirstPairs {
  Rank<Real> bound;
  OutputRow<Real, Index> row;
  i32 filled;

  __device__ bool is_done() const { return filled >= row.length; }

  __device__ void offer(Rank<Real> pair) {
    const bool takes = pair < bound;
    const u32 takers = warp_ballot(takes);
    const i32 place = filled + rank_in_ballot(takers);
    filled += __popc(takers);
    if (!takes || place >= row.length) return;
    row.indices[place] = pair.index;
    if (row.scores) row.scores[place] = pair.score;
  }
};

// Counts the pairs within the limit, until there are enough.
template <class Real>
struct Tally {
  Rank<Real> bound;
  i64 missing;

  __device__ bool is_done() const { return missing <= 0; }

  __device__ Rank<Real> admit(Child<Real> child) {
    const bool is_inside = child.farthest <= bound.score;
    add(warp_sum(is_inside ? child.share : 0));
    return is_inside ? Rank<Real>::last() : child.nearest;
  }

  __device__ void offer(Rank<Real> pair) { add(__popc(warp_ballot(pair < bound))); }

  __device__ void add(i32 pairs) {
    missing -= pairs;
    if (is_done()) bound.score = -1;  // Nothing precedes this.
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

  __device__ bool is_done() const { return false; }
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

  __device__ bool is_done() const { return false; }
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
    make_room(warp_min(old_before), __popc(accepted));
    if (is_accepted) store(old_before + new_before, pair);
    __syncwarp();
    filled = lesser(filled + __popc(accepted), length);
    if (filled == length) bound = (*this)[length - 1];
  }

  // Moves the pairs from slot `first` on towards the end, last first, so none is overwritten. Its one
  // barrier also ends all earlier reads of the row. Where nothing moves, only unread slots change.
  __device__ void make_room(i64 first, int num_entering) {
    for (i64 end = filled; end > first; end -= WARP_SIZE) {
      const i64 slot = end - WARP_SIZE + lane_index();
      const Rank<Real> pair = (*this)[greater(slot, first)];
      __syncwarp();
      if (slot >= first) store(slot + count_before(entering, num_entering, pair), pair);
    }
  }
};

// Fills `row`, which is not empty, with the nearest pairs that `search(collector)` offers. Should
// they be too few, since the points were changed after the tree was built, `spare` fills the rest.
template <class Real, class Index, class Search>
__device__ __forceinline__ void collect_nearest(OutputRow<Real, Index> row, Real limit, i32 spare,
                                                Search search) {
  __shared__ Rank<Real> entering[BLOCK_SIZE];
  const Rank<Real> bound{limit, I32_MAX};
  const int lane = lane_index();
  if (row.length > WARP_SIZE) {
    Rank<Real>* own = entering + warp_in_block() * WARP_SIZE;
    LongRow<Real, Index> found{bound, row.scores, row.indices, own, row.length, 0};
    search(found);
    for (i64 slot = found.filled + lane; slot < row.length; slot += WARP_SIZE) {
      found.store(slot, {limit, spare});
    }
    return;
  }
  ShortRow<Real> found{bound, bound, row.length};
  search(found);
  if (lane < row.length) {
    row.indices[lane] = found.mine.index == I32_MAX ? spare : found.mine.index;
    row.scores[lane] = found.mine.score;
  }
}
