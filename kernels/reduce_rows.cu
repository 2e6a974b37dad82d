// The sum, mean, minimum or maximum of each row, in the order of protocol/reduce_rows.py.
// Neighbouring threads take neighbouring channels.
#include "reduce_rows.cuh"

constexpr i64 ROW_CHUNK = 256;

template <class Value>
struct Accumulator {
  typedef double Type;
};

template <>
struct Accumulator<i64> {
  typedef i64 Type;
};

template <class Value>
using TotalOf = typename Accumulator<Value>::Type;

// Users can write to a result's indices. One out of range stands for the first value.
__device__ inline i64 in_range(i64 index, i64 num_values) {
  return u64(index) < u64(num_values) ? index : 0;
}

// One channel of the entries. `indices` is null when the rows are those of `values` itself.
template <class Value, class Index>
struct Channel {
  const Value* values;
  const Index* indices;
  i64 num_values, channels, channel;

  __device__ Value operator()(i64, i64 position) const {
    const i64 source = indices ? in_range(indices[position], num_values) : position;
    return values[source * channels + channel];
  }
};

// A thread owns one channel of one slot at the level for `span`, and reads only the level below.
template <class Value, class Index>
__global__ void fold_pieces(const Value* values, const Index* indices, const i64* row_splits,
                            i64 num_values, i64 num_rows, i64 num_entries, i64 channels, i64 how,
                            TotalOf<Value>* partials, i64 span) {
  const i64 slot = thread_index() / channels, channel = thread_index() % channels;
  const Partials<ROW_CHUNK, TotalOf<Value>> column{partials, num_entries, channels, channel, how};
  const Channel<Value, Index> entry{values, indices, num_values, channels, channel};
  column.fill(row_splits, num_rows, span, slot, entry);
}

// A thread owns one channel of one row. One of the two outputs is null.
template <class Value, class Index>
__global__ void finish_rows(const Value* values, const Index* indices, const i64* row_splits,
                            i64 num_values, i64 num_rows, i64 num_entries, i64 channels, i64 how,
                            TotalOf<Value>* partials, Value* rounded, TotalOf<Value>* unrounded) {
  const i64 row = thread_index() / channels, channel = thread_index() % channels;
  if (row >= num_rows) return;
  const i64 begin = row_splits[row], end = row_splits[row + 1];
  const Partials<ROW_CHUNK, TotalOf<Value>> column{partials, num_entries, channels, channel, how};
  const Channel<Value, Index> entry{values, indices, num_values, channels, channel};
  TotalOf<Value> total = 0;
  if (begin < end) {
    total = column.fold_row(row, begin, end, entry);
    if (how == MEAN) total /= end - begin;
  }
  if (rounded) rounded[thread_index()] = Value(total);
  else unrounded[thread_index()] = total;
}

// An entry's index if its value is the row's extreme. The minimum of these is the winner.
template <class Real, class Index>
struct Candidate {
  const Real *values, *extremes;
  const Index* indices;
  i64 num_values, channels, channel;

  __device__ i64 operator()(i64 row, i64 position) const {
    const i64 index = in_range(indices[position], num_values);
    const Real value = values[index * channels + channel];
    return value == extremes[row * channels + channel] || value != value ? index : I64_MAX;
  }
};

// As fold_pieces, over the candidates.
template <class Real, class Index>
__global__ void find_piece_winners(const Real* values, const Index* indices, const i64* row_splits,
                                   i64 num_values, i64 num_rows, i64 num_entries, i64 channels,
                                   const Real* extremes, i64* partials, i64 span) {
  const i64 slot = thread_index() / channels, channel = thread_index() % channels;
  const Partials<ROW_CHUNK, i64> column{partials, num_entries, channels, channel, MIN};
  const Candidate<Real, Index> entry{values, extremes, indices, num_values, channels, channel};
  column.fill(row_splits, num_rows, span, slot, entry);
}

// A thread owns one channel of one row.
template <class Real, class Index>
__global__ void find_winners(const Real* values, const Index* indices, const i64* row_splits,
                             i64 num_values, i64 num_rows, i64 num_entries, i64 channels,
                             const Real* extremes, i64* partials, i64* winners) {
  const i64 row = thread_index() / channels, channel = thread_index() % channels;
  if (row >= num_rows) return;
  const i64 begin = row_splits[row], end = row_splits[row + 1];
  const Partials<ROW_CHUNK, i64> column{partials, num_entries, channels, channel, MIN};
  const Candidate<Real, Index> entry{values, extremes, indices, num_values, channels, channel};
  winners[thread_index()] = begin < end ? column.fold_row(row, begin, end, entry) : -1;
}
