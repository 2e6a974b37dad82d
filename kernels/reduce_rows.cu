// The sum, mean, minimum or maximum of each row, in the order of protocol/reduce_rows.py.
//
// A row longer than `span` entries has a partial result for each `span` of them, counted from its
// start; span is CHUNK, CHUNK^2 and so on, one level each. Partials need no scan to find their
// place. Cut the flat entries into windows of `span`: at most two such pieces begin in a window,
// one that continues a row and one that starts a row, so each window has two slots.
//
// Neighbouring threads take neighbouring channels. No thread folds more than CHUNK entries.
#include "common.cuh"

constexpr i64 CHUNK = 256;
constexpr i64 SUM = 0, MEAN = 1, MIN = 2, MAX = 3;

template <class Value>
struct Accumulator {
  typedef double Type;
};

template <>
struct Accumulator<i64> {
  typedef i64 Type;
};

__device__ inline double add(double a, double b) { return a + b; }
__device__ inline i64 add(i64 a, i64 b) { return i64(u64(a) + u64(b)); }  // Wraps, as NumPy does.

template <class Total, class Entry>
__device__ inline Total fold(i64 count, i64 how, Entry entry) {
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

// The levels lie end to end, the finest first. This is the first slot of the one for `span`.
__device__ inline i64 level_start(i64 num_entries, i64 span) {
  i64 start = 0;
  for (i64 finer = CHUNK; finer < span; finer *= CHUNK) start += 2 * (num_entries / finer + 1);
  return start;
}

// One channel of the input and of the partials.
template <class Value, class Index>
struct Column {
  typedef typename Accumulator<Value>::Type Total;
  const Value* values;
  const Index* indices;  // Null when the rows are those of `values` itself.
  const Total* partials;
  i64 num_entries, channels, channel;

  // Folds the entries [begin, end) of the row that starts at `row_start`, from pieces of `span`.
  __device__ Total fold_range(i64 row_start, i64 begin, i64 end, i64 span, i64 how) const {
    if (span == 1) {
      return fold<Total>(end - begin, how, [&](int k) {
        return values[(indices ? i64(indices[begin + k]) : begin + k) * channels + channel];
      });
    }
    const i64 first_slot = level_start(num_entries, span) + 2 * (begin / span);
    return fold<Total>((end - begin + span - 1) / span, how, [&](int k) {
      const bool starts_row = k == 0 && begin == row_start;
      return partials[(first_slot + 2 * k + starts_row) * channels + channel];
    });
  }
};

// A thread owns one channel of one slot at the level for `span`, and reads only the level below.
template <class Value, class Index>
__global__ void fold_pieces(const Value* values, const Index* indices, const i64* row_splits,
                            i64 num_rows, i64 num_entries, i64 channels, i64 span, i64 how,
                            typename Accumulator<Value>::Type* partials) {
  const i64 slot = thread_index() / channels, channel = thread_index() % channels;
  const i64 window = slot / 2 * span;
  const bool starts_row = slot % 2;
  if (window >= num_entries) return;

  // A long row that starts in this window reaches its end; one that continues holds its beginning.
  const i64 probe = starts_row ? lesser(window + span, num_entries) - 1 : window;
  const i64 row = row_of_index(row_splits, num_rows, probe);
  const i64 row_start = row_splits[row], row_end = row_splits[row + 1];
  const i64 begin = window + row_start % span;
  if (row_end - row_start <= span || starts_row != (row_start >= window) || begin >= row_end) return;

  const Column<Value, Index> column{values, indices, partials, num_entries, channels, channel};
  partials[(level_start(num_entries, span) + slot) * channels + channel] =
      column.fold_range(row_start, begin, lesser(begin + span, row_end), span / CHUNK, how);
}

// A thread owns one channel of one row, and folds the coarsest level that the row has. One of
// the two outputs is null.
template <class Value, class Index>
__global__ void finish_rows(const Value* values, const Index* indices, const i64* row_splits,
                            i64 num_rows, i64 num_entries, i64 channels, i64 how,
                            const typename Accumulator<Value>::Type* partials, Value* rounded,
                            typename Accumulator<Value>::Type* unrounded) {
  const i64 row = thread_index() / channels, channel = thread_index() % channels;
  if (row >= num_rows) return;
  const i64 begin = row_splits[row], end = row_splits[row + 1];
  i64 span = 1;
  while (end - begin > span * CHUNK) span *= CHUNK;

  const Column<Value, Index> column{values, indices, partials, num_entries, channels, channel};
  typename Accumulator<Value>::Type total = 0;
  if (begin < end) {
    total = column.fold_range(begin, begin, end, span, how);
    if (how == MEAN) total /= end - begin;
  }
  if (rounded) rounded[thread_index()] = Value(total);
  else unrounded[thread_index()] = total;
}
