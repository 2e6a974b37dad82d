// Maths functions, bit tricks and conversions.
#pragma once

namespace emulator {

template <class To, class From>
To same_bits(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

// CUDA's conversion intrinsics saturate.
template <class Integer>
Integer saturate(double whole) {
  constexpr Integer lowest = Integer(1ULL << (8 * sizeof(Integer) - 1));
  if (whole != whole) fail("NaN is converted to an integer");
  return whole <= double(lowest) ? lowest : whole >= -double(lowest) ? ~lowest : Integer(whole);
}

}  // namespace emulator

#define UNARY(name)                                                  \
  inline float name##f(float x) { return __builtin_##name##f(x); }   \
  inline float name(float x) { return __builtin_##name##f(x); }      \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                              \
  inline float name##f(float x, float y) { return __builtin_##name##f(x, y); }    \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); }       \
  inline double name(double x, double y) { return __builtin_##name(x, y); }
#define PREDICATE(name)                                        \
  inline bool name(float x) { return __builtin_##name(x); }    \
  inline bool name(double x) { return __builtin_##name(x); }

UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint) UNARY(nearbyint)
UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10)
UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(tanh)
BINARY(fmin) BINARY(fmax) BINARY(fmod) BINARY(remainder) BINARY(pow) BINARY(atan2) BINARY(hypot)
BINARY(copysign) BINARY(nextafter) BINARY(fdim)
PREDICATE(isnan) PREDICATE(isinf) PREDICATE(isfinite) PREDICATE(signbit)
#undef UNARY
#undef BINARY
#undef PREDICATE

#define REAL_FUNCTIONS(Real, f)                                                          \
  inline Real fma(Real x, Real y, Real z) { return __builtin_fma##f(x, y, z); }          \
  inline Real ldexp(Real x, int exponent) { return __builtin_ldexp##f(x, exponent); }    \
  inline Real scalbn(Real x, int exponent) { return __builtin_scalbn##f(x, exponent); }  \
  inline Real frexp(Real x, int* exponent) { return __builtin_frexp##f(x, exponent); }   \
  inline int ilogb(Real x) { return __builtin_ilogb##f(x); }                             \
  inline long long llrint(Real x) { return __builtin_llrint##f(x); }                     \
  inline Real rsqrt(Real x) { return 1 / sqrt(x); }                                      \
  inline void sincos(Real x, Real* sine, Real* cosine) { *sine = sin(x), *cosine = cos(x); } \
  inline Real abs(Real x) { return fabs(x); }                                            \
  inline Real min(Real x, Real y) { return fmin(x, y); }                                 \
  inline Real max(Real x, Real y) { return fmax(x, y); }
REAL_FUNCTIONS(float, f)
REAL_FUNCTIONS(double, )
#undef REAL_FUNCTIONS

inline float fmaf(float x, float y, float z) { return fma(x, y, z); }
inline float ldexpf(float x, int exponent) { return ldexp(x, exponent); }
inline float rsqrtf(float x) { return rsqrt(x); }
inline void sincosf(float x, float* sine, float* cosine) { sincos(x, sine, cosine); }

#define MIN_MAX(T)                                   \
  inline T min(T a, T b) { return b < a ? b : a; }   \
  inline T max(T a, T b) { return a < b ? b : a; }
MIN_MAX(int) MIN_MAX(unsigned) MIN_MAX(long) MIN_MAX(unsigned long)
MIN_MAX(long long) MIN_MAX(unsigned long long)
#undef MIN_MAX

inline int abs(int x) { return x < 0 ? -x : x; }
inline long long abs(long long x) { return x < 0 ? -x : x; }
inline long long llabs(long long x) { return abs(x); }

#define ROUNDED(Real, prefix)                                       \
  inline Real prefix##add_rn(Real x, Real y) { return x + y; }      \
  inline Real prefix##sub_rn(Real x, Real y) { return x - y; }      \
  inline Real prefix##mul_rn(Real x, Real y) { return x * y; }      \
  inline Real prefix##div_rn(Real x, Real y) { return x / y; }      \
  inline Real prefix##sqrt_rn(Real x) { return sqrt(x); }
ROUNDED(float, __f)
ROUNDED(double, __d)
#undef ROUNDED

#define TO_INTEGER(name, Integer, Real)                                                  \
  inline Integer name##_rd(Real x) { return emulator::saturate<Integer>(floor(x)); }     \
  inline Integer name##_ru(Real x) { return emulator::saturate<Integer>(ceil(x)); }      \
  inline Integer name##_rz(Real x) { return emulator::saturate<Integer>(trunc(x)); }     \
  inline Integer name##_rn(Real x) { return emulator::saturate<Integer>(rint(x)); }
TO_INTEGER(__float2int, int, float)
TO_INTEGER(__float2ll, long long, float)
TO_INTEGER(__double2int, int, double)
TO_INTEGER(__double2ll, long long, double)
#undef TO_INTEGER

inline float __double2float_rn(double x) { return float(x); }
inline float __double2float_rd(double x) {
  return float(x) > x ? nextafter(float(x), -__builtin_inff()) : float(x);
}
inline float __double2float_ru(double x) { return -__double2float_rd(-x); }

inline int __float_as_int(float x) { return emulator::same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return emulator::same_bits<unsigned>(x); }
inline float __int_as_float(int x) { return emulator::same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return emulator::same_bits<float>(x); }
inline long long __double_as_longlong(double x) { return emulator::same_bits<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::same_bits<double>(x); }
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

// The position of the offset-th set bit, counting from `base` upwards or, if negative, downwards.
inline unsigned __fns(unsigned mask, unsigned base, int offset) {
  if (offset == 0) return mask >> base & 1 ? base : ~0u;
  const int step = offset > 0 ? 1 : -1;
  for (unsigned bit = base; bit < 32; bit += step) {
    if (mask >> bit & 1 && (offset -= step) == 0) return bit;
  }
  return ~0u;
}

inline unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}
