// Runs a translated kernel on the emulator's scheduler. It is compiled after ptx.h and races.h.
#include <fenv.h>
#include <string.h>

using emulator::LANES;
using emulator::meet_lanes;
using emulator::Meeting;
using emulator::WarpCall;

extern "C" const char* run_launch(emulator::Launch* launch);

namespace ptx {

constexpr u32 MAX_SHARED_BYTES = 48 << 10;
constexpr u32 STACK_BYTES = 256 << 10;
constexpr u32 POISON = 0x7b7b7b7b;

struct Job {
  u64 (*kernel)(void** arguments);
  void** arguments;
  u32 num_blocks, block_size, shared_bytes, order;
  const bool* is_removed;  // By site: barriers that are passed over.
  // Results.
  bool* is_reached;  // By site: barriers that a thread came to.
  u64 warp_instructions;
  u32 racing_sites[2];
};

alignas(128) char shared_memory[MAX_SHARED_BYTES];

static Job* job;
static u64 threads_started;
static u64 longest_lane[races::MAX_THREADS / LANES];

u64 in_shared(u32 offset, u32 size) {
  if (u64(offset) + size > job->shared_bytes) fail("an access outside shared memory");
  return u64(shared_memory) + offset;
}

u64 touch(u64 address, u32 size, Access access, u32 site, const void* values) {
  if (address & (size - 1)) fail("a misaligned address");
  if (address < 4096) fail("a null pointer");
  const bool is_local = address - u64(__builtin_frame_address(0)) < STACK_BYTES;
  if (site == 0 || is_local) return address;
  if (values && memcmp(values, reinterpret_cast<void*>(address), size) == 0) return address;
  const bool is_shared = address - u64(shared_memory) < MAX_SHARED_BYTES;
  const u32 bytes = ((1 << at_most(size, 4)) - 1) << address % 4;
  for (u64 word = address / 4; 4 * word < address + size; ++word) {
    if (const races::Record* other = races::visit(word, bytes, access, site, is_shared)) {
      job->racing_sites[0] = other->site;
      job->racing_sites[1] = site;
      fail(races::describe(*other));
    }
  }
  return address;
}

void fence() { races::fenced = true; }

static bool waits_at(u32 site) {
  job->is_reached[site] = true;
  return !job->is_removed[site];
}

void sync_warp(u32 mask, u32 site) {
  if (!waits_at(site)) return;
  const Meeting meeting = meet_lanes(WarpCall::Sync, mask, ++races::warp_syncs[threadIdx.x]);
  u32* seen = races::warp_syncs_seen[threadIdx.x];
  for (int other = 0; other < LANES; ++other) {
    if (meeting.present >> other & 1) seen[other] = meeting.values[other];
  }
}

u32 count_in_block(int barrier, bool vote) {
  const u32 next_phase = races::phase + 1;
  const u32 votes = emulator::meet_block(barrier, vote);
  races::phase = next_phase;
  return votes;
}

void sync_block(int barrier, u32 site) {
  if (waits_at(site)) count_in_block(barrier, false);
}

u32 ballot(u32 mask, bool vote) { return meet_lanes(WarpCall::Vote, mask, vote).nonzero; }

// `limits` holds the bits that name a lane's segment, and the last lane that may be read in it.
Flagged shuffle(Shuffle mode, u32 value, u32 distance, u32 limits, u32 mask) {
  const int own = lane(), step = distance % LANES, segment = limits >> 8 & 31;
  const int first = own & segment, bound = first | (limits & 31 & ~segment);
  const int wanted = mode == Shuffle::up     ? own - step
                     : mode == Shuffle::down ? own + step
                     : mode == Shuffle::bfly ? own ^ step
                                             : first | (step & ~segment);
  const bool exists = mode == Shuffle::up ? wanted >= bound : wanted <= bound;
  const int source = exists ? wanted : own;
  const Meeting meeting = meet_lanes(WarpCall::Shuffle, mask, value);
  return {meeting.present >> source & 1 ? u32(meeting.values[source]) : POISON, exists};
}

// The lanes that hold this value, and whether those are all.
Flagged match_any(u32 mask, u64 value) {
  const Meeting meeting = meet_lanes(WarpCall::Match, mask, value);
  u32 equal = 0;
  for (int other = 0; other < LANES; ++other) equal |= u32(meeting.values[other] == value) << other;
  return {equal & meeting.present, !(meeting.present & ~equal)};
}

Flagged match_all(u32 mask, u64 value) {
  const Flagged equal = match_any(mask, value);
  return {equal.flag ? equal.value : 0, equal.flag};
}

void set_rounding(Rounding rounding) {
  constexpr int MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  fesetround(MODES[int(rounding)]);
}

// A warp's instructions are those of its busiest lane.
static void run_thread(const emulator::Word*) {
  if (threads_started++ % blockDim.x == 0) {
    races::first_of_block = ++races::phase;
    memset(longest_lane, 0, sizeof longest_lane);
  }
  const u64 executed = job->kernel(job->arguments);
  u64& longest = longest_lane[threadIdx.x / LANES];
  if (executed <= longest) return;
  job->warp_instructions += executed - longest;
  longest = executed;
}

// Returns what went wrong, or null.
extern "C" const char* run_job(Job* next) {
  if (next->shared_bytes > MAX_SHARED_BYTES) return "too much shared memory";
  job = next;
  threads_started = 0;
  races::first_of_launch = ++races::phase;
  races::fenced = false;
  emulator::Launch launch{run_thread,      nullptr,         shared_memory,
                          shared_memory + job->shared_bytes,
                          job->num_blocks, job->block_size, job->order};
  return run_launch(&launch);
}

}  // namespace ptx
