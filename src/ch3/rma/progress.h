/* What keeps everything moving: in the engine's waits, in the host's, and in a program's own loops.
 */
#ifndef CH3RMA_RMA_PROGRESS_H
#define CH3RMA_RMA_PROGRESS_H

#include "ch3/rma/window.h"

ch3rma_progress_hook ch3rma_progress_in_wait;

/* A program that polls with flush, unlock, sync, test or requests is waiting too. Each such call
 * spends some of its thread's credit. When that is gone, the call makes one round of a wait. */
enum { CH3RMA_FAST_POLL = 1, CH3RMA_SLOW_POLL = 4 };

void ch3rma_poll_round(void);

/* Threads that share one may lose each other's updates, which does no harm. */
CH3RMA_INLINE int *ch3rma_poll_credit(void)
{
    if (CH3RMA_UNLIKELY(ch3rma_context.job.threaded))
        return &ch3rma_context.polls[ch3rma_thread_slot()].credit;
    return &ch3rma_context.polls[0].credit;
}

/* Needs no lock. False if a round is due. */
CH3RMA_INLINE bool ch3rma_spend_poll_credit(int cost)
{
    int *left = ch3rma_poll_credit();
    const int credit = __atomic_load_n(left, __ATOMIC_RELAXED) - cost;
    __atomic_store_n(left, credit, __ATOMIC_RELAXED);
    return CH3RMA_LIKELY(credit > 0);
}

static inline void ch3rma_count_poll(void)
{
    if (!ch3rma_spend_poll_credit(CH3RMA_SLOW_POLL))
        ch3rma_poll_round();
}

#endif
