/* A biased lock. The first thread to claim it enters without an atomic instruction, until another
 * claims it. From then on nobody enters, and all must use the mutex under which claims are made. */
#ifndef CH3RMA_UTIL_BIAS_H
#define CH3RMA_UTIL_BIAS_H

#include "util/thread_slot.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Starts as zeros. */
struct ch3rma_bias {
    _Atomic uintptr_t thread;
    atomic_bool entered;
};

CH3RMA_INLINE bool ch3rma_bias_is_own(const struct ch3rma_bias *bias)
{
    return atomic_load_explicit(&bias->thread, memory_order_acquire) == ch3rma_thread_pointer();
}

CH3RMA_INLINE void ch3rma_bias_leave(struct ch3rma_bias *bias)
{
    atomic_store_explicit(&bias->entered, false, memory_order_release);
}

/* After true, leave soon and without waiting. The claimant's membarrier orders the store before the
 * second load. */
CH3RMA_INLINE bool ch3rma_bias_enter(struct ch3rma_bias *bias)
{
    if (CH3RMA_UNLIKELY(!ch3rma_bias_is_own(bias)))
        return false;
    atomic_store_explicit(&bias->entered, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (CH3RMA_LIKELY(ch3rma_bias_is_own(bias)))
        return true;
    ch3rma_bias_leave(bias);
    return false;
}

/* Under the mutex. On return no other thread is inside, and none will enter. */
void ch3rma_bias_claim(struct ch3rma_bias *bias);

#endif
