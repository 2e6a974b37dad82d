// Stacks that take turns on one host thread.
#pragma once

#include <stddef.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#if defined(__x86_64__) && !defined(PORTABLE_FIBERS)

// swapcontext makes a system call for the signal mask. This saves the callee's registers only.
using Context = void*;
extern "C" void swap_context(Context* from, Context* to);
asm(R"(
  .pushsection .text
  .hidden swap_context
  .globl swap_context
swap_context:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov (%rsi), %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

inline void make_context(Context* context, char* stack, size_t size, void (*entry)()) {
  void** top = reinterpret_cast<void**>(stack + size);
  top[-1] = nullptr;  // Where `entry` would return to.
  top[-2] = reinterpret_cast<void*>(entry);
  *context = top - 2 - 6;  // Below the six registers that swap_context pops.
}

#else

#include <ucontext.h>

using Context = ucontext_t;
inline void swap_context(Context* from, Context* to) { swapcontext(from, to); }

inline void make_context(Context* context, char* stack, size_t size, void (*entry)()) {
  getcontext(context);
  context->uc_stack.ss_sp = stack;
  context->uc_stack.ss_size = size;
  makecontext(context, entry, 0);
}

#endif

class Fiber {
 public:
  // Makes the fiber begin at `entry`, which calls arrive() first and never returns.
  bool start(void (*entry)(), unsigned number) {
    if (!stack_) {
      void* pages = mmap(nullptr, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (pages == MAP_FAILED) return false;
      mprotect(pages, GUARD_BYTES, PROT_NONE);
      stack_ = static_cast<char*>(pages) + GUARD_BYTES;
      size_ = STACK_BYTES;
    }
    char* stack = static_cast<char*>(const_cast<void*>(stack_));
#ifdef __SANITIZE_ADDRESS__
    ASAN_UNPOISON_MEMORY_REGION(stack, size_);
#endif
    make_context(&context_, stack, size_ - number % 32 * STAGGER_BYTES, entry);
    return true;
  }

  void switch_to(Fiber& next) {
#ifdef __SANITIZE_ADDRESS__
    previous_ = this;
    __sanitizer_start_switch_fiber(&fake_stack_, next.stack_, next.size_);
#endif
    swap_context(&context_, &next.context_);
    arrive();
  }

  // Tells AddressSanitizer that the switch is over. The host thread's bounds are learnt here.
  void arrive() {
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(fake_stack_, &previous_->stack_, &previous_->size_);
#endif
  }

 private:
  static constexpr size_t STACK_BYTES = 256 << 10;  // Sanitizer reports are printed from here.
  static constexpr size_t GUARD_BYTES = 64 << 10;   // A whole page on every platform.
  static constexpr size_t STAGGER_BYTES = 128;      // Spreads a warp's stacks over cache sets.

  Context context_;
  const void* stack_;
  size_t size_;
  void* fake_stack_;
  static inline Fiber* previous_;
};
