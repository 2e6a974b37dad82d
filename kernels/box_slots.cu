// What pooling puts in the slots.
#include "box.cuh"

// A thread owns one word of the output, so stores are coalesced for rows of any width.
template <class Word>
__global__ void gather_slots(const Word* words, i64 width, const i64* slots, i64 num_slots,
                             Word* gathered) {
  const i64 word = thread_index(), slot = word / width;
  if (slot >= num_slots) return;
  const i64 row = slots[slot];
  gathered[word] = row < 0 ? Word(0) : words[row * width + word % width];
}

// A thread owns one slot, and overwrites its point with the three values of the inside test, with
// `up` pointing up. The zeros of an empty box stay.
template <class Value, class Real>
__global__ void move_into_frames(const Real* __restrict__ frames, i64 up_axis,
                                 const i64* __restrict__ counts, i64 num_samples, i64 num_slots,
                                 Value* __restrict__ pooled) {
  const i64 slot = thread_index(), number = slot / num_samples;
  if (slot >= num_slots || counts[number] == 0) return;
  Value* point = pooled + 3 * slot;
  const Box<Real> box = BOX_OF(number);
  const auto [along, left, above] = box.offset_of([&](int axis) { return Real(point[axis]); });
  point[2] = Value(up_axis == 1 ? box.up - point[1] : above);  // The camera's y points down.
  point[0] = Value(along);
  point[1] = Value(left);
}
