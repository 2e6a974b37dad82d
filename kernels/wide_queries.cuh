// Queries of any width, and the rules by which a cap picks among their pairs.
#pragma once
#include "cloud_queries.cuh"
#include "collectors.cuh"
#include "priorities.cuh"

constexpr i32 KEEP_NEAREST = 0, KEEP_FIRST = 1, KEEP_RANDOM = 2;  // Positions in KEEPS.

// One of `count` points. Three columns are stored by rows, as a batch has them. More are stored by
// columns, so that a warp reads those of 32 points at once.
template <class Real>
struct Coordinates {
  const Real* first;
  i64 step;

  __device__ static Coordinates of(const Real* all, i64 count, i64 width, i64 index) {
    return {all + (width == 3 ? 3 * index : index), width == 3 ? 1 : count};
  }

  __device__ Real operator[](i32 axis) const { return first[axis * step]; }
};

template <class Real>
struct WideQuery {
  Coordinates<Real> point;
  i32 width;
  Span cloud;
  Real limit;
  i32 metric;
  i32 excluded;  // An index, or -1.

  __device__ WideQuery(const CloudQueries<Real>& all, i64 count, i64 num_columns, i64 row)
      : point(Coordinates<Real>::of(all.points, count, num_columns, row)),
        width(i32(num_columns)),
        cloud(Span::of_row(all.point_splits, row_of_index(all.splits, all.num_clouds, row))),
        limit(all.test.limit(row)),
        metric(all.test.metric),
        excluded(all.test.excluded(row)) {}

  // The score of `offset(axis)`, from left to right. One that is not a number counts as infinite.
  // A walk inlines this at every level, so unrolling there would take seconds to compile.
  template <int UNROLLED, class Offset>
  __device__ Real fold(Offset offset) const {
    Real score = 0;
    if (width == 3) {
      score = offset_score(offset(0), offset(1), offset(2), metric);
    } else {  // Always L2.
#pragma unroll UNROLLED
      for (i32 axis = 0; axis < width; ++axis) {
        const Real difference = offset(axis);
        score += difference * difference;
      }
    }
    return fmin(score, infinity<Real>());
  }

  template <int UNROLLED>
  __device__ Real score(Coordinates<Real> other) const {
    return fold<UNROLLED>([&](i32 axis) { return other[axis] - point[axis]; });
  }

  __device__ Real score(const Real* points, i64 num_points, i64 index) const {
    return score<4>(Coordinates<Real>::of(points, num_points, width, index));
  }
};

// Every rule keeps the lowest (key, index).
struct Keep {
  i32 rule;
  u64 seed;

  // Scores are never negative, so their bits order as they do.
  __device__ u64 of_score(double score) const {
    return rule == KEEP_NEAREST ? u64(__double_as_longlong(score)) : 0;
  }

  template <class Real>
  __device__ Rank<u64> rank(Rank<Real> pair, const WideQuery<Real>& query) const {
    if (!(pair < Rank<Real>{query.limit, I32_MAX})) return Rank<u64>::last();
    if (rule != KEEP_RANDOM) return {of_score(pair.score), pair.index};
    return {~default_priority(pair.index - query.cloud.start, seed), pair.index};
  }
};

// Fills a row with the lowest ranks that `search(collector)` offers, and scores them by `score(index)`.
template <class Real, class Index, class Search, class Score>
__device__ __forceinline__ void collect_kept(OutputRow<u64, Index> ranks, Real* scores, i32 spare,
                                             Search search, Score score) {
  collect_nearest(ranks, U64_MAX, spare, search);
  if (!scores) return;
  __syncwarp();
  for (i64 slot = lane_index(); slot < ranks.length; slot += WARP_SIZE) {
    scores[slot] = score(ranks.indices[slot]);
  }
}
