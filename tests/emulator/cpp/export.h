// Shows one kernel to Python: its parameters, how to call it, and where its shared memory lies.
#pragma once

#include "runtime.h"

// The linker's bounds of the zero-initialised data, which holds __shared__ variables alone.
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

namespace emulator {

struct Parameter {
  char kind;  // As in NumPy: b, i, u or f, and V for any other type.
  bool is_pointer;
  bool is_const;
  int size;
  int alignment;
};

template <class T> constexpr char KIND = 'V';
template <> constexpr char KIND<bool> = 'b';
template <> constexpr char KIND<float> = 'f';
template <> constexpr char KIND<double> = 'f';
#define INTEGER_KINDS(T)                         \
  template <> constexpr char KIND<signed T> = 'i'; \
  template <> constexpr char KIND<unsigned T> = 'u';
INTEGER_KINDS(char) INTEGER_KINDS(short) INTEGER_KINDS(int) INTEGER_KINDS(long)
INTEGER_KINDS(long long)
#undef INTEGER_KINDS

template <class T> constexpr Parameter PARAMETER{KIND<T>, false, true, sizeof(T), alignof(T)};
template <class T> constexpr Parameter PARAMETER<T*>{KIND<T>, true, false, sizeof(T), alignof(T)};
template <class T>
constexpr Parameter PARAMETER<const T*>{KIND<T>, true, true, sizeof(T), alignof(T)};
template <class T> constexpr Parameter PARAMETER<volatile T*> = PARAMETER<T*>;
template <class T> constexpr Parameter PARAMETER<const volatile T*> = PARAMETER<const T*>;
template <> constexpr Parameter PARAMETER<void*>{'V', true, false, 1, 1};
template <> constexpr Parameter PARAMETER<const void*>{'V', true, true, 1, 1};

template <class... Parameters>
constexpr Parameter SIGNATURE[] = {PARAMETER<Parameters>..., {}};

struct Export {
  void (*body)(const Word* arguments);
  char* shared_begin;
  char* shared_end;
  const Parameter* parameters;
  int num_parameters;
};

template <auto kernel, class Function = decltype(kernel)>
struct Exporter;

template <auto kernel, class... Parameters>
struct Exporter<kernel, void (*)(Parameters...)> {
  // Each argument lies in a word of its own. Braces fix the order in which they are read.
  struct Call {
    Call(Parameters... arguments) { kernel(arguments...); }
  };

  static void body(const Word* words) { Call{same_bits<Parameters>(*words++)...}; }

  static constexpr Export value{
      body, __bss_start, _end, SIGNATURE<Parameters...>, sizeof...(Parameters)};
};

}  // namespace emulator

#define EXPORT_KERNEL(...)                                                     \
  extern "C" __attribute__((visibility("default"), externally_visible))        \
  const emulator::Export exported_kernel = emulator::Exporter<&__VA_ARGS__>::value;
