/* Monotonic time, which all processes of a node share, and the pause of a spin loop. */
#ifndef CH3RMA_UTIL_CLOCK_H
#define CH3RMA_UTIL_CLOCK_H

#include <stdint.h>
#include <time.h>

#define CH3RMA_MICROSECOND UINT64_C(1000)
#define CH3RMA_MILLISECOND UINT64_C(1000000)
#define CH3RMA_SECOND UINT64_C(1000000000)

static inline uint64_t ch3rma_nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * CH3RMA_SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t ch3rma_now(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now); /* cannot fail for this clock */
    return ch3rma_nanoseconds(now);
}

static inline struct timespec ch3rma_timespec(uint64_t nanoseconds)
{
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / CH3RMA_SECOND),
                             .tv_nsec = (long)(nanoseconds % CH3RMA_SECOND)};
}

static inline void ch3rma_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
