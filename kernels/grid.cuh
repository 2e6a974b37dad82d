// Points sorted by grid cell, and how a warp visits the candidates of a query.
//
// A key packs (cloud, x, y, z), so the 27 cells around one are 9 runs of the sorted points. Over
// the same order lie bounding boxes of 32, 32^2 and 32^3 consecutive points, by which a query in a
// crowded place skips, or accepts, many points at once. A kernel on the grid looks like this:
//
//   template <class Real>
//   __global__ void example(GRID_PARAMETERS(Real), Real limit) {
//     const Grid<Real> grid = GRID_FROM_PARAMETERS(Real);
//     for_each_query(grid, grid.sorted, [&](i32 position, Point<Real> query, const Runs& runs) {
//       const Ball<Real> ball{query, limit, METRIC_L2};
//       for_each_neighbor(grid, runs, ball, [&](i32 at, Point<Real> point, bool accepted) {});
//     });
//   }
//
// Launch it with `*grid.arguments` and `warps=grid.sorted.num_warps`.
#pragma once
#include "common.cuh"
#include "scores.cuh"

// One aligned load in float32, two in float64. `row` is where the point is in the input.
template <class Real>
struct alignas(16) Point {
  Real x, y, z;
  i32 row;
};

template <class Real>
struct Box {
  Point<Real> low, high;
};

template <class Real>
__device__ inline Point<Real> load_point(const Real* points, i64 row) {
  return {points[3 * row], points[3 * row + 1], points[3 * row + 2], i32(row)};
}

// The distance test.

template <class Real>
__device__ inline Real pair_score(const Point<Real>& a, const Point<Real>& b, i32 metric) {
  return offset_score(a.x - b.x, a.y - b.y, a.z - b.z, metric);
}

// What a query accepts. Rounding is monotone, so no point of a box scores below the box's nearest
// place or above its farthest corner: both box tests agree exactly with the test of each point.
template <class Real>
struct Ball {
  Point<Real> center;
  Real limit;
  i32 metric;

  __device__ bool accepts(const Point<Real>& point) const {
    return pair_score(point, center, metric) <= limit;
  }

  __device__ bool touches(const Box<Real>& box) const {
    const auto gap = [](Real low, Real high, Real at) {
      return greater(greater(low - at, at - high), Real(0));
    };
    return passes(box, gap);
  }

  __device__ bool encloses(const Box<Real>& box) const {
    return passes(box, [](Real low, Real high, Real at) { return greater(at - low, high - at); });
  }

  template <class Offset>
  __device__ bool passes(const Box<Real>& box, Offset offset) const {
    return offset_score(offset(box.low.x, box.high.x, center.x),
                        offset(box.low.y, box.high.y, center.y),
                        offset(box.low.z, box.high.z, center.z), metric) <= limit;
  }
};

// The grid.

constexpr int NUM_RUNS = 9;
constexpr int BOX_LEVELS = 3;
constexpr int LEVEL_BITS = 5;  // A box holds one box, or point, of the level below for each lane.
// Up to this many candidates, testing them all costs less than reading three levels of boxes.
constexpr i32 MAX_UNBOXED_CANDIDATES = 1024;
// Consecutive queries mostly share a cell, and so its runs. More would unbalance the warps.
constexpr int QUERIES_PER_WARP = 4;

// Points or queries in key order. A *position* is an index into this order.
template <class Real>
struct SortedPoints {
  const i64* keys;
  const Point<Real>* points;
  i32 count;

  __device__ SortedPoints(const i64* keys, const Real* packed, i32 count)
      : keys(keys), points(reinterpret_cast<const Point<Real>*>(packed)), count(count) {}
};

template <class Real>
struct Grid {
  SortedPoints<Real> sorted;
  const Box<Real>* boxes;  // Level 1, then 2, then 3.
  i32 bits;                // The width of each axis in a key.
};

#define GRID_PARAMETERS(Real)                                                                \
  const i64 *__restrict__ grid_keys, const Real *__restrict__ grid_points, i32 grid_count, \
      const Real *__restrict__ grid_boxes, i32 grid_bits
#define GRID_FROM_PARAMETERS(Real) \
  {{grid_keys, grid_points, grid_count}, reinterpret_cast<const Box<Real>*>(grid_boxes), grid_bits}

