/* Small helpers for sizes, addresses and short copies. */
#ifndef CH3RMA_UTIL_BYTES_H
#define CH3RMA_UTIL_BYTES_H

#include <stdint.h>
#include <string.h>

enum { CH3RMA_CACHE_LINE = 64 };

static inline uint64_t ch3rma_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t ch3rma_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline uint64_t ch3rma_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

/* Addresses travel between processes as integers. */
static inline char *ch3rma_pointer(uint64_t address)
{
    return (char *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Asks for the first lines at once, where a loop would miss them one by one. */
static inline void ch3rma_prefetch(const char *start, size_t bytes)
{
    enum { MOST_BYTES = 2048 };
    for (size_t at = 0; at < bytes && at < MOST_BYTES; at += CH3RMA_CACHE_LINE)
        __builtin_prefetch(start + at);
}

/* Asks for a line that another core may hold, so that a store to it need not ask again. Compilers
 * for x86-64 would ask only to read it. */
static inline void ch3rma_prefetch_for_write(const void *address)
{
#ifdef __x86_64__
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* memmove, without the call for one word. */
static inline void ch3rma_copy(void *to, const void *from, size_t bytes)
{
    if (bytes == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else if (bytes == sizeof(uint32_t))
        memmove(to, from, sizeof(uint32_t));
    else
        memmove(to, from, bytes);
}

#endif
