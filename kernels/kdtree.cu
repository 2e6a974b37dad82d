// Builds the tree of kdtree.cuh.
//
// A segment is a run of positions within one cloud, at first the whole cloud. Three lists hold
// every segment's points, sorted by x, by y and by z. A round cuts each segment in two across its
// longest side and keeps the lists sorted, so nothing is ever sorted twice. Rounds over the whole
// batch go on until each segment lies within a tile, and a block then finishes each tile.
#include "kdtree.cuh"

constexpr int TREE_TILE = WARP_SIZE * WARP_SIZE;

// Numbers that order as the coordinates do. Unlike those, any two of them compare.
__device__ inline u32 ordered_bits(float value) {
  const u32 bits = __float_as_uint(value);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}

__device__ inline u64 ordered_bits(double value) {
  const u64 bits = __double_as_longlong(value);
  return bits >> 63 ? ~bits : bits | u64(1) << 63;
}

// A thread owns one key, and a stable sort of the keys gives all three lists. A float64 leaves no
// room for its list and cloud, so those make a second key, in the order that the `earlier` one gave.
template <class Real>
__global__ void list_keys(const Real* __restrict__ points, i64 num_points,
                          const i64* __restrict__ row_splits, i64 num_clouds,
                          const i64* __restrict__ earlier, u64* __restrict__ keys) {
  const i64 slot = thread_index();
  if (slot >= 3 * num_points) return;
  if (sizeof(Real) == 8 && !earlier) {
    keys[slot] = ordered_bits(points[slot]);
    return;
  }
  const i64 entry = earlier ? earlier[slot] : slot;
  const u64 group = entry % 3 * num_clouds + row_of_index(row_splits, num_clouds, entry / 3);
  keys[slot] = earlier ? group : group << 32 | ordered_bits(points[entry]);
}

// A thread owns one position: its entry in each list, and its segment.
__global__ void start_lists(const i64* __restrict__ order, const i64* __restrict__ earlier,
                            i64 num_points, const i64* __restrict__ row_splits, i64 num_clouds,
                            i32* __restrict__ lists, i32* __restrict__ segments) {
  const i64 position = thread_index();
  if (position >= num_points) return;
  for (i64 slot = position; slot < 3 * num_points; slot += num_points) {
    lists[slot] = i32((earlier ? earlier[order[slot]] : order[slot]) / 3);
  }
  reinterpret_cast<Span*>(segments)[position] =
      Span::of_row(row_splits, row_of_index(row_splits, num_clouds, position));
}

// Where the largest node within the segment begins, or its end if it lies within one aligned `unit`.
__device__ inline i32 cut_position(Span segment, i32 unit) {
  const i32 differing = segment.start ^ (segment.stop - 1);
  if (differing < unit) return segment.stop;
  const int bit = 31 - __clz(differing);
  return (segment.stop - 1) >> bit << bit;
}

// The three lists, of the batch or of a tile, during a round. For each 32 positions of each list,
// a word of `marks` says which entries go left of their cut, and `marked` is the inclusive running
// sum of their number. That may wrap, since only differences within a segment are used.
struct Lists {
  const i32* entries;
  i64 length;
  u32* marks;
  u32* marked;

  __device__ i32 at(int list, i32 position) const { return entries[list * length + position]; }

  __device__ i64 word(int list, i32 position) const {
    return list * nodes_in_level(length, 0) + (position >> FANOUT_BITS);
  }

  // The whole warp marks its 32 positions. Lanes past the end come with an empty segment.
  template <class Real>
  __device__ void mark(const Real* points, i32 position, Span segment, i32 cut) const {
    const auto value = [&](i32 point, int axis) { return points[3 * i64(point) + axis]; };
    bool goes_left[3] = {true, true, true};
    if (cut < segment.stop) {
      int axis = 0;
      Real longest_side = -1;
      for (int list = 0; list < 3; ++list) {
        const Real side =
            value(at(list, segment.stop - 1), list) - value(at(list, segment.start), list);
        if (side > longest_side) longest_side = side, axis = list;
      }
      // In the order of the sort, so exactly the points before the cut in that list go left.
      const i32 pivot = at(axis, cut);
      const auto pivot_bits = ordered_bits(value(pivot, axis));
#pragma unroll
      for (int list = 0; list < 3; ++list) {
        const i32 point = at(list, position);
        const auto bits = ordered_bits(value(point, axis));
        goes_left[list] = bits < pivot_bits || (bits == pivot_bits && point < pivot);
      }
    }
#pragma unroll
    for (int list = 0; list < 3; ++list) {
      const u32 lefts = warp_ballot(goes_left[list]);
      if (lane_index() > 0) continue;
      marks[word(list, position)] = lefts;
      marked[word(list, position)] = __popc(lefts);
    }
  }

  // Where an entry goes, once `marked` has been summed.
  __device__ i32 destination(int list, i32 position, Span segment, i32 cut) const {
    const auto marks_from = [&](i32 at) { return marks[word(list, at)] >> (at % WARP_SIZE); };
    const auto before = [&](i32 at) { return marked[word(list, at)] - __popc(marks_from(at)); };
    const i32 lefts = i32(before(position) - before(segment.start));
    return marks_from(position) & 1 ? segment.start + lefts
                                    : cut + (position - segment.start - lefts);
  }
};

