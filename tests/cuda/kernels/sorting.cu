// Uses sort_rows.cuh with no other warp call in between, whose wait would hide a missing barrier.
#include "sort_rows.cuh"

// One warp sorts rows of one length, one after the other, in the same shared memory.
__global__ void sort_in_turn(const i32* rows, i64 num_rows, i64 length, bool in_registers,
                             i32* sorted) {
  __shared__ i32 entries[MAX_WARP_ROW];
  for (i64 first = 0; first < num_rows * length; first += length) {
    for (int slot = lane_index(); slot < length; slot += WARP_SIZE) {
      entries[length - 1 - slot] = rows[first + slot];  // Not the slots that this lane will read.
    }
    const auto write = [&](int place, i32 entry) { sorted[first + place] = entry; };
    if (in_registers) warp_write_ascending(entries, int(length), write);
    else warp_write_sorted(entries, int(length), [](i32 a, i32 b) { return a < b; }, write);
  }
}
