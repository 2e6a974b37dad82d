// What translated PTX calls. Like the emulator's headers, it includes no system header.
#include "runtime.h"

namespace ptx {

using emulator::fail;

// The types have their names in PTX.
using pred = bool;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using u128 = unsigned __int128;
using s8 = signed char;
using s16 = short;
using s32 = int;
using s64 = long long;
using s128 = __int128;
using b8 = u8;
using b16 = u16;
using b32 = u32;
using b64 = u64;
using f32 = float;
using f64 = double;
#ifdef __FLT16_MAX__
using f16 = _Float16;
#endif

#define BIT_CAST __builtin_bit_cast
#define INLINE __attribute__((always_inline)) inline

#define EXPORT_KERNEL(call) \
  extern "C" __attribute__((externally_visible)) u64 kernel(void** arguments) { return call; }

// Memory and threads, in device.cpp.

enum class Access { Read, Write, AtomicRead, AtomicWrite };
enum class Shuffle { up, down, bfly, idx };

struct Flagged {
  u32 value;
  bool flag;
};

extern char shared_memory[];

// These two check an access, and return its address on the host. A store shows its `values`.
u64 in_shared(u32 offset, u32 size);
u64 touch(u64 address, u32 size, Access access, u32 site, const void* values);

void fence();
void sync_warp(u32 mask, u32 site);
void sync_block(int barrier, u32 site);
u32 count_in_block(int barrier, bool vote);
u32 ballot(u32 mask, bool vote);
Flagged shuffle(Shuffle mode, u32 value, u32 distance, u32 limits, u32 mask);
Flagged match_any(u32 mask, u64 value);
Flagged match_all(u32 mask, u64 value);

INLINE u32 lane() { return threadIdx.x % emulator::LANES; }

template <class T, class Combine>
T reduce(u32 mask, T value, Combine combine) {
  const auto meeting = emulator::meet_lanes(emulator::WarpCall::Match, mask, value);
  for (u32 others = meeting.present & ~(1u << lane()); others; others &= others - 1) {
    value = combine(value, T(meeting.values[__builtin_ctz(others)]));
  }
  return value;
}

// Floats.

enum class Rounding { Nearest, TowardZero, Down, Up };
void set_rounding(Rounding rounding);

// Keeps the compiler from moving a computation to where another rounding holds.
template <class T>
T opaque(T value) {
  volatile T held = value;
  return held;
}

#define ROUNDED(direction, expression)        \
  ({                                          \
    set_rounding(Rounding::direction);        \
    const auto rounded = opaque(expression);  \
    set_rounding(Rounding::Nearest);          \
    rounded;                                  \
  })

INLINE u32 flush_denormal(u32 bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }

// A number wins over NaN, and -0 is less than +0.
template <class T>
INLINE T float_min(T a, T b) {
  return a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b;
}

template <class Integer>
Integer saturate(long double whole, u64 of_nan) {
  constexpr Integer lowest = Integer(-1) < 0 ? Integer(1ULL << (8 * sizeof(Integer) - 1)) : 0;
  constexpr Integer highest = ~lowest;
  if (whole != whole) return of_nan;
  return whole <= lowest ? lowest : whole >= highest ? highest : Integer(whole);
}

// Integers. No division traps on a GPU.

template <class T>
T quotient(T a, T b) {
  return b == 0 ? -1 : b < 0 && b == T(-1) ? -a : a / b;
}

template <class T>
T remainder(T a, T b) {
  return b == 0 ? -1 : a - quotient(a, b) * b;
}

INLINE u32 at_most(u32 value, u32 limit) { return value < limit ? value : limit; }
INLINE int highest_bit(u64 bits) { return bits ? 63 - __builtin_clzll(bits) : -1; }

template <class T>
T reverse_bits(T bits) {
  T reversed = 0;
  for (u32 bit = 0; bit < 8 * sizeof(T); ++bit) reversed = reversed << 1 | (bits >> bit & 1);
  return reversed;
}

// A signed field is extended by its own sign.
template <class T>
T extract_field(T bits, u8 start, u8 length) {
  if (length == 0) return 0;
  const u32 spare = 128 - at_most(length, 8 * sizeof(T));
  const u128 at_top = u128(s128(bits) >> at_most(start, 64)) << spare;
  return T(-1) < 0 ? T(s128(at_top) >> spare) : T(at_top >> spare);
}

template <class T>
T insert_field(T field, T bits, u8 start, u8 length) {
  if (start >= 8 * sizeof(T)) return bits;
  const T mask = ((u128(1) << at_most(length, 64)) - 1) << start;
  return (bits & ~mask) | (field << start & mask);
}

// Each nibble of `selectors` picks one of eight bytes or, with its top bit, that byte's sign.
inline u32 permute_bytes(u32 low, u32 high, u32 selectors) {
  u32 result = 0;
  for (int place = 0; place < 4; ++place, selectors >>= 4) {
    const s8 byte = (u64(high) << 32 | low) >> 8 * (selectors & 7);
    result |= u32(u8(selectors & 8 ? byte >> 7 : byte)) << 8 * place;
  }
  return result;
}

inline u32 truth_table(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

// The position of the nth set bit from `start` upwards or, if nth is negative, downwards.
inline u32 find_set_bit(u32 bits, u32 start, s32 nth) {
  if (nth == 0) return bits >> start & 1 ? start : ~0u;
  const int step = nth > 0 ? 1 : -1;
  for (u32 bit = start; bit < 32; bit += step) {
    if (bits >> bit & 1 && (nth -= step) == 0) return bit;
  }
  return ~0u;
}

}  // namespace ptx

using namespace ptx;
