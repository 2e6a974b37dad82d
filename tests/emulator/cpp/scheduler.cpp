// Runs a launch on the calling thread: one block at a time, each CUDA thread a fiber.
//
// A thread runs until it must wait for others, and a warp runs as far ahead of the other warps
// as barriers allow. So a missing barrier changes the result under some order of threads.
#include <string.h>

#include "fiber.h"
#include "runtime.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

constexpr unsigned MAX_BLOCK_SIZE = 1024;
constexpr int SHARED_POISON = 0x7b;

enum class State { Ready, AtWarpCall, AtBarrier, Exited };

struct Thread {
  Fiber fiber;
  State state;
  unsigned index;
  WarpCall call;
  unsigned mask;
  int barrier_line;
  Word value;
  Meeting meeting;
  Word work;
};

Launch* launch;
const char* failure;
Fiber host;
Thread threads[MAX_BLOCK_SIZE];
unsigned num_started;  // Fibers live on from launch to launch.
Thread* current;
Thread* queue[LANES];  // The lanes that still have their turn to come.
int queue_length;
Word exchanged[LANES];
int barrier_votes;
Word random_state;

unsigned random_below(unsigned bound) {
  random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
  return (random_state >> 32) * bound >> 32;
}

Word common_divisor(Word a, Word b) { return b ? common_divisor(b, a % b) : a; }

// Visits 0 to count - 1 in the launch's order, without a table, as grids can be large.
class Order {
 public:
  explicit Order(unsigned count) : count_(count), first_(0), step_(1) {
    if (launch->order == 1) first_ = step_ = count - 1;
    if (launch->order <= 1) return;
    first_ = random_below(count);
    do step_ = 1 + random_below(count);
    while (common_divisor(count, step_) != 1);
  }

  unsigned operator[](unsigned turn) const { return (first_ + turn * step_) % count_; }

 private:
  Word count_, first_, step_;
};

// The queue is served from its end.
void enqueue_ready_lanes(Thread* warp) {
  const bool shuffled = launch->order > 1;
  for (int turn = 0; turn < LANES; ++turn) {
    Thread* lane = warp + (launch->order == 0 ? LANES - 1 - turn : turn);
    if (lane->state != State::Ready) continue;
    const int slot = shuffled ? random_below(queue_length + 1) : queue_length;
    queue[queue_length++] = queue[slot];
    queue[slot] = lane;
  }
}

// Lanes hand over to each other directly, which halves the switches.
void pass_turn(Fiber& from) {
  if (queue_length == 0) return from.switch_to(host);
  current = queue[--queue_length];
  threadIdx.x = current->index;
  from.switch_to(current->fiber);
}

void wait_as(State state) {
  current->state = state;
  pass_turn(current->fiber);
}

void thread_main() {
  current->fiber.arrive();
  for (;;) {
    current->work = 0;
    launch->body(launch->arguments);
    launch->work += current->work;
    if (current->work > launch->max_thread_work) launch->max_thread_work = current->work;
    wait_as(State::Exited);
  }
}

// Lets the lanes in `caller`'s mask go on if all that have not exited wait at the same call.
bool release_lanes(Thread* warp, const Thread& caller) {
  Meeting meeting{exchanged, 0, 0};
  for (unsigned rest = caller.mask; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    const Thread& other = warp[lane];
    if (other.state == State::Exited) continue;
    if (other.state != State::AtWarpCall) return false;
    if (other.mask != caller.mask || other.call != caller.call) return false;
    meeting.present |= 1u << lane;
    meeting.nonzero |= unsigned(other.value != 0) << lane;
  }
  for (unsigned rest = meeting.present; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    exchanged[lane] = warp[lane].value;
    warp[lane].meeting = meeting;
    warp[lane].state = State::Ready;
  }
  return true;
}

void run_warp(Thread* warp) {
  for (bool released = true; released;) {
    enqueue_ready_lanes(warp);
    if (queue_length) pass_turn(host);
    if (failure) return;
    released = false;
    for (Thread* lane = warp; lane < warp + LANES; ++lane) {
      if (lane->state == State::AtWarpCall) released |= release_lanes(warp, *lane);
    }
  }
}

// Called when no thread can run. Returns whether the block goes on past a barrier.
bool release_barrier() {
  unsigned waiting = 0;
  int line = 0;
  barrier_votes = 0;
  for (Thread* thread = threads; thread < threads + launch->block_size; ++thread) {
    if (thread->state == State::AtWarpCall) {
      failure = "deadlock: lanes named in a warp mask never reach the same call";
      return false;
    }
    if (thread->state != State::AtBarrier) continue;
    if (waiting++ && thread->barrier_line != line) {
      failure = "threads of a block wait at different __syncthreads";
      return false;
    }
    line = thread->barrier_line;
    barrier_votes += thread->value;
    thread->state = State::Ready;
  }
  if (waiting && waiting < launch->block_size) failure = "__syncthreads after some threads exited";
  return waiting == launch->block_size;
}

void run_block() {
#ifndef __SANITIZE_ADDRESS__  // There, red zones lie between the variables.
  memset(launch->shared_begin, SHARED_POISON, launch->shared_end - launch->shared_begin);
#endif
  const unsigned num_warps = (launch->block_size + LANES - 1) / LANES;
  for (unsigned index = 0; index < num_warps * LANES; ++index) {
    threads[index].state = index < launch->block_size ? State::Ready : State::Exited;
  }
  do {
    const Order warps(num_warps);
    for (unsigned turn = 0; turn < num_warps && !failure; ++turn) {
      run_warp(threads + warps[turn] * LANES);
    }
  } while (!failure && release_barrier());
}

bool start_fibers(unsigned count) {
  for (; num_started < count; ++num_started) {
    threads[num_started].index = num_started;
    if (!threads[num_started].fiber.start(thread_main, num_started)) return false;
  }
  return true;
}

}  // namespace

Meeting meet_lanes(WarpCall call, unsigned mask, Word value) {
  if (!(mask >> current->index % LANES & 1)) fail("a lane is not in the mask of its own warp call");
  current->call = call;
  current->mask = mask;
  current->value = value;
  wait_as(State::AtWarpCall);
  return current->meeting;
}

int meet_block(int line, bool vote) {
  current->barrier_line = line;
  current->value = vote;
  wait_as(State::AtBarrier);
  return barrier_votes;
}

void fail(const char* message) {
  failure = message;
  queue_length = 0;
  wait_as(State::Exited);
  __builtin_trap();
}

// Kernels built with -fsanitize-coverage=trace-pc call this in every basic block.
extern "C" void __sanitizer_cov_trace_pc() { ++current->work; }

// Returns what went wrong, or null.
extern "C" const char* run_launch(Launch* next) {
  launch = next;
  failure = nullptr;
  random_state = launch->order;
  gridDim = {launch->num_blocks, 1, 1};
  blockDim = {launch->block_size, 1, 1};
  if (!start_fibers(launch->block_size)) return "no memory for the threads' stacks";
  const Order blocks(launch->num_blocks);
  for (unsigned turn = 0; turn < launch->num_blocks && !failure; ++turn) {
    blockIdx.x = blocks[turn];
    run_block();
  }
  if (failure) num_started = 0;  // Some fibers are stuck in the middle of the kernel.
  return failure;
}

}  // namespace emulator
