// Sorts the rows of a search in place, by (score, index) or by index. `scores` may be null.
//
// A warp sorts a short row. A longer one is cut into tiles, a block to each. Steps of the network
// that stay within a tile run in shared memory, and each wider step is a launch of its own.
#include "sort_rows.cuh"

template <class Real, class Index>
struct Entry {
  Real score;
  Index index;
};

struct EntryOrder {
  bool by_score;

  template <class Entry>
  __device__ bool operator()(const Entry& a, const Entry& b) const {
    return by_score && a.score != b.score ? a.score < b.score : a.index < b.index;
  }
};

template <class Real, class Index>
struct Row {
  Index* indices;
  Real* scores;
  i64 length;

  __device__ Row(Index* all_indices, Real* all_scores, const i64* row_splits, i64 row)
      : indices(all_indices + row_splits[row]),
        scores(all_scores ? all_scores + row_splits[row] : nullptr),
        length(row_splits[row + 1] - row_splits[row]) {}

  __device__ Entry<Real, Index> load(i64 place) const {
    return {scores ? scores[place] : Real(0), indices[place]};
  }

  __device__ void store(i64 place, const Entry<Real, Index>& entry) const {
    indices[place] = entry.index;
    if (scores) scores[place] = entry.score;
  }
};

// A warp owns one row. It leaves a long one alone, and reports it unless `words` is null.
template <class Real, class Index>
__global__ void sort_short_rows(Index* indices, Real* scores, const i64* __restrict__ row_splits,
                                i64 num_rows, bool by_score, u64* words) {
  __shared__ Entry<Real, Index> rows_of_block[WARPS_PER_BLOCK][MAX_WARP_ROW];
  if (warp_index() >= num_rows) return;
  const Row<Real, Index> row(indices, scores, row_splits, warp_index());
  if (words && lane_index() == 0) report_if_long(row.length, words);
  if (row.length < 2 || row.length > MAX_WARP_ROW) return;
  Entry<Real, Index>* entries = rows_of_block[warp_in_block()];
  const int length = int(row.length);
  for (int slot = lane_index(); slot < length; slot += WARP_SIZE) entries[slot] = row.load(slot);
  warp_write_sorted(entries, length, EntryOrder{by_score},
                    [&](int place, const Entry<Real, Index>& entry) { row.store(place, entry); });
}

// A thread owns one row, and lists it if it is long, with the number of its first tile. One addition
// takes its slot and its tiles, so first tiles ascend in whatever order the threads come. A whole
// launch adds LONG_ROWS_WORD to the cursor, so the words serve again.
__global__ void list_long_rows(const i64* __restrict__ row_splits, i64 num_rows, u64* words,
                               i64* __restrict__ long_rows, i64* __restrict__ first_tiles) {
  const i64 row = thread_index();
  if (row >= num_rows) return;
  const i64 length = row_splits[row + 1] - row_splits[row];
  if (length <= MAX_WARP_ROW) return;
  const u64 before =
      atomicAdd(words + LISTED_ROWS_WORD, row_and_tiles(length)) % words[LONG_ROWS_WORD];
  long_rows[before >> 32] = row;
  first_tiles[before >> 32] = u32(before);
}

// A block owns one tile. If `span` is one tile it sorts it, and otherwise it runs the last steps
// of the merge of that span.
template <class Real, class Index>
__global__ void sort_tiles(Index* indices, Real* scores, const i64* __restrict__ row_splits,
                           bool by_score, const i64* __restrict__ long_rows,
                           const i64* __restrict__ first_tiles, i64 num_long_rows, i64 span) {
  __shared__ Entry<Real, Index> entries[TILE_SIZE];
  const i64 listed = row_of_index(first_tiles, num_long_rows, blockIdx.x);
  const Row<Real, Index> row(indices, scores, row_splits, long_rows[listed]);
  if (span > TILE_SIZE && row.length <= span / 2) return;  // Smaller spans have sorted this row.
  const i64 first = (blockIdx.x - first_tiles[listed]) * TILE_SIZE;
  const int length = int(lesser(row.length - first, i64(TILE_SIZE)));
  for (int slot = threadIdx.x; slot < length; slot += BLOCK_SIZE) {
    entries[slot] = row.load(first + slot);
  }
  __syncthreads();
  const EntryOrder before{by_score};
  if (span == TILE_SIZE) sort_entries<BlockTeam>(entries, length, before);
  else merge_entries<BlockTeam>(entries, length, {2 * TILE_SIZE, TILE_SIZE / 2}, before);
  for (int slot = threadIdx.x; slot < length; slot += BLOCK_SIZE) {
    row.store(first + slot, entries[slot]);
  }
}

// One step at a distance of whole tiles. A block owns the comparisons whose low entry is in its
// tile, and no entry is in two comparisons.
template <class Real, class Index>
__global__ void compare_tiles(Index* indices, Real* scores, const i64* __restrict__ row_splits,
                              bool by_score, const i64* __restrict__ long_rows,
                              const i64* __restrict__ first_tiles, i64 num_long_rows, i64 span,
                              i64 distance) {
  const i64 listed = row_of_index(first_tiles, num_long_rows, blockIdx.x);
  const Row<Real, Index> row(indices, scores, row_splits, long_rows[listed]);
  const i64 first = (blockIdx.x - first_tiles[listed]) * TILE_SIZE;
  if (row.length <= span / 2 || (first & distance)) return;
  const Step<i64> step{span, distance};
  for (i64 low = first + threadIdx.x; low < first + TILE_SIZE; low += BLOCK_SIZE) {
    const i64 high = step.high(low);
    if (high >= row.length) continue;
    const Entry<Real, Index> a = row.load(low), b = row.load(high);
    if (EntryOrder{by_score}(b, a)) {
      row.store(low, b);
      row.store(high, a);
    }
  }
}
