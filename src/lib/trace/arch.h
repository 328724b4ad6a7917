/* The few instructions that make an event cheap, and what stands in for them on other machines. */
#pragma once

#include "base/macros.h"

#ifdef __x86_64__
#define ARCH_HAS_TSC true
#define arch_tsc() __builtin_ia32_rdtsc()
#define arch_finish_earlier_instructions() __builtin_ia32_lfence()
#else
#define ARCH_HAS_TSC false
#define arch_tsc() UINT64_C(0)
#define arch_finish_earlier_instructions() ((void)0)
#endif

#define compiler_barrier() __atomic_signal_fence(__ATOMIC_SEQ_CST)

/* Compare and swap for a word with one writing thread: atomic against its signal handlers only. */
static inline bool arch_replace_own(uint64_t *word, uint64_t expected, uint64_t wanted)
{
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    bool replaced;
    __asm__ volatile("cmpxchgq %3, %1"
                     : "=@ccz"(replaced), "+m"(*word), "+a"(expected)
                     : "r"(wanted)
                     : "memory");
    return replaced;
#else
    compiler_barrier();
    bool replaced =
        __atomic_compare_exchange_n(word, &expected, wanted, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    compiler_barrier();
    return replaced;
#endif
}

static inline char *arch_thread_pointer(void)
{
#ifdef __x86_64__
    char *pointer;
    __asm__("movq %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return __builtin_thread_pointer();
#endif
}

/* Orders earlier loads and stores before later stores, and loads before loads. */
static inline void arch_fence(void)
{
#ifdef __x86_64__
    compiler_barrier();
#else
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
#endif
}
