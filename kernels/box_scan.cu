// Points in few boxes, with no tree and no sort: each box tests its whole cloud, and keeps a bit for
// each point. A *piece* is 32 words of 32 bits, and every box has `num_pieces` of them.
#include "box.cuh"

constexpr i64 PIECE = WARP_SIZE * WARP_SIZE;

// A warp owns one piece of one box, and a lane one of its words. Neighbouring warps take the same
// points for different boxes, so the points come from the cache. Pieces past a cloud get no words.
template <class Real>
__global__ void mark_members(SCENE_PARAMETERS, const Real* __restrict__ points, i64 num_pieces,
                             i64 row_words, u32* __restrict__ words, i32* __restrict__ piece_counts) {
  const i64 number = warp_index() % num_boxes, piece = warp_index() / num_boxes;
  if (piece >= num_pieces) return;
  const Box<Real> box = BOX_OF(number);
  const Span cloud = CLOUD_OF(number);
  const i64 first = cloud.start + piece * PIECE;
  const int size = int(lesser(cloud.stop - first, PIECE));
  u32 own = 0;
#pragma unroll 4
  for (int word = 0; word * WARP_SIZE < size; ++word) {
    const int nth = word * WARP_SIZE + lane_index();
    const Real* point = points + 3 * first + 3 * lesser(nth, size - 1);
    const u32 inside = warp_ballot(box.holds([&](int axis) { return point[axis]; }) & (nth < size));
    if (word == lane_index()) own = inside;
  }
  if (lane_index() * WARP_SIZE < size) words[number * row_words + piece * WARP_SIZE + lane_index()] = own;
  const i32 count = warp_sum(i32(__popc(own)));
  if (lane_index() == 0) piece_counts[number * num_pieces + piece] = count;
}

// A warp owns one box, and turns the count of each piece into that of all before it.
__global__ void add_up_pieces(i64 num_boxes, i64 num_pieces, i32* __restrict__ piece_counts,
                              i64* __restrict__ counts) {
  const i64 number = warp_index();
  if (number >= num_boxes) return;
  i32* row = piece_counts + number * num_pieces;
  i32 total = 0;
  for (i64 first = 0; first < num_pieces; first += WARP_SIZE) {
    const i64 piece = first + lane_index();
    const i32 count = piece < num_pieces ? row[piece] : 0, sum = total + warp_inclusive_sum(count);
    if (piece < num_pieces) row[piece] = sum - count;
    total = warp_broadcast(sum, WARP_SIZE - 1);
  }
  if (lane_index() == 0) counts[number] = total;
}

// The place of the set bit that has `rank` set ones below it.
__device__ inline int nth_bit(u32 word, int rank) {
  int place = 0;
#pragma unroll
  for (int width = WARP_SIZE / 2; width > 0; width /= 2) {
    if (__popc(word & ((1u << (place + width)) - 1)) <= rank) place += width;
  }
  return place;
}

// A thread owns one entry, and finds its point among the bits. With `member_splits` the entries are
// the boxes' rows. Without, each box has `num_samples` slots that repeat its row, or hold -1.
__global__ void find_members(const i64* __restrict__ box_splits, const i64* __restrict__ row_splits,
                             i64 num_clouds, i64 num_boxes, i64 num_pieces, i64 row_words,
                             const u32* __restrict__ words, const i32* __restrict__ piece_starts,
                             const i64* __restrict__ counts, const i64* __restrict__ member_splits,
                             i64 num_samples, i64 num_entries, i64* __restrict__ entries) {
  const i64 entry = thread_index();
  if (entry >= num_entries) return;
  const i64 number =
      member_splits ? row_of_index(member_splits, num_boxes, entry) : entry / num_samples;
  if (counts[number] == 0) {
    entries[entry] = -1;
    return;
  }
  i32 rank = i32(member_splits ? entry - member_splits[number] : entry % num_samples % counts[number]);
  const i32* starts = piece_starts + number * num_pieces;
  const i64 piece = upper_bound(starts, 1, num_pieces, rank) - 1;
  rank -= starts[piece];
  const u32* of_piece = words + number * row_words + piece * WARP_SIZE;
  int word = 0;
  for (; __popc(of_piece[word]) <= rank; ++word) rank -= __popc(of_piece[word]);
  const int nth = word * WARP_SIZE + nth_bit(of_piece[word], rank);
  entries[entry] = CLOUD_OF(number).start + piece * PIECE + nth;
}
