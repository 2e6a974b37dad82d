// Folding rows of any length with bounded work for each thread, and without atomics.
//
// A row longer than `span` entries has a partial result for each piece of `span` entries, counted
// from its start; span is CHUNK, CHUNK^2 and so on, one level each. Partials need no scan to find
// their place. Cut the flat entries into windows of `span`: at most two pieces begin in a window,
// one that continues a row and one that starts a row, so each window has two slots.
#pragma once
#include "common.cuh"

constexpr i64 SUM = 0, MEAN = 1, MIN = 2, MAX = 3;

__device__ inline double add(double a, double b) { return a + b; }
__device__ inline i64 add(i64 a, i64 b) { return i64(u64(a) + u64(b)); }  // Wraps, as NumPy does.

// From entry(0) to entry(count - 1), in that order.
template <class Total, class Entry>
__device__ inline Total fold(int count, i64 how, Entry entry) {
  Total total = entry(0);
  if (how == SUM || how == MEAN) {
#pragma unroll 4
    for (int k = 1; k < count; ++k) total = add(total, Total(entry(k)));
    return total;
  }
#pragma unroll 4
  for (int k = 1; k < count; ++k) {
    const Total next = entry(k);
    if ((how == MIN ? next < total : total < next) || next != next) total = next;
  }
  return total;
}

// One column of the partials, shape (slots of all levels, num_columns). `entry(row, position)`
// gives that column of the input. No call folds more than CHUNK numbers.
template <i64 CHUNK, class Total>
struct Partials {
  Total* data;
  i64 num_entries, num_columns, column, how;

  // Fills one slot of the level for `span`, if a piece begins there, from the level below.
  template <class Entry>
  __device__ void fill(const i64* row_splits, i64 num_rows, i64 span, i64 slot, Entry entry) const {
    const i64 window = slot / 2 * span;
    const bool starts_row = slot % 2;
    if (window >= num_entries) return;
    // A long row that starts in this window reaches its end; one that continues holds its start.
    const i64 probe = starts_row ? lesser(window + span, num_entries) - 1 : window;
    const i64 row = row_of_index(row_splits, num_rows, probe);
    const i64 row_start = row_splits[row], row_end = row_splits[row + 1];
    if (row_end - row_start <= span || starts_row != (row_start >= window)) return;
    const i64 begin = window + row_start % span;
    if (begin >= row_end) return;
    at(level_start(span) + slot) =
        fold_pieces(row, begin, lesser(begin + span, row_end), starts_row, span / CHUNK, entry);
  }

  // A whole row that is not empty, from the coarsest level that it has. All levels must be filled.
  template <class Entry>
  __device__ Total fold_row(i64 row, i64 begin, i64 end, Entry entry) const {
    i64 span = 1;
    while (end - begin > span * CHUNK) span *= CHUNK;
    return fold_pieces(row, begin, end, true, span, entry);
  }

 private:
  __device__ Total& at(i64 slot) const { return data[slot * num_columns + column]; }

  // The levels lie end to end, the finest first.
  __device__ i64 level_start(i64 span) const {
    i64 start = 0;
    for (i64 finer = CHUNK; finer < span; finer *= CHUNK) start += 2 * (num_entries / finer + 1);
    return start;
  }

  template <class Entry>
  __device__ Total fold_pieces(i64 row, i64 begin, i64 end, bool starts_row, i64 span,
                               Entry entry) const {
    if (span == 1) {
      return fold<Total>(end - begin, how, [&](int k) { return entry(row, begin + k); });
    }
    const i64 first = level_start(span) + 2 * (begin / span);
    return fold<Total>((end - begin + span - 1) / span, how,
                       [&](int k) { return at(first + 2 * k + (starts_row && k == 0)); });
  }
};
