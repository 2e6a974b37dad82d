// From neighbours' coordinates to their shape, by the steps of protocol/local_geometry.py.
//
// Every sum is exact, so lanes may share a neighbourhood in any way. Arrays are indexed only in
// unrolled loops, which keeps them in registers.
#pragma once
#include "grid.cuh"

// As in the protocol.
constexpr int SWEEPS = 4;
constexpr double TINY = 0x1p-1022, NEGLIGIBLE = 0x1p-20, SUM_ERROR = 0x1p-48, LEVEL = 1e-6;

// Of the neighbours scaled by 1 / side. `off[r]` couples the two axes other than r.
struct Covariance {
  double diagonal[3], off[3];
  double count, side, rounding;
};

// `for_each(visit)` calls `visit(point)` for this thread's share of at least one neighbour, twice.
// `combine(value, operation)` folds a value over the threads that share them.
template <class Real, class ForEach, class Combine>
__device__ inline Covariance measure(ForEach for_each, Combine combine) {
  const auto add = [](auto a, auto b) { return a + b; };
  const Real far = infinity<Real>();
  Real lows[3] = {far, far, far}, highs[3] = {-far, -far, -far};
  i32 count = 0;
  for_each([&](const Point<Real>& point) {
    const Real place[3] = {point.x, point.y, point.z};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      lows[axis] = lesser(lows[axis], place[axis]);
      highs[axis] = greater(highs[axis], place[axis]);
    }
    ++count;
  });
  double low[3], side = TINY, largest = 0;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    low[axis] = combine(lows[axis], [](Real a, Real b) { return lesser(a, b); });
    const double high = combine(highs[axis], [](Real a, Real b) { return greater(a, b); });
    side = greater(side, high - low[axis]);
    largest = greater(largest, greater(high, -low[axis]));
  }

  const double n = combine(count, add), scale = 1 / side, share = 1 / n;
  double sums[3] = {}, squares[3] = {}, products[3] = {};
  for_each([&](const Point<Real>& point) {
    const double place[3] = {(point.x - low[0]) * scale, (point.y - low[1]) * scale,
                             (point.z - low[2]) * scale};
#pragma unroll
    for (int r = 0; r < 3; ++r) {
      sums[r] += (place[r] + n) - n;
      squares[r] += (place[r] * place[r] + n) - n;
      products[r] += (place[(r + 1) % 3] * place[(r + 2) % 3] + n) - n;
    }
  });
  const double center[3] = {combine(sums[0], add) * share, combine(sums[1], add) * share,
                            combine(sums[2], add) * share};
  const double epsilon = sizeof(Real) == sizeof(float) ? 0x1p-23 : 0x1p-52;
  Covariance found = {{}, {}, n, side, largest * epsilon * scale};
#pragma unroll
  for (int r = 0; r < 3; ++r) {
    found.diagonal[r] = combine(squares[r], add) * share - center[r] * center[r];
    found.off[r] = combine(products[r], add) * share - center[(r + 1) % 3] * center[(r + 2) % 3];
  }
  return found;
}

__device__ inline void turn(double& a, double& b, double cosine, double sine) {
  const double turned_a = cosine * a - sine * b;
  b = sine * a + cosine * b;
  a = turned_a;
}

// Turns the diagonal into the eigenvalues, and the identity in `vectors` into their vectors.
__device__ inline void diagonalise(double (&diagonal)[3], double (&off)[3],
                                   double (&vectors)[3][3]) {
#pragma unroll 1
  for (int sweep = 0; sweep < SWEEPS; ++sweep) {
#pragma unroll
    for (int r = 0; r < 3; ++r) {
      const int p = (r + 1) % 3, q = (r + 2) % 3;
      const double coupling = (off[r] + NEGLIGIBLE) - NEGLIGIBLE;
      const double half_gap = (diagonal[q] - diagonal[p]) * 0.5;
      const double length = sqrt(half_gap * half_gap + coupling * coupling) + TINY;
      const double tangent = coupling / (half_gap < 0 ? half_gap - length : half_gap + length);
      const double cosine = 1 / sqrt(tangent * tangent + 1), sine = tangent * cosine;
      diagonal[p] -= tangent * coupling;
      diagonal[q] += tangent * coupling;
      off[r] = 0;
      turn(off[q], off[p], cosine, sine);
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) turn(vectors[p][axis], vectors[q][axis], cosine, sine);
    }
  }
}

// Writes one row of each result.
template <class Real>
__device__ inline void solve(Covariance found, i64 row, Real* eigenvalues, Real* normals,
                             i64* counts) {
  double vectors[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  diagonalise(found.diagonal, found.off, vectors);
  const double a = found.diagonal[0], b = found.diagonal[1], c = found.diagonal[2];
  const auto of_least = [&](int axis) {
    return c < lesser(a, b) ? vectors[2][axis] : b < a ? vectors[1][axis] : vectors[0][axis];
  };
  const double normal[3] = {of_least(0), of_least(1), of_least(2)};
  const double least = greater(0.0, lesser(lesser(a, b), c));
  const double middle = greater(0.0, greater(lesser(a, b), lesser(greater(a, b), c)));
  const double variances[3] = {greater(0.0, greater(greater(a, b), c)), middle, least};
  const double doubt = found.rounding * (sqrt(middle) + sqrt(least));
  const bool is_clear = middle - least > found.count * SUM_ERROR + doubt;
  const double deciding =
      fabs(normal[2]) > LEVEL ? normal[2] : fabs(normal[1]) > LEVEL ? normal[1] : normal[0];
  const double sign = deciding < 0 ? -1 : 1;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    eigenvalues[3 * row + axis] = Real(variances[axis] * found.side * found.side);
    normals[3 * row + axis] = Real(is_clear ? normal[axis] * sign + 0.0 : 0.0);
  }
  counts[row] = i64(found.count);
}
