// Farthest-point sampling. A block owns one cloud and makes all its picks, with one barrier each.
//
// A point's distance, and whatever a node remembers, is only ever touched by one thread, so the
// warps exchange nothing but their farthest points.
#include "kdtree.cuh"
#include "per_cloud.cuh"
#include "scores.cuh"

constexpr int MAX_THREADS = 512;

// Who makes a cloud's picks. As in farthest_point_sample.py.
enum Way : u8 { NOBODY, SCANNING_WARP, SCANNING_BLOCK, WALKING_BLOCK };
// A single warp serves clouds of up to eight points a lane, so that many share a multiprocessor.
constexpr i64 WARP_CLOUD = 8 * WARP_SIZE;
constexpr int BAD_START = 4;

// One block plans all clouds, a thread to each. `words` start at zero, and get the number of picks,
// and a bit for each way that is taken and for a BAD_START.
__global__ void __launch_bounds__(WARP_SIZE* WARP_SIZE)
    plan_picks(const i64* __restrict__ row_splits, i64 num_clouds, const i64* each_wanted,
               i64 all_wanted, const i64* each_start, i64 all_start, i64 points_per_walk,
               i64 scans_per_build, i64* __restrict__ pick_splits, u8* __restrict__ ways,
               u64* words) {
  __shared__ i32 of_warp[2][WARP_SIZE];  // Two, as in block_farthest.
  const int warp = warp_in_block(), num_warps = blockDim.x / WARP_SIZE;
  i32 planned = 0;
  u32 seen = 0;
  for (i64 first = 0, buffer = 0; first < num_clouds; first += blockDim.x, buffer ^= 1) {
    const i64 cloud = first + threadIdx.x;
    i32 wanted = 0;
    if (cloud < num_clouds) {
      const i64 size = row_splits[cloud + 1] - row_splits[cloud];
      wanted = i32(lesser(of_cloud(each_wanted, all_wanted, cloud), size));
      Way way = size <= WARP_CLOUD ? SCANNING_WARP : SCANNING_BLOCK;
      if (size > points_per_walk && wanted > scans_per_build) way = WALKING_BLOCK;
      if (wanted == 0) way = NOBODY;
      ways[cloud] = way;
      seen |= 1u << way;
      if (size > 0 && of_cloud(each_start, all_start, cloud) >= size) seen |= 1u << BAD_START;
    }
    const i32 in_warp = warp_inclusive_sum(wanted);
    if (lane_index() == WARP_SIZE - 1) of_warp[buffer][warp] = in_warp;
    __syncthreads();
    const i32 sum = lane_index() < num_warps ? of_warp[buffer][lane_index()] : 0;
    const i32 before = warp_sum(lane_index() < warp ? sum : 0);
    if (cloud < num_clouds) pick_splits[cloud + 1] = planned + before + in_warp;
    planned += warp_sum(sum);
  }
  seen = warp_reduce(seen, [](u32 a, u32 b) { return a | b; });
  if (lane_index() == 0) atomicOr(words + 1, u64(seen));
  if (threadIdx.x == 0) pick_splits[0] = 0, words[0] = planned;
}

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

// What both kernels take first. A block leaves at once unless its cloud goes that `way`.
#define JOB_PARAMETERS                                                                        \
  const u8 *__restrict__ ways, i64 way, const Real *__restrict__ points,                      \
      const i64 *__restrict__ row_splits, const i64 *each_start, i64 all_start,               \
      const i64 *__restrict__ pick_splits, Real *__restrict__ distances, i64 *picks,          \
      bool *is_picked
#define JOB_OF_BLOCK                                                                          \
  {points, Span::of_row(row_splits, blockIdx.x), of_cloud(each_start, all_start, blockIdx.x), \
   i32(pick_splits[blockIdx.x + 1] - pick_splits[blockIdx.x]), picks + pick_splits[blockIdx.x], \
   is_picked + pick_splits[blockIdx.x]}

template <class Real>
struct Job {
  const Real* points;
  Span cloud;
  i64 start;
  i32 wanted;
  i64* picks;
  bool* is_picked;  // Room for the cloud's first `wanted` points.

  // `update(pick, first)` applies a pick to the points of the calling thread and returns their
  // farthest. All threads see the same picks, so they leave together.
  template <class Update>
  __device__ void make_picks(Update update) const {
    i64 pick = cloud.start + start;
    for (i32 made = 1;; ++made) {
      if (threadIdx.x == 0) picks[made - 1] = pick;
      if (made == wanted) return;
      const Candidate<Real> next = block_farthest(update(point_at(points, pick), made == 1), made);
      if (next.distance == 0) return fill_by_index(made);
      pick = next.index;
    }
  }

