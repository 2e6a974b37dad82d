// Farthest-point sampling. A block owns one cloud and makes all its picks, with one barrier each.
//
// A point's distance, and whatever a node remembers, is only ever touched by one thread, so the
// warps exchange nothing but their farthest points.
#include "kdtree.cuh"
#include "scores.cuh"

constexpr int MAX_THREADS = 512;

template <class Real>
struct Point {
  Real x, y, z;
};

// A point and its squared distance to the nearest pick. By default it loses to every real point.
template <class Real>
struct Candidate {
  Real distance = 0;
  i32 index = I32_MAX;

  __device__ void offer(Candidate other) {
    if (other.distance > distance || (other.distance == distance && other.index < index)) {
      *this = other;
    }
  }
};

template <class Real>
__device__ inline Candidate<Real> warp_farthest(Candidate<Real> own) {
  const Real distance = warp_max(own.distance);
  return {distance, warp_min(own.distance == distance ? own.index : I32_MAX)};
}

// Rounds alternate between two buffers: a warp can run ahead by one barrier, but not by two.
template <class Real>
__device__ inline Candidate<Real> block_farthest(Candidate<Real> own, i64 round) {
  __shared__ Real distances[2][MAX_THREADS / WARP_SIZE];
  __shared__ i32 indices[2][MAX_THREADS / WARP_SIZE];
  own = warp_farthest(own);
  if (blockDim.x == WARP_SIZE) return own;
  const int buffer = round & 1, own_warp = warp_in_block();
  if (lane_index() == 0) {
    distances[buffer][own_warp] = own.distance;
    indices[buffer][own_warp] = own.index;
  }
  __syncthreads();
  const int warp = lane_index() % (blockDim.x / WARP_SIZE);
  return warp_farthest<Real>({distances[buffer][warp], indices[buffer][warp]});
}

template <class Real>
__device__ inline Real square_length(Real dx, Real dy, Real dz) {
  return offset_score(dx, dy, dz, METRIC_L2);
}

// Lowers a point's distance for a new pick. Before the first pick it holds nothing.
template <class Real>
__device__ inline Real approach(Real* distance, Point<Real> point, Point<Real> pick, bool first) {
  const Real square = square_length(point.x - pick.x, point.y - pick.y, point.z - pick.z);
  return *distance = first ? square : lesser(*distance, square);
}

template <class Real>
__device__ inline Point<Real> point_at(const Real* points, i64 index) {
  return {points[3 * index], points[3 * index + 1], points[3 * index + 2]};
}

// Fills the slots [begin, end). `update(pick, first)` applies a pick to the points of the calling
// thread and returns their farthest. All threads see the same picks, so they leave together.
template <class Real, class Update>
__device__ inline void make_picks(const Real* points, i64 pick, i64 begin, i64 end, i64* picks,
                                  Update update) {
  for (i64 slot = begin;; ++slot) {
    if (threadIdx.x == 0) picks[slot] = pick;
    if (slot + 1 == end) return;
    const Candidate<Real> own = update(point_at(points, pick), slot == begin);
    const Candidate<Real> next = block_farthest(own, slot);
    if (next.distance == 0) return;
    pick = next.index;
  }
}

// A thread owns every blockDim-th point of the cloud, and visits them all for each pick.
template <class Real>
__global__ void __launch_bounds__(MAX_THREADS)
    scan_clouds(const i64* clouds, const Real* __restrict__ points, const i64* row_splits,
                const i64* starts, const i64* pick_splits, Real* __restrict__ distances,
                i64* picks) {
  const i64 cloud = clouds[blockIdx.x];
  const i64 begin = row_splits[cloud], end = row_splits[cloud + 1];
  const auto update = [&](Point<Real> pick, bool first) {
    Candidate<Real> best;
    for (i64 index = begin + threadIdx.x; index < end; index += blockDim.x) {
      best.offer({approach(distances + index, point_at(points, index), pick, first), i32(index)});
    }
    return best;
  };
  make_picks(points, starts[cloud], pick_splits[cloud], pick_splits[cloud + 1], picks, update);
}

