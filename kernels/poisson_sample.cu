// Greedy Poisson-disk sampling, without a neighbour graph.
//
// Points are sorted by cell, and within a cell by rank, the order in which the greedy loop visits
// them. A cell's *head* is its first undecided point. In a round, `elect_heads` keeps each head
// that no undecided point of an earlier rank is near, which the loop would keep too, and
// `strike_points` drops what those winners are near. So no undecided point is ever near a kept one,
// and `finish_in_order` can take over after any round.
#include "poisson_cells.cuh"
#include "sort_rows.cuh"

// A head looks this far into another cell. Beyond that it waits for a later round, which is safe.
constexpr i32 MAX_RIVALS = 32;

template <class Real>
__device__ inline bool is_near(const Point<Real>& a, const Point<Real>& b, Real limit) {
  return pair_score(a, b, METRIC_L2) < limit;
}

// A thread owns one cell. It writes the cell's winner, or NONE, and clears its next head. All that
// it reads is from earlier launches. The earliest undecided point of a cloud always wins.
template <class Real>
__global__ void elect_heads(const Real* __restrict__ packed, const i32* __restrict__ table,
                            i32 num_cells, const Real* __restrict__ cell_limits,
                            const i64* __restrict__ cell_splits, const i32* __restrict__ ranks,
                            const bool* __restrict__ undecided, const i32* __restrict__ heads,
                            i32* __restrict__ next_heads, i32* __restrict__ winners,
                            bool* __restrict__ keep) {
  const Cells<Real> cells(packed, table, num_cells);
  const i64 cell = thread_index();
  if (cell >= num_cells) return;
  next_heads[cell] = winners[cell] = NONE;
  const i32 head = heads[cell];
  if (head == NONE) return;
  const Point<Real> point = cells.points[head];
  const Real limit = cell_limits[cell];
  const i32 rank = ranks[head];
  for (int which = 0; which < NUM_AROUND; ++which) {
    const i32 other = cells.around(cell, which);
    if (other == NONE) continue;
    const i32 first = heads[other], end = i32(cell_splits[other + 1]);
    for (i32 rival = first; rival < end && ranks[rival] < rank; ++rival) {
      if (rival - first == MAX_RIVALS) return;
      if (undecided[rival] && is_near(cells.points[rival], point, limit)) return;
    }
  }
  winners[cell] = head;
  keep[point.row] = true;
}

template <class Real>
__device__ inline bool is_struck(const Cells<Real>& cells, const i32* __restrict__ winners,
                                 i32 position, i32 cell, Real limit) {
  if (winners[cell] == position) return true;
  const Point<Real> point = cells.points[position];
  for (int which = 0; which < NUM_AROUND; ++which) {
    const i32 other = cells.around(cell, which);
    const i32 winner = other == NONE ? NONE : winners[other];
    if (winner != NONE && is_near(cells.points[winner], point, limit)) return true;
  }
  return false;
}

// A thread owns one point, and tests it against the at most 27 winners around it. Survivors bid for
// their cell's next head: a minimum, which no order of threads changes, and is read only later.
//
// Unless `queues` is null, survivors also join their cloud's, in any order, as (rank, position). It
// lies where the cloud does. `backlog` gets their number, and whether a queue is over `max_queue`.
template <class Real>
__global__ void strike_points(const Real* __restrict__ packed, const i32* __restrict__ table,
                              i32 num_cells, const Real* __restrict__ cell_limits,
                              const i32* __restrict__ cell_ids, i32 num_points,
                              const i32* __restrict__ winners, bool* __restrict__ undecided,
                              i32* __restrict__ next_heads, const i32* __restrict__ ranks,
                              const i64* __restrict__ row_splits, i64 num_clouds, i64 max_queue,
                              i32* queue_sizes, u64* backlog, i64* __restrict__ queues) {
  const Cells<Real> cells(packed, table, num_cells);
  const i64 position = thread_index();
  i32 bids_for = NONE;
  if (position < num_points && undecided[position]) {
    const i32 cell = cell_ids[position];
    const bool struck = is_struck(cells, winners, i32(position), cell, cell_limits[cell]);
    if (struck) undecided[position] = false;
    else bids_for = cell;
  }
  // A survivor right after another of its cell cannot be the head, which spares crowded cells.
  const i32 bid_below = __shfl_up_sync(FULL_WARP, bids_for, 1);
  if (bids_for != NONE && (lane_index() == 0 || bid_below != bids_for)) {
    atomicMin(&next_heads[bids_for], i32(position));
  }
  if (!queues) return;
  const u32 survivors = warp_ballot(bids_for != NONE);
  if (lane_index() == 0 && survivors) atomicAdd(backlog, u64(__popc(survivors)));
  if (bids_for == NONE) return;
  const i64 cloud = row_of_index(row_splits, num_clouds, position);
  const i32 place = atomicAdd(queue_sizes + cloud, 1);
  if (place < max_queue) queues[row_splits[cloud] + place] = i64(ranks[position]) << 32 | position;
  if (place == max_queue) atomicOr(backlog + 1, 1ULL);
}

