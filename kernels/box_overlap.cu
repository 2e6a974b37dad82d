// IoU, overlaps and NMS of upright boxes.
#include "box_tree.cuh"

// The rows of `keys`. The first three order the leaves, and the rest rank the boxes.
constexpr int PLACE = 0, LABEL = 1, CLOUD = 2, SCORE = 3, CLOUD_AGAIN = 4;
// As a cloud's count, it makes the sum of all counts negative.
constexpr i64 HAS_NAN = -(1LL << 31);

// A thread owns one pair.
__global__ void fill_ious(const double* __restrict__ frames, const i64* __restrict__ splits,
                          i64 num_boxes, const double* __restrict__ other_frames,
                          const i64* __restrict__ other_splits, i64 num_clouds, bool in_3d,
                          const i64* __restrict__ row_splits, i64 num_pairs,
                          double* __restrict__ ious) {
  const i64 pair = thread_index();
  if (pair >= num_pairs) return;
  const i64 box = row_of_index(row_splits, num_boxes, pair);
  const i64 other = other_splits[row_of_index(splits, num_clouds, box)] + pair - row_splits[box];
  ious[pair] = iou(frame_at(frames, box, in_3d), frame_at(other_frames, other, in_3d));
}

// A thread owns one box's keys, and empties two nodes. `labels` and `scores` may be null.
template <class Real>
__global__ void key_boxes(const double* __restrict__ frames, const i64* __restrict__ splits,
                          i64 num_boxes, i64 num_clouds, const i64* __restrict__ labels,
                          const Real* __restrict__ scores, u64* __restrict__ keys,
                          u64* __restrict__ nodes) {
  const i64 box = thread_index();
  if (box >= num_boxes) return;
  const u64 cloud = row_of_index(splits, num_clouds, box);
  const double score = scores ? scores[box] : 0;
  keys[PLACE * num_boxes + box] = place_of(frame_at(frames, box, false));
  keys[LABEL * num_boxes + box] = labels ? labels[box] : 0;
  keys[SCORE * num_boxes + box] = isnan(score) ? 0 : ~ordered(score == 0 ? 0 : score);
  keys[CLOUD * num_boxes + box] = keys[CLOUD_AGAIN * num_boxes + box] = cloud;
  for (int word = 0; word < 2 * SIDES; ++word) nodes[word * num_boxes + box] = 0;
}

// A thread owns one leaf.
__global__ void insert_boxes(const double* __restrict__ frames, const i64* __restrict__ splits,
                             i64 num_boxes, i64 num_clouds, bool in_3d,
                             const i64* __restrict__ leaves, u64* nodes) {
  const i64 position = thread_index();
  if (position >= num_boxes) return;
  const i64 cloud = row_of_index(splits, num_clouds, position);
  BoxTree::of(nodes, leaves, splits, cloud)
      .insert(position - splits[cloud], Bounds::of(frame_at(frames, leaves[position], in_3d), 0));
}

// A thread owns one box's count, and its row if `row_splits` is not null.
__global__ void find_overlaps(const double* __restrict__ frames, const i64* __restrict__ splits,
                              i64 num_boxes, const double* __restrict__ other_frames,
                              const i64* __restrict__ other_splits, i64 num_clouds, bool in_3d,
                              const i64* __restrict__ leaves, u64* nodes, double min_iou,
                              i64* __restrict__ counts, i64* __restrict__ indices,
                              const i64* __restrict__ row_splits, double* __restrict__ ious) {
  const i64 box = thread_index();
  if (box >= num_boxes) return;
  const Frame own = frame_at(frames, box, in_3d);
  const auto tree = BoxTree::of(nodes, leaves, other_splits, row_of_index(splits, num_clouds, box));
  i64 count = 0;
  tree.any_near(Bounds::of(own, 0), [&](i64 other) {
    const double value = iou(own, frame_at(other_frames, other, in_3d));
    if (value > min_iou && row_splits) {
      indices[row_splits[box] + count] = other;
      ious[row_splits[box] + count] = value;
    }
    count += value > min_iou;
    return false;
  });
  counts[box] = count;
}