// Level 0 is the points themselves.
__device__ inline i32 boxes_in_level(i32 num_points, int level) {
  return ((num_points - 1) >> (LEVEL_BITS * level)) + 1;
}

__device__ inline i32 first_box_of_level(i32 num_points, int level) {
  i32 first = 0;
  for (int below = 1; below < level; ++below) first += boxes_in_level(num_points, below);
  return first;
}

// The key of the middle cell of a run. Each axis has spare cells at both ends, so nothing carries.
__device__ inline i64 key_of_run(i64 key, int run, i32 bits) {
  return key + (run / 3 - 1) * (i64(1) << 2 * bits) + (run % 3 - 1) * (i64(1) << bits);
}

// lower_bound over at least one key, in a third of its instructions. After the first probe, a power
// of two of answers is left, so all lanes take the same steps, and the last ones are constants.
__device__ inline i32 keys_below(const i64* keys, i32 count, i64 key) {
  constexpr i32 LONGEST_UNROLLED = 512;
  const i32 answers = 1 << (31 - __clz(count));
  const i64* first = keys[answers - 1] < key ? keys + (count - answers + 1) : keys;
  const auto probe = [&](i32 step) { first = first[step - 1] < key ? first + step : first; };
  const i32 unrolled = answers > LONGEST_UNROLLED ? LONGEST_UNROLLED : 0;
#pragma unroll 1
  for (i32 step = answers >> 1; step > unrolled; step >>= 1) probe(step);
  if (unrolled) {
#pragma unroll
    for (i32 step = LONGEST_UNROLLED; step > 0; step /= 2) probe(step);
  }
  return i32(first - keys);
}

// The candidates of one cell, held by a warp. They are numbered through the runs from 0 to `total`.
struct Runs {
  i32 edge;  // Lane 2r holds where run r begins, and lane 2r + 1 where it ends.
  i32 total;
  i32 first_candidate[NUM_RUNS];  // These two stay in registers: index them only when unrolled.
  i32 to_position[NUM_RUNS];

  __device__ i32 begin(int run) const { return warp_broadcast(edge, 2 * run); }
  __device__ i32 end(int run) const { return warp_broadcast(edge, 2 * run + 1); }

  __device__ i32 position(i32 candidate) const {
    i32 shift = to_position[0];
#pragma unroll
    for (int run = 1; run < NUM_RUNS; ++run) {
      if (candidate >= first_candidate[run]) shift = to_position[run];
    }
    return candidate + shift;
  }
};

__device__ inline Runs runs_from_edges(i32 edge) {
  Runs runs = {edge};
#pragma unroll
  for (int run = 0; run < NUM_RUNS; ++run) {
    runs.first_candidate[run] = runs.total;
    runs.to_position[run] = runs.begin(run) - runs.total;
    runs.total = runs.end(run) - runs.to_position[run];
  }
  return runs;
}

// Eighteen lanes search at once, one for each edge.
template <class Real>
__device__ inline Runs find_runs(const Grid<Real>& grid, i64 key) {
  const int lane = lane_index();
  i32 edge = 0;
  if (lane < 2 * NUM_RUNS) {
    const i64 edge_key = key_of_run(key, lane / 2, grid.bits) + (lane % 2 ? 2 : -1);
    edge = keys_below(grid.sorted.keys, grid.sorted.count, edge_key);
  }
  return runs_from_edges(edge);
}

// One of `num_pieces` equal pieces of the candidates, which follow each other in position.
__device__ inline Runs piece_of_runs(const Runs& runs, i64 piece, i64 num_pieces) {
  const i32 begin = runs.position(i32(runs.total * piece / num_pieces));
  const i32 end = runs.position(i32(runs.total * (piece + 1) / num_pieces));
  return runs_from_edges(lesser(greater(runs.edge, begin), end));
}

// The whole warp calls `search(position, query, runs_of_query)` for each of the queries that it
// owns. The last is a function, which finds a cell's runs only once, and only if it is called.
template <class Real, class Search>
__device__ inline void for_each_query_lazily(const Grid<Real>& grid,
                                             const SortedPoints<Real>& queries, Search search) {
  const i64 first = warp_index() * QUERIES_PER_WARP;
  if (first >= queries.count) return;
  const i32 end = lesser(i32(first) + QUERIES_PER_WARP, queries.count);
  i64 key = -1;
  Runs runs = {};
  for (i32 position = i32(first); position < end; ++position) {
    search(position, queries.points[position], [&]() -> const Runs& {
      if (queries.keys[position] != key) {
        key = queries.keys[position];
        runs = find_runs(grid, key);
      }
      return runs;
    });
  }
}

