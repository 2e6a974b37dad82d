// Finds two accesses to one byte that nothing orders, whichever of them happened to run first.
//
// As in CUDA's memory model, only __syncthreads and __syncwarp order the threads of a block: a
// shuffle or a vote does not. Blocks are ordered only in a launch that has passed a fence. Atomic
// and volatile accesses do not race with each other, nor does a store that changes nothing.
namespace races {

using emulator::LANES;

constexpr u32 MAX_THREADS = 1024;

// A phase is a block's time between two barriers. Phases are numbered on through all launches.
u32 phase, first_of_block, first_of_launch;
bool fenced;
// How often each thread has been at a __syncwarp, and that count for each lane when they last met.
u32 warp_syncs[MAX_THREADS];
u32 warp_syncs_seen[MAX_THREADS][LANES];

struct Record {
  u32 phase;
  u32 warp_syncs;
  u16 thread : 12;
  u16 bytes : 4;  // Of its word.
  u16 site;
};

// The latest access of a kind, and one before it that was not ordered with it.
struct Records {
  Record latest, rival;
};

struct Word {
  u32 tag;
  Record write;
  Records reads, atomics;
};

// Words share these slots. A word that is pushed out can hide a race, and never feigns one.
constexpr int SLOT_BITS = 18;
Word slots[1 << SLOT_BITS];

Word& word_at(u64 number) {
  const u32 tag = number >> SLOT_BITS;
  Word& word = slots[(number + tag * 40503ULL) % (1 << SLOT_BITS)];
  if (word.tag != tag) word = {tag};
  return word;
}

INLINE bool is_before(const Record& earlier, const Record& now, bool is_shared) {
  if (earlier.phase < first_of_block) return earlier.phase < first_of_launch || is_shared || fenced;
  if (earlier.phase < now.phase || earlier.thread == now.thread) return true;
  return earlier.thread / LANES == now.thread / LANES &&
         earlier.warp_syncs < warp_syncs_seen[now.thread][earlier.thread % LANES];
}

INLINE void add(Records& records, const Record& now, bool is_shared) {
  const Record& latest = records.latest;
  // A rival from another warp stays one for longer than a lane of this warp does.
  const bool is_near = latest.phase == now.phase && latest.thread / LANES == now.thread / LANES;
  if (!is_before(latest, now, is_shared) && (!is_near || is_before(records.rival, now, is_shared))) {
    records.rival = latest;
  }
  records.latest = now;
}

// Notes an access to some bytes of one word, and returns the record that it races with, or null.
INLINE const Record* visit(u64 number, u32 bytes, Access access, u32 site, bool is_shared) {
  Word& word = word_at(number);
  const Record now{phase, warp_syncs[threadIdx.x], u16(threadIdx.x), u16(bytes), u16(site)};
  const auto races = [&](const Record& other) {
    return other.bytes & bytes && !is_before(other, now, is_shared);
  };
  if (races(word.write)) return &word.write;
  if (access == Access::Write || access == Access::AtomicWrite) {
    if (races(word.reads.latest)) return &word.reads.latest;
    if (races(word.reads.rival)) return &word.reads.rival;
  }
  if (access == Access::Write || access == Access::Read) {
    if (races(word.atomics.latest)) return &word.atomics.latest;
    if (races(word.atomics.rival)) return &word.atomics.rival;
  }
  if (access == Access::Write) word.write = now;
  if (access == Access::Read) add(word.reads, now, is_shared);
  if (access == Access::AtomicWrite) add(word.atomics, now, is_shared);
  return nullptr;
}

const char* describe(const Record& other) {
  if (other.phase < first_of_block) return "a race between two blocks";
  if (other.thread / LANES != threadIdx.x / LANES) return "a race between two warps of a block";
  return "a race between two lanes of a warp";
}

}  // namespace races
