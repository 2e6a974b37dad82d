// Atomics, fences and cached loads. One fiber runs at a time, so plain code is atomic.
#pragma once

#define ATOMIC(name, T, result)         \
  inline T name(T* address, T value) {  \
    const T old = *address;             \
    *address = result;                  \
    return old;                         \
  }
#define INTEGER_ATOMIC(name, result) \
  ATOMIC(name, int, result) ATOMIC(name, unsigned, result) ATOMIC(name, unsigned long long, result)

// As in CUDA, a signed 64-bit integer has no atomicAdd, atomicExch or atomicCAS.
INTEGER_ATOMIC(atomicAdd, 0ULL + old + value)
ATOMIC(atomicAdd, float, old + value)
ATOMIC(atomicAdd, double, old + value)
ATOMIC(atomicSub, int, 0u + old - value)
ATOMIC(atomicSub, unsigned, old - value)
INTEGER_ATOMIC(atomicExch, value)
ATOMIC(atomicExch, float, value)
INTEGER_ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMin, long long, min(old, value))
INTEGER_ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicMax, long long, max(old, value))
INTEGER_ATOMIC(atomicAnd, old & value)
ATOMIC(atomicAnd, long long, old & value)
INTEGER_ATOMIC(atomicOr, old | value)
ATOMIC(atomicOr, long long, old | value)
INTEGER_ATOMIC(atomicXor, old ^ value)
ATOMIC(atomicXor, long long, old ^ value)
ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
#undef INTEGER_ATOMIC
#undef ATOMIC

#define COMPARE_AND_SWAP(T)                              \
  inline T atomicCAS(T* address, T expected, T value) {  \
    const T old = *address;                              \
    if (old == expected) *address = value;               \
    return old;                                          \
  }
COMPARE_AND_SWAP(int)
COMPARE_AND_SWAP(unsigned)
COMPARE_AND_SWAP(unsigned short)
COMPARE_AND_SWAP(unsigned long long)
#undef COMPARE_AND_SWAP

inline void __threadfence() {}
inline void __threadfence_block() {}

// CUDA has these for the built-in number and vector types only, which NVRTC checks.
template <class T> T __ldg(const T* address) { return *address; }
template <class T> T __ldcg(const T* address) { return *address; }
template <class T> T __ldcs(const T* address) { return *address; }
template <class T> T __ldcv(const T* address) { return *address; }
template <class T> void __stcg(T* address, T value) { *address = value; }
template <class T> void __stcs(T* address, T value) { *address = value; }