// The points that `finish_in_order` has kept, as a linked list for each cell. They are a radius
// apart, so a list is short.
struct KeptLists {
  i32* last_of_cell;
  i32* previous;  // By position.

  __device__ void add(i32 position, i32 cell) const {
    previous[position] = atomicExch(&last_of_cell[cell], position);
  }

  template <class Real>
  __device__ bool any_near(const Cells<Real>& cells, const Point<Real>& point, i32 cell,
                           Real limit) const {
    // A lone block has no other warps to hide its loads behind, so it issues them all at once.
    i32 lasts[NUM_AROUND];
#pragma unroll
    for (int which = 0; which < NUM_AROUND; ++which) lasts[which] = cells.around(cell, which);
#pragma unroll
    for (i32& last : lasts) last = last == NONE ? NONE : last_of_cell[last];
#pragma unroll
    for (const i32 last : lasts) {
      for (i32 kept = last; kept != NONE; kept = previous[kept]) {
        if (is_near(cells.points[kept], point, limit)) return true;
      }
    }
    return false;
  }
};

// Which of the `chosen` among one warp's points are near `point`, as a mask.
template <class Real>
__device__ inline u32 near_among(const Point<Real>* of_warp, u32 chosen, const Point<Real>& point,
                                 Real limit) {
  u32 near = 0;
  for (; chosen; chosen &= chosen - 1) {
    const int lane = __ffs(chosen) - 1;
    near |= u32(is_near(of_warp[lane], point, limit)) << lane;
  }
  return near;
}

// The greedy loop over a warp's lanes. `near_below` marks the lower lanes near this one.
__device__ inline u32 keep_in_lane_order(bool alive, u32 near_below) {
  u32 kept = 0;
  while (const u32 waiting = warp_ballot(alive)) {
    kept |= waiting & (0 - waiting);
    alive = alive && !(kept & (near_below | 1u << lane_index()));
  }
  return kept;
}

// A block owns one cloud, with its cells' lists, and takes its queue of undecided positions in rank
// order, one to a thread. All threads test against earlier batches at once. Then the warps take
// turns to settle their own points, which the later warps test against.
//
// With a `backlog`, the queues are those of `strike_points`. Each block sorts its own, unless any is
// too long: then all leave. Without, they are positions in rank order.
template <class Real>
__global__ void finish_in_order(const Real* __restrict__ packed, const i32* __restrict__ table,
                                i32 num_cells, const Real* __restrict__ cell_limits,
                                const i32* __restrict__ cell_ids, const u64* __restrict__ backlog,
                                i64* queues, const i64* __restrict__ queue_starts,
                                const i32* __restrict__ queue_sizes, i32* last_of_cell,
                                i32* previous, bool* __restrict__ keep) {
  __shared__ Point<Real> batch[WARPS_PER_BLOCK][WARP_SIZE];
  __shared__ u32 kept_lanes[WARPS_PER_BLOCK];
  const Cells<Real> cells(packed, table, num_cells);
  const KeptLists lists{last_of_cell, previous};
  const i64 end = queue_sizes[blockIdx.x];
  if (end == 0 || (backlog && backlog[1])) return;
  i64* queue = queues + queue_starts[blockIdx.x];
  if (backlog) sort_entries<BlockTeam>(queue, int(end), [](i64 a, i64 b) { return a < b; });
  const Real limit = cell_limits[cell_ids[queue[0] & I32_MAX]];
  const int warp = warp_in_block(), lane = lane_index();
  for (i64 first = 0; first < end; first += BLOCK_SIZE) {
    const i32 position = i32(queue[lesser(first + threadIdx.x, end - 1)] & I32_MAX);
    const i32 cell = cell_ids[position];
    const Point<Real> point = cells.points[position];
    bool alive = first + threadIdx.x < end && !lists.any_near(cells, point, cell, limit);
    batch[warp][lane] = point;
    __syncthreads();  // The lists are read, and the batch is written.

    const u32 alive_below = warp_ballot(alive) & ((1u << lane) - 1);
    const u32 near_below = alive ? near_among(batch[warp], alive_below, point, limit) : 0;
    for (int turn = 0; turn < WARPS_PER_BLOCK && first + turn * WARP_SIZE < end; ++turn) {
      if (warp == turn) {
        const u32 kept = keep_in_lane_order(alive, near_below);
        alive = kept >> lane & 1;
        if (lane == 0) kept_lanes[turn] = kept;
      }
      __syncthreads();
      if (alive && warp > turn) alive = !near_among(batch[turn], kept_lanes[turn], point, limit);
    }
    if (alive) {
      lists.add(position, cell);
      keep[point.row] = true;
    }
    __syncthreads();  // The lists are written, for this block: no other reads these cells.
  }
}
