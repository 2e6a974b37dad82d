// What a compiled kernel and the scheduler know of each other.
//
// The headers that kernels see include no system header. NVRTC has none either, and parsing
// them would take longer than compiling a kernel.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

using Word = unsigned long long;
constexpr int LANES = 32;

struct Launch {
  void (*body)(const Word* arguments);
  const Word* arguments;
  char* shared_begin;  // All __shared__ variables, to be poisoned before each block.
  char* shared_end;
  unsigned num_blocks;
  unsigned block_size;
  unsigned order;  // 0 is forward, 1 is reverse, and any other value seeds a shuffle.
  Word work;       // Results: basic blocks run by all threads, and by the busiest one.
  Word max_thread_work;
};

enum class WarpCall { Sync, Vote, Shuffle, Match };

struct Meeting {
  const Word* values;  // By lane.
  unsigned present;    // Lanes that were named in the mask and had not exited.
  unsigned nonzero;    // Those of them whose value was not zero.
};

// Waits for all lanes of `mask` that have not exited, and shows what each brought.
Meeting meet_lanes(WarpCall call, unsigned mask, Word value);

// Waits for the whole block at the barrier on source line `line`, and counts the votes.
int meet_block(int line, bool vote);

// Abandons the launch.
[[noreturn]] void fail(const char* message);

}  // namespace emulator