// One cloud's nodes on one level of the tree, and the farthest point that each remembers.
template <class Real>
struct Level {
  i32 first_node, last_node;
  const Real* boxes;
  i64 box_stride;
  Real* reaches;
  i32* farthest;

  __device__ Real gap(i32 node, int axis, Real coordinate) const {
    const Real below = boxes[axis * box_stride + node] - coordinate;
    const Real above = coordinate - boxes[(3 + axis) * box_stride + node];
    return greater(greater(below, above), Real(0));
  }

  // Each lane names a node and gets its farthest point after the pick. The whole warp calls
  // `enter(node)` for the nodes that may have changed. Rounding is monotone, so no point is nearer
  // to the pick than its node's box is.
  template <class Enter>
  __device__ Candidate<Real> update(i32 node, Point<Real> pick, bool first, Enter enter) const {
    Candidate<Real> best;
    bool stale = first_node <= node && node <= last_node;
    if (stale && !first) {
      best = {reaches[node], farthest[node]};
      stale = square_length(gap(node, 0, pick.x), gap(node, 1, pick.y), gap(node, 2, pick.z)) <
              best.distance;
    }
    for (u32 lanes = warp_ballot(stale); lanes; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const Candidate<Real> fresh = warp_farthest(enter(warp_broadcast(node, lane)));
      if (lane == lane_index()) best = fresh;
    }
    if (stale) {
      reaches[node] = best.distance;
      farthest[node] = best.index;
    }
    return best;
  }
};

// Uses the tree's two lowest levels: leaves of 32 points, and branches of 32 leaves. Branches are
// dealt to the warps in turn, since those near a pick are mostly consecutive. Within a warp, lane
// i owns leaf i of each branch and point i of each leaf. A node that two clouds share has a slot
// for each, at node + cloud.
template <class Real>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    walk_clouds(const i64* clouds, const Real* __restrict__ points, const i64* row_splits,
                const i64* starts, const i64* pick_splits, Real* __restrict__ distances, i64* picks,
                const Real* __restrict__ coordinates, const i32* __restrict__ indices,
                const Real* __restrict__ boxes, i64 num_points, Real* reaches, i32* farthest,
                i64 slots_per_level) {
  const i64 cloud = clouds[blockIdx.x];
  const i32 begin = row_splits[cloud], end = row_splits[cloud + 1];
  const auto level_of_cloud = [&](int level) {
    const i64 slots = level * slots_per_level + cloud;
    return Level<Real>{begin >> span_bits(level),
                       (end - 1) >> span_bits(level),
                       boxes + level_start(num_points, level),
                       level_start(num_points, TREE_LEVELS),
                       reaches + slots,
                       farthest + slots};
  };
  const Level<Real> leaves = level_of_cloud(0), branches = level_of_cloud(1);
  const i32 num_warps = blockDim.x / WARP_SIZE;

  const auto update = [&](Point<Real> pick, bool first) {
    const auto enter_leaf = [&](i32 leaf) -> Candidate<Real> {
      const i32 at = leaf * WARP_SIZE + lane_index();
      if (at < begin || at >= end) return {};
      const Real* x = coordinates + at;
      const Point<Real> point{x[0], x[num_points], x[2 * num_points]};
      return {approach(distances + at, point, pick, first), indices[at]};
    };
    const auto enter_branch = [&](i32 branch) {
      return leaves.update(branch * WARP_SIZE + lane_index(), pick, first, enter_leaf);
    };
    Candidate<Real> best;
    for (i32 branch = branches.first_node + warp_in_block(); branch <= branches.last_node;
         branch += num_warps * WARP_SIZE) {
      best.offer(branches.update(branch + num_warps * lane_index(), pick, first, enter_branch));
    }
    return best;
  };
  make_picks(points, starts[cloud], pick_splits[cloud], pick_splits[cloud + 1], picks, update);
}
