// Queries in their own order, each with the span of the cloud that it searches.
#pragma once
#include "kdtree.cuh"
#include "scores.cuh"
#include "search.cuh"

template <class Real>
struct Query {
  Real x, y, z;
  Span cloud;
  Real limit;
  i32 metric;
  i32 excluded;  // An index, or -1.

  __device__ Real score(Real point_x, Real point_y, Real point_z) const {
    return offset_score(point_x - x, point_y - y, point_z - z, metric);
  }
};

template <class Real>
struct CloudQueries {
  const i64* point_splits;
  const Real* points;
  const i64* splits;
  i64 num_clouds;
  PairTest<Real> test;

  __device__ Query<Real> operator[](i64 row) const {
    const Span cloud = Span::of_row(point_splits, row_of_index(splits, num_clouds, row));
    const Real* point = points + 3 * row;
    return {point[0], point[1], point[2], cloud, test.limit(row), test.metric, test.excluded(row)};
  }
};

// The searched points' row splits, and then `cloud_queries` of search.py.
#define QUERY_PARAMETERS(Real)                                                          \
  const i64 *__restrict__ point_splits, const Real *__restrict__ query_points,          \
      i64 num_queries, const i64 *__restrict__ query_splits, i64 num_clouds, TEST_PARAMETERS(Real)
#define QUERIES_FROM_PARAMETERS \
  {point_splits, query_points, query_splits, num_clouds, TEST_FROM_PARAMETERS}
