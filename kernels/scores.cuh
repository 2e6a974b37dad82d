// The left-hand side of the distance test. It never falls as an offset grows, even as rounded.
#pragma once
#include "common.cuh"

constexpr i32 METRIC_L2 = 0, METRIC_L1 = 1, METRIC_LINF = 2;  // Positions in METRICS.

template <class Real>
__device__ inline Real offset_score(Real dx, Real dy, Real dz, i32 metric) {
  if (metric == METRIC_L2) return (dx * dx + dy * dy) + dz * dz;
  const Real x = fabs(dx), y = fabs(dy), z = fabs(dz);
  return metric == METRIC_L1 ? (x + y) + z : greater(greater(x, y), z);
}