// A block owns one cloud, and moves its kept boxes to the front of its part of `ranked`. It takes a
// box for each thread at a time. Each looks for a kept box that beats it in the tree, and then notes
// which better boxes of the round would. One warp goes through those notes in order.
__global__ void suppress(const double* __restrict__ frames, const i64* __restrict__ splits,
                         i64 num_boxes, bool in_3d, const u64* __restrict__ keys,
                         const i64* __restrict__ leaves, u64* nodes, double threshold, i64 max_keep,
                         i64* ranked, i32* seats, i64* __restrict__ counts) {
  __shared__ Bounds round_bounds[BLOCK_SIZE];
  __shared__ i32 round_boxes[BLOCK_SIZE];  // -1 for those that are out
  __shared__ u32 beaten_by[WARPS_PER_BLOCK][BLOCK_SIZE], kept[WARPS_PER_BLOCK];
  const i64 cloud = blockIdx.x, first = splits[cloud];
  const int own_slot = threadIdx.x, warp = warp_in_block(), lane = lane_index();
  const auto tree = BoxTree::of(nodes, leaves, splits, cloud);
  for (i64 at = own_slot; at < tree.size; at += BLOCK_SIZE) seats[tree.leaves[at]] = i32(at);
  const bool has_nan = tree.size && keys[SCORE * num_boxes + ranked[first]] == 0;

  i64 count = 0;
  for (i64 start = 0; start < tree.size && count < max_keep && !has_nan; start += BLOCK_SIZE) {
    __syncthreads();
    bool is_in = start + own_slot < tree.size;
    const i64 box = is_in ? ranked[first + start + own_slot] : first;
    const Frame own = frame_at(frames, box, in_3d);
    const Bounds bounds = threshold < 1 ? Bounds::of(own, keys[LABEL * num_boxes + box]) : Bounds{};
    const auto loses_to = [&](i64 other) {
      return iou(own, frame_at(frames, other, in_3d)) > threshold;
    };
    is_in = is_in && !tree.any_near(bounds, loses_to);
    round_boxes[own_slot] = is_in ? i32(box) : -1;
    round_bounds[own_slot] = is_in ? bounds : Bounds{};
    __syncthreads();

    for (int word = 0; is_in && word < WARPS_PER_BLOCK; ++word) {
      u32 bits = 0;
      for (int slot = word * WARP_SIZE; slot < lesser(own_slot, (word + 1) * WARP_SIZE); ++slot) {
        if (bounds.meets(round_bounds[slot].sides) && loses_to(round_boxes[slot])) {
          bits |= 1u << slot % WARP_SIZE;
        }
      }
      beaten_by[word][own_slot] = bits;
    }
    __syncthreads();

    if (warp == 0) {
      u32 bits = 0;  // lane w holds word w of `kept`
      for (int slot = 0; slot < BLOCK_SIZE; ++slot) {
        if (round_boxes[slot] < 0) continue;
        const bool is_beaten = warp_ballot(lane < WARPS_PER_BLOCK && bits & beaten_by[lane][slot]);
        if (!is_beaten && lane == slot / WARP_SIZE) bits |= 1u << slot % WARP_SIZE;
      }
      if (lane < WARPS_PER_BLOCK) kept[lane] = bits;
    }
    __syncthreads();

    i64 place = count + rank_in_ballot(kept[warp]);
    for (int word = 0; word < WARPS_PER_BLOCK; ++word) {
      count += __popc(kept[word]);
      if (word < warp) place += __popc(kept[word]);
    }
    if (kept[warp] >> lane & 1) {
      ranked[first + place] = box;
      tree.insert(seats[box], bounds);
    }
  }
  if (own_slot == 0) counts[cloud] = has_nan ? HAS_NAN : lesser(count, max_keep);
}

// One warp turns the clouds' counts, and one spare entry after them, into row splits.
__global__ void split_kept(i64* counts, i64 num_clouds) {
  i64 before = 0;
  for (i64 first = 0; first <= num_clouds; first += WARP_SIZE) {
    const i64 cloud = first + lane_index(), count = cloud < num_clouds ? counts[cloud] : 0;
    const i64 through = before + warp_inclusive_sum(count);
    if (cloud <= num_clouds) counts[cloud] = through - count;
    before = warp_broadcast(through, WARP_SIZE - 1);
  }
}

// A thread owns one kept box.
__global__ void list_kept(const i64* __restrict__ ranked, const i64* __restrict__ splits,
                          const i64* __restrict__ kept_splits, i64 num_clouds, i64 num_kept,
                          i64* __restrict__ kept) {
  const i64 at = thread_index();
  if (at >= num_kept) return;
  const i64 cloud = row_of_index(kept_splits, num_clouds, at);
  kept[at] = ranked[splits[cloud] + at - kept_splits[cloud]];
}
