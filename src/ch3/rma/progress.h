/* What keeps everything moving: in the engine's waits, in the host's, and in a program's own loops.
 */
#ifndef CH3RMA_RMA_PROGRESS_H
#define CH3RMA_RMA_PROGRESS_H

#include "ch3/rma/window.h"

ch3rma_progress_hook ch3rma_progress_in_wait;

/* A program that polls with flush, unlock, sync, test or requests is waiting too. Each such call
 * spends some of its thread's credit. When that is gone, the call makes one round of a wait. */
enum { CH3RMA_FAST_POLL = 4, CH3RMA_SLOW_POLL = 16 };

/* Requests mostly come in batches, which are work and not polling. */
enum { CH3RMA_REQUEST_POLL = 1 };

void ch3rma_poll_round(void);
void ch3rma_renew_poll_credit(void);

/* Needs no lock. False if a round is due. */
CH3RMA_INLINE bool ch3rma_spend_poll_credit(int cost)
{
    return ch3rma_spend(&ch3rma_own_credits()->polls, cost);
}

static inline void ch3rma_count_poll(void)
{
    if (!ch3rma_spend_poll_credit(CH3RMA_SLOW_POLL))
        ch3rma_renew_poll_credit();
}

#endif
