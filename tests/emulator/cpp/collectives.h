// Barriers, votes, shuffles and matches: all that sm_75 has.
#pragma once

namespace emulator {

inline int own_lane() { return threadIdx.x % LANES; }

template <class T>
T shuffle(unsigned mask, T value, int source) {
  const Meeting meeting = meet_lanes(WarpCall::Shuffle, mask, same_bits<Word>(value));
  if (!(meeting.present >> source & 1)) fail("a shuffle reads a lane that exited or is not named");
  return same_bits<T>(meeting.values[source]);
}

// A warp splits into segments of `width` lanes. A lane with no source gets its own value.
inline int lane_at(int index, int width) { return (own_lane() & -width) | (index & (width - 1)); }
inline int lane_below(unsigned distance, int width) {
  return unsigned(own_lane() % width) >= distance ? own_lane() - distance : own_lane();
}
inline int lane_above(unsigned distance, int width) {
  return own_lane() % width + distance < unsigned(width) ? own_lane() + distance : own_lane();
}
inline int lane_across(int bits, int width) {
  return (own_lane() ^ bits) < (own_lane() & -width) + width ? own_lane() ^ bits : own_lane();
}

inline unsigned equal_lanes(const Meeting& meeting) {
  unsigned equal = 0;
  for (int lane = 0; lane < LANES; ++lane) {
    equal |= unsigned(meeting.values[lane] == meeting.values[own_lane()]) << lane;
  }
  return equal & meeting.present;
}

inline unsigned match_all(unsigned mask, Word value, int* all_equal) {
  const Meeting meeting = meet_lanes(WarpCall::Match, mask, value);
  *all_equal = equal_lanes(meeting) == meeting.present;
  return *all_equal ? mask : 0;
}

}  // namespace emulator

inline void __syncthreads(int line = __builtin_LINE()) { emulator::meet_block(line, false); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return emulator::meet_block(line, vote);
}
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) {
  return emulator::meet_block(line, vote) != 0;
}
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) {
  return emulator::meet_block(line, !vote) == 0;
}

inline void __syncwarp(unsigned mask = ~0u) {
  emulator::meet_lanes(emulator::WarpCall::Sync, mask, 0);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  return emulator::meet_lanes(emulator::WarpCall::Vote, mask, vote != 0).nonzero;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// CUDA promises no convergence, so a lane may always find itself alone.
inline unsigned __activemask() { return 1u << emulator::own_lane(); }

#define EXCHANGES(T)                                                                           \
  inline T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {               \
    return emulator::shuffle(mask, value, emulator::lane_at(lane, width));                     \
  }                                                                                            \
  inline T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {   \
    return emulator::shuffle(mask, value, emulator::lane_below(distance, width));              \
  }                                                                                            \
  inline T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize) { \
    return emulator::shuffle(mask, value, emulator::lane_above(distance, width));              \
  }                                                                                            \
  inline T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {           \
    return emulator::shuffle(mask, value, emulator::lane_across(bits, width));                 \
  }                                                                                            \
  inline unsigned __match_any_sync(unsigned mask, T value) {                                   \
    using namespace emulator;                                                                  \
    return equal_lanes(meet_lanes(WarpCall::Match, mask, same_bits<Word>(value)));             \
  }                                                                                            \
  inline unsigned __match_all_sync(unsigned mask, T value, int* all_equal) {                   \
    return emulator::match_all(mask, emulator::same_bits<emulator::Word>(value), all_equal);   \
  }
EXCHANGES(int) EXCHANGES(unsigned) EXCHANGES(long) EXCHANGES(unsigned long)
EXCHANGES(long long) EXCHANGES(unsigned long long) EXCHANGES(float) EXCHANGES(double)
#undef EXCHANGES