// The same, for `search(position, query, runs)`.
template <class Real, class Search>
__device__ inline void for_each_query(const Grid<Real>& grid, const SortedPoints<Real>& queries,
                                      Search search) {
  for_each_query_lazily(grid, queries, [&](i32 position, Point<Real> query, auto runs_of_query) {
    search(position, query, runs_of_query());
  });
}

// Goes through the positions [begin, end) by the boxes of one level, a box to a lane.
template <int LEVEL, class Real, class Opens, class Visit>
__device__ inline void descend(const Grid<Real>& grid, i32 begin, i32 end, Opens& opens,
                               Visit& visit) {
  if constexpr (LEVEL == 0) {
    visit(begin + lane_index(), begin + lane_index() < end);
  } else {
    constexpr int SHIFT = LEVEL_BITS * LEVEL;
    const Box<Real>* boxes = grid.boxes + first_box_of_level(grid.sorted.count, LEVEL);
    const auto edge_of = [&](i32 box) { return lesser(greater(box << SHIFT, begin), end); };
    for (i32 first = begin >> SHIFT; edge_of(first) < end; first += WARP_SIZE) {
      const i32 box = first + lane_index();
      const bool present = edge_of(box) < end;
      u32 opened = warp_ballot(present && opens(boxes[box], edge_of(box), edge_of(box + 1)));
      for (; opened; opened &= opened - 1) {
        const i32 next = first + __ffs(opened) - 1;
        descend<LEVEL - 1>(grid, edge_of(next), edge_of(next + 1), opens, visit);
      }
    }
  }
}

// Visits a cell's candidates in ascending position, 32 at a time.
//
// The whole warp calls `visit(position, present)`, which may therefore use ballots. A lane that is
// not `present` has no candidate, and must not read at its position.
//
// Only where there are many candidates, single lanes first call `opens(box, begin, end)`. The box
// bounds the candidates at positions [begin, end), and perhaps other points. If it returns false,
// they are not visited: they are of no interest, or it has dealt with them all at once.
template <class Real, class Opens, class Visit>
__device__ inline void for_each_candidate(const Grid<Real>& grid, const Runs& runs, Opens opens,
                                          Visit visit) {
  if (runs.total <= MAX_UNBOXED_CANDIDATES) {
#pragma unroll 1  // Most cells take a step or two.
    for (i32 first = 0; first < runs.total; first += WARP_SIZE) {
      const i32 candidate = first + lane_index();
      visit(runs.position(candidate), candidate < runs.total);
    }
    return;
  }
#pragma unroll 1
  for (int run = 0; run < NUM_RUNS; ++run) {
    const i32 begin = runs.begin(run);
    descend<BOX_LEVELS>(grid, begin, runs.end(run), opens, visit);
  }
}

// The whole warp calls `visit(position, point, accepted)` until every point of the ball has been
// `accepted` by one lane, in ascending position. Other lanes' arguments mean nothing.
template <class Real, class Visit>
__device__ inline void for_each_neighbor(const Grid<Real>& grid, const Runs& runs,
                                         const Ball<Real>& ball, Visit visit) {
  for_each_candidate(
      grid, runs, [&](const Box<Real>& box, i32, i32) { return ball.touches(box); },
      [&](i32 position, bool present) {
        const Point<Real> point = grid.sorted.points[present ? position : 0];
        visit(position, point, present & ball.accepts(point));  // No branch, so loads overlap.
      });
}

// How many points the ball accepts, in every lane. Enclosed boxes are counted without being opened.
template <class Real>
__device__ inline i32 count_in_ball(const Grid<Real>& grid, const Runs& runs,
                                    const Ball<Real>& ball) {
  i32 count = 0;
  for_each_candidate(
      grid, runs,
      [&](const Box<Real>& box, i32 begin, i32 end) {
        if (!ball.encloses(box)) return ball.touches(box);
        count += end - begin;
        return false;
      },
      [&](i32 position, bool present) {
        const Point<Real> point = grid.sorted.points[present ? position : 0];
        count += present & ball.accepts(point);
      });
  return warp_sum(count);
}