 private:
  // All other points tie at distance zero. Enough of them are among the first `wanted`.
  __device__ void fill_by_index(i64 made) const {
    if (warp_in_block() > 0) return;
    for (i64 nth = lane_index(); nth < wanted; nth += WARP_SIZE) is_picked[nth] = false;
    __syncwarp();
    for (i64 slot = lane_index(); slot < made; slot += WARP_SIZE) {
      if (picks[slot] - cloud.start < wanted) is_picked[picks[slot] - cloud.start] = true;
    }
    __syncwarp();
    for (i64 nth = lane_index(); made < wanted; nth += WARP_SIZE) {
      const bool is_left = nth < wanted && !is_picked[nth];
      const u32 left = warp_ballot(is_left);
      const i64 slot = made + rank_in_ballot(left);
      if (is_left && slot < wanted) picks[slot] = cloud.start + nth;
      made += __popc(left);
    }
  }
};

// A thread owns every blockDim-th point of the cloud, and visits them all for each pick.
template <class Real>
__global__ void __launch_bounds__(MAX_THREADS) scan_clouds(JOB_PARAMETERS) {
  if (ways[blockIdx.x] != way) return;
  const Job<Real> job JOB_OF_BLOCK;
  job.make_picks([&](Point<Real> pick, bool first) {
    Candidate<Real> best;
    for (i64 index = i64(job.cloud.start) + threadIdx.x; index < job.cloud.stop; index += blockDim.x) {
      best.offer({approach(distances + index, point_at(points, index), pick, first), i32(index)});
    }
    return best;
  });
}

// A collector for the tree's two lowest levels, whose nodes remember their farthest point. It
// enters only those that the pick may change: rounding is monotone, so no point is nearer to the
// pick than its node's box is.
template <class Real>
struct Refresh {
  Point<Real> pick;
  bool first;
  Real* distances;  // By position.
  Real* reaches;
  i32* farthest;
  i64 slots_per_level;
  Candidate<Real> found;  // This lane's part of what the walk has just left.

  struct Ticket {
    Candidate<Real> best;
    u32 stale;  // The lowest of these lanes is the one entered.
    bool has_entered;
  };

  __device__ Ticket admit(const Node<Real>& node) const {
    Candidate<Real> best;
    bool stale = node.present();
    if (stale && !first) {
      best = {reaches[slot(node)], farthest[slot(node)]};
      stale = square_length(gap(node, 0, pick.x), gap(node, 1, pick.y), gap(node, 2, pick.z)) <
              best.distance;
    }
    return {best, warp_ballot(stale), false};
  }

  __device__ int next(Ticket& ticket, const Node<Real>& node) {
    if (ticket.has_entered) {
      const Candidate<Real> fresh = warp_farthest(found);
      if (lane_index() == first_lane(ticket.stale)) {
        ticket.best = fresh;
        reaches[slot(node)] = fresh.distance;
        farthest[slot(node)] = fresh.index;
      }
      ticket.stale &= ticket.stale - 1;
    }
    ticket.has_entered = true;
    found = ticket.best;
    return first_lane(ticket.stale);
  }

  __device__ void offer(const Member<Real>& member) {
    found = {};
    if (!member.present()) return;
    const Point<Real> point{member.at(0), member.at(1), member.at(2)};
    found.offer({approach(distances + member.position, point, pick, first), member.index()});
  }

 private:
  // A node that two clouds share has a slot for each.
  __device__ i64 slot(const Node<Real>& node) const {
    return node.level * slots_per_level + node.number + blockIdx.x;
  }

  __device__ static Real gap(const Node<Real>& node, int axis, Real at) {
    return greater(greater(node.low(axis) - at, at - node.high(axis)), Real(0));
  }
};

// Branches of 32 leaves are dealt to the warps in turn, since those near a pick are mostly
// consecutive. Within a warp, lane i owns leaf i of each branch and point i of each leaf.
template <class Real>
__global__ void __launch_bounds__(MAX_THREADS, 1)
    walk_clouds(JOB_PARAMETERS, TREE_PARAMETERS(Real), Real* reaches, i32* farthest,
                i64 slots_per_level) {
  if (ways[blockIdx.x] != way) return;
  const Job<Real> job JOB_OF_BLOCK;
  const Tree<Real> tree TREE_FROM_PARAMETERS;
  const i32 num_warps = blockDim.x / WARP_SIZE, last = (job.cloud.stop - 1) >> span_bits(1);
  const i32 own_first = (job.cloud.start >> span_bits(1)) + warp_in_block();
  job.make_picks([&](Point<Real> pick, bool first) {
    Refresh<Real> refresh{pick, first, distances, reaches, farthest, slots_per_level};
    Candidate<Real> best;
    for (i32 branch = own_first; branch <= last; branch += num_warps * WARP_SIZE) {
      walk_nodes<1>(tree, job.cloud, branch, num_warps, refresh);
      best.offer(refresh.found);
    }
    return best;
  });
}
