/* The few instructions that make an event cheap, and what stands in for them on other machines. */
#pragma once

#include "base/macros.h"

/* The counter that a program can read, and the kernel's name for the clock source that is made from it. */
#if defined(__x86_64__)
#define ARCH_CLOCKSOURCE "tsc"
#define ARCH_HAS_VDSO_GETCPU true
#define arch_counter() __builtin_ia32_rdtsc()
#define arch_finish_earlier_instructions() __builtin_ia32_lfence()
#elif defined(__aarch64__)
#define ARCH_CLOCKSOURCE "arch_sys_counter"
#define ARCH_HAS_VDSO_GETCPU false
#define arch_finish_earlier_instructions() __asm__ volatile("isb" ::: "memory")

static inline uint64_t arch_counter(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}
#else
#define ARCH_CLOCKSOURCE ""
#define ARCH_HAS_VDSO_GETCPU false
#define arch_counter() UINT64_C(0)
#define arch_finish_earlier_instructions() ((void)0)
#endif

#define ARCH_HAS_COUNTER (sizeof ARCH_CLOCKSOURCE > 1)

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

/* Any address will do. By default, compilers for x86 would fetch the line only for reading. */
static inline void arch_prefetch_to_write(uintptr_t address)
{
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch((void *)address, 1);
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
