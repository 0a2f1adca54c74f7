/* Picks a place in a table for the calling thread, which other threads seldom get. Thread-local
 * storage would cost a call, or keep the library from being opened by dlopen. */
#ifndef CH3RMA_UTIL_THREAD_SLOT_H
#define CH3RMA_UTIL_THREAD_SLOT_H

#include "util/compiler.h"

#include <stdint.h>

enum { CH3RMA_THREAD_SLOT_BITS = 8, CH3RMA_THREAD_SLOTS = 1 << CH3RMA_THREAD_SLOT_BITS };

/* No two live threads have the same. */
CH3RMA_INLINE uintptr_t ch3rma_thread_pointer(void)
{
#ifdef __x86_64__
    uintptr_t pointer = 0;
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return (uintptr_t)__builtin_thread_pointer();
#endif
}

CH3RMA_INLINE uintptr_t ch3rma_thread_slot(void)
{
    return (uint32_t)ch3rma_thread_pointer() * UINT32_C(0x9e3779b1) >>
           (32 - CH3RMA_THREAD_SLOT_BITS);
}

#endif
