// Points in many boxes, on the tree: count them, bound the indices that pooling needs, list them,
// and fill the slots. Rows are listed in any order and sorted afterwards.
#include "box_walk.cuh"

// `crew` warps share a box, and no two see the same point. Counts start at zero, and sums of
// integers do not depend on their order. Only nodes that a face cuts are entered.
template <class Real>
__global__ void count_members(TREE_PARAMETERS(Real), SCENE_PARAMETERS, i64 crew, u64* counts) {
  const i64 number = warp_index() / crew;
  if (number >= num_boxes) return;
  const Tree<Real> tree TREE_FROM_PARAMETERS;
  const Search<Real> search{BOX_OF(number), i32(warp_index() % crew), i32(crew)};
  i32 count = 0;
  const i32 skipped = walk_box<true>(tree, CLOUD_OF(number), search, [&](u32 inside, i32) {
    count += __popc(inside);
    return true;
  });
  count += warp_sum(skipped);
  if (lane_index() == 0 && count) atomicAdd(counts + number, u64(count));
}

// A warp owns one box. It finds by bisection an index up to which the box has from `wanted` to
// `room` points, and how many. A trial enters only nodes with such an index, and ends past `room`.
template <class Real>
__global__ void bound_members(TREE_PARAMETERS(Real), SCENE_PARAMETERS, const i64* counts,
                              i64 wanted, i64 room, i32* last_indices, i64* kept_counts) {
  const i64 number = warp_index();
  if (number >= num_boxes) return;
  const Tree<Real> tree TREE_FROM_PARAMETERS;
  const Span cloud = CLOUD_OF(number);
  Search<Real> search{BOX_OF(number), 0, 1};
  i64 kept = counts[number];
  if (kept > room) {
    i64 low = cloud.start, high = cloud.stop - 1;
    // Right at once if the box's points are spread evenly over the indices.
    search.bound = i32(low + (high - low) * ((wanted + room) / 2) / kept);
    while (true) {
      kept = 0;
      walk_box<false>(tree, cloud, search,
                      [&](u32 inside, i32) { return (kept += __popc(inside)) <= room; });
      if (kept < wanted) low = search.bound + 1;
      else if (kept > room) high = search.bound - 1;
      else break;
      search.bound = i32((low + high) / 2);
    }
  }
  if (lane_index() == 0) {
    last_indices[number] = search.bound;
    kept_counts[number] = kept;
  }
}

// A box has warps in proportion to its row, as `crew_splits` says. Each claims the places for a
// leaf from the box's cursor, which starts at its row, so every place has one writer.
template <class Real>
__global__ void list_members(TREE_PARAMETERS(Real), SCENE_PARAMETERS, const i64* crew_splits,
                             const i32* last_indices, u64* cursors, i64* members) {
  if (warp_index() >= crew_splits[num_boxes]) return;
  const i64 number = row_of_index(crew_splits, num_boxes, warp_index());
  const i64 leader = crew_splits[number];
  const Tree<Real> tree TREE_FROM_PARAMETERS;
  const i32 member = i32(warp_index() - leader), crew = i32(crew_splits[number + 1] - leader);
  Search<Real> search{BOX_OF(number), member, crew};
  if (last_indices) search.bound = last_indices[number];
  walk_box<false>(tree, CLOUD_OF(number), search, [&](u32 inside, i32 index) {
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