__device__ inline Span side_of_cut(Span segment, i32 cut, i32 position) {
  return position < cut ? Span{segment.start, cut} : Span{cut, segment.stop};
}

// The first half of a round over the batch. A warp owns 32 positions, and their words.
template <class Real>
__global__ void mark_sides(const Real* points, const i32* lists, i64 num_points,
                           const i32* segments, u32* marks, u32* marked) {
  const i64 position = thread_index();
  if (position - lane_index() >= num_points) return;
  const bool present = position < num_points;
  const Span segment = present ? reinterpret_cast<const Span*>(segments)[position] : Span{0, 0};
  const i32 cut = present ? cut_position(segment, TREE_TILE) : 0;
  Lists{lists, num_points, marks, marked}.mark(points, i32(position), segment, cut);
}

// The second half. A thread owns one position: its entry in each list, and its segment.
__global__ void cut_segments(const i32* lists, i64 num_points, i32* segments, u32* marks,
                             u32* marked, i32* cut_lists) {
  if (thread_index() >= num_points) return;
  const i32 position = i32(thread_index());
  const Lists old{lists, num_points, marks, marked};
  Span& segment = reinterpret_cast<Span*>(segments)[position];
  const i32 cut = cut_position(segment, TREE_TILE);
  for (int list = 0; list < 3; ++list) {
    const i32 to = old.destination(list, position, segment, cut);
    cut_lists[list * num_points + to] = old.at(list, position);
  }
  segment = side_of_cut(segment, cut, position);
}

// A block owns one tile, makes its last rounds in shared memory, and writes its points in order.
template <class Real>
__global__ void __launch_bounds__(TREE_TILE)
    finish_tiles(const Real* __restrict__ points, const i32* __restrict__ lists, i64 num_points,
                 const i32* __restrict__ segments, Real* __restrict__ coordinates,
                 i32* __restrict__ indices) {
  __shared__ i32 entries[3 * TREE_TILE];
  __shared__ u32 marks[3 * WARP_SIZE], marked[3 * WARP_SIZE];
  const Lists tile{entries, TREE_TILE, marks, marked};
  const i32 first = blockIdx.x * TREE_TILE, position = threadIdx.x;
  const bool present = first + position < num_points;
  Span segment{position, position + 1};  // Past the end, nothing is ever cut.
  if (present) {
    const Span in_batch = reinterpret_cast<const Span*>(segments)[first + position];
    segment = {in_batch.start - first, in_batch.stop - first};
  }
  for (int list = 0; list < 3; ++list) {
    entries[list * TREE_TILE + position] = present ? lists[list * num_points + first + position] : 0;
  }
  __syncthreads();
#pragma unroll 1
  for (int round = 0; round < FANOUT_BITS; ++round) {
    const i32 cut = cut_position(segment, WARP_SIZE);
    const i32 own[3] = {tile.at(0, position), tile.at(1, position), tile.at(2, position)};
    tile.mark(points, position, segment, cut);
    __syncthreads();
    if (position < 3 * WARP_SIZE) marked[position] = warp_inclusive_sum(marked[position]);
    __syncthreads();
#pragma unroll
    for (int list = 0; list < 3; ++list) {
      entries[list * TREE_TILE + tile.destination(list, position, segment, cut)] = own[list];
    }
    segment = side_of_cut(segment, cut, position);
    __syncthreads();
  }
  if (!present) return;
  const i64 point = indices[first + position] = entries[position];
  for (int axis = 0; axis < 3; ++axis) {
    coordinates[axis * num_points + first + position] = points[3 * point + axis];
  }
}

// A warp owns one node of `level`, and a lane one of its children: a point, or a node that an
// earlier launch has finished. The only node of a level is also that of each level above.
// A coordinate that was changed to NaN may lie anywhere, so that its node is never counted whole.
template <class Real>
__global__ void fit_boxes(const Real* coordinates, const i32* indices, i64 num_points, i64 level,
                          Real* boxes, i32* lowest_indices) {
  const i64 node = warp_index();
  if (node >= nodes_in_level(num_points, level)) return;
  const i64 num_nodes = level_start(num_points, TREE_LEVELS);
  const i64 slot = level_start(num_points, level) + node;
  const i64 last_slot = nodes_in_level(num_points, level) == 1 ? num_nodes - 1 : slot;
  const i64 own_slot = slot + lane_index();
  // Lanes past the end repeat the last child, which changes no minimum or maximum.
  const i64 last_child = nodes_in_level(num_points, level - 1) - 1;
  const i64 child = level_start(num_points, level - 1) +
                    lesser(node * WARP_SIZE + lane_index(), last_child);
  const Real* lows = level ? boxes : coordinates;
  const Real* highs = level ? boxes + 3 * num_nodes : coordinates;
  const i64 stride = level ? num_nodes : num_points;
  for (int axis = 0; axis < 3; ++axis) {
    const Real low = warp_min(fmax(lows[axis * stride + child], -infinity<Real>()));
    const Real high = warp_max(fmin(highs[axis * stride + child], infinity<Real>()));
    if (own_slot <= last_slot) {
      boxes[axis * num_nodes + own_slot] = low;
      boxes[(3 + axis) * num_nodes + own_slot] = high;
    }
  }
  const i32 lowest = warp_min(level ? lowest_indices[child] : indices[child]);
  if (own_slot <= last_slot) lowest_indices[own_slot] = lowest;
}
