// CUDA C++ for the host compiler. Only overloads that CUDA has are declared.
#pragma once

#include "runtime.h"

#define __global__ static
#define __device__
#define __host__
#define __constant__
#define __shared__ static  // Blocks run one at a time, so they can share the storage.
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) void(0)

using size_t = decltype(sizeof 0);
using ptrdiff_t = long;
constexpr int warpSize = emulator::LANES;

extern "C" int printf(const char* format, ...);
extern "C" void* memcpy(void* to, const void* from, size_t bytes);
extern "C" void* memset(void* to, int byte, size_t bytes);

inline void __trap() { emulator::fail("the kernel called __trap"); }

#define VECTOR_TYPES(name, T)                                         \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                  \
  struct name##3 { T x, y, z; };                                      \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }          \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }  \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

VECTOR_TYPES(char, signed char)
VECTOR_TYPES(uchar, unsigned char)
VECTOR_TYPES(short, short)
VECTOR_TYPES(ushort, unsigned short)
VECTOR_TYPES(int, int)
VECTOR_TYPES(uint, unsigned)
VECTOR_TYPES(longlong, long long)
VECTOR_TYPES(ulonglong, unsigned long long)
VECTOR_TYPES(float, float)
VECTOR_TYPES(double, double)
#undef VECTOR_TYPES

#include "arithmetic.h"
#include "collectives.h"
#include "memory.h"
