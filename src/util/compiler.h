/* What the data path tells the compiler. */
#ifndef CH3RMA_UTIL_COMPILER_H
#define CH3RMA_UTIL_COMPILER_H

#include <assert.h>

#define CH3RMA_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define CH3RMA_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* A condition that gets a branch of its own. Compilers would otherwise compute several as numbers
 * and combine them, which takes registers that a call with many arguments does not have. */
#define CH3RMA_HOLDS(condition) (CH3RMA_LIKELY(condition) && ch3rma_keep_branch())

static inline __attribute__((always_inline)) int ch3rma_keep_branch(void)
{
    __asm__ volatile("");
    return 1;
}

#define CH3RMA_INLINE static inline __attribute__((always_inline))

/* For a rare case, so that its caller pays for none of its registers or stack. */
#define CH3RMA_OUT_OF_LINE static __attribute__((noinline))

/* On a declaration, this lets the compiler reach the data without the global offset table. */
#define CH3RMA_HIDDEN __attribute__((visibility("hidden")))

/* For a field that one thread writes under a lock while others read it without. A reader that sees
 * the new value also sees all that the writer did before. */
#define CH3RMA_READ_ONCE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define CH3RMA_WRITE_ONCE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

/* Invariants, never a program's input. The sanitizers' builds check them. */
#ifdef CH3RMA_CHECK_INVARIANTS
#define CH3RMA_ASSERT(condition) assert(condition)
#else
#define CH3RMA_ASSERT(condition) ((void)sizeof(condition))
#endif

#endif
