// Points in oriented boxes: count them, bound the indices that pooling needs, list them, and fill
// the slots. Rows are listed in any order and sorted afterwards.
#include "box_walk.cuh"

// The members of a Scene, which the launcher passes one by one.
#define SCENE_PARAMETERS                                                                      \
  const Real *coordinates, const i32 *indices, const Real *bounds, const i32 *lowest_indices, \
      i64 num_points, const i64 *point_splits, const Real *frames, const i64 *box_splits,     \
      i64 num_clouds, i64 up_axis
#define SCENE_ARGUMENTS                                                                       \
  coordinates, indices, bounds, lowest_indices, num_points, point_splits, frames, box_splits, \
      num_clouds, up_axis

// `crew` warps share a box, and no two see the same point. Counts start at zero, and sums of
// integers do not depend on their order. Only nodes that a face cuts are entered.
template <class Real>
__global__ void count_members(SCENE_PARAMETERS, i64 num_boxes, i64 crew, u64* counts) {
  const i64 number = warp_index() / crew;
  if (number >= num_boxes) return;
  const Scene<Real> scene{SCENE_ARGUMENTS};
  Walk<Real> walk(scene, number, warp_index() % crew, crew);
  i32 count = 0;
  walk.template run<true>([&](u32 inside, i32) {
    count += __popc(inside);
    return true;
  });
  count += warp_sum(walk.skipped);
  if (lane_index() == 0 && count) atomicAdd(counts + number, u64(count));
}

// A warp owns one box. It finds by bisection an index up to which the box has from `wanted` to
// `room` points, and how many. A trial enters only nodes with such an index, and ends past `room`.
template <class Real>
__global__ void bound_members(SCENE_PARAMETERS, i64 num_boxes, const i64* counts, i64 wanted,
                              i64 room, i32* last_indices, i64* kept_counts) {
  const i64 number = warp_index();
  if (number >= num_boxes) return;
  const Scene<Real> scene{SCENE_ARGUMENTS};
  Walk<Real> walk(scene, number, 0, 1);
  i64 kept = counts[number];
  if (kept > room) {
    i64 low = walk.start, high = walk.stop - 1;
    // Right at once if the box's points are spread evenly over the indices.
    walk.bound = i32(low + (high - low) * ((wanted + room) / 2) / kept);
    while (true) {
      kept = 0;
      walk.template run<false>([&](u32 inside, i32) { return (kept += __popc(inside)) <= room; });
      if (kept < wanted) low = walk.bound + 1;
      else if (kept > room) high = walk.bound - 1;
      else break;
      walk.bound = i32((low + high) / 2);
    }
  }
  if (lane_index() == 0) {
    last_indices[number] = walk.bound;
    kept_counts[number] = kept;
  }
}

// A box has warps in proportion to its row, as `crew_splits` says. Each claims the places for a
// leaf from the box's cursor, which starts at its row, so every place has one writer.
template <class Real>
__global__ void list_members(SCENE_PARAMETERS, i64 num_boxes, const i64* crew_splits,
                             const i32* last_indices, u64* cursors, i64* members) {
  if (warp_index() >= crew_splits[num_boxes]) return;
  const i64 number = row_of_index(crew_splits, num_boxes, warp_index());
  const i64 leader = crew_splits[number];
  const Scene<Real> scene{SCENE_ARGUMENTS};
  Walk<Real> walk(scene, number, warp_index() - leader, crew_splits[number + 1] - leader);
  if (last_indices) walk.bound = last_indices[number];
  walk.template run<false>([&](u32 inside, i32 index) {
    if (inside == 0) return true;
    u64 first = 0;
    if (lane_index() == 0) first = atomicAdd(cursors + number, u64(__popc(inside)));
    first = warp_broadcast(first, 0);
    if (inside >> lane_index() & 1) members[first + rank_in_ballot(inside)] = index;
    return true;
  });
}

// A thread owns one slot. Rows are sorted, and shorter than `num_samples` only if complete.
__global__ void fill_slots(const i64* members, const i64* row_splits, i64 num_boxes,
                           i64 num_samples, i64* slots) {
  const i64 slot = thread_index(), number = slot / num_samples;
  if (number >= num_boxes) return;
  const i64 start = row_splits[number], size = row_splits[number + 1] - start;
  slots[slot] = size ? members[start + slot % num_samples % size] : -1;
}

// A thread owns one word of the output, so stores are coalesced for rows of any width.
template <class Word>
__global__ void gather_slots(const Word* words, i64 width, const i64* slots, i64 num_slots,
                             Word* gathered) {
  const i64 word = thread_index(), slot = word / width;
  if (slot >= num_slots) return;
  const i64 row = slots[slot];
  gathered[word] = row < 0 ? Word(0) : words[row * width + word % width];
}
