/* When a window's pages are shared. Origins credit a target with the time that loads and stores
 * would have saved them. When that reaches the target's price, they ask it, and it moves the pages
 * in its next MPI call: so the move never races with the thread that makes those calls. */
#ifndef CH3RMA_RMA_WIN_SHARE_H
#define CH3RMA_RMA_WIN_SHARE_H

#include "ch3/rma/op.h"

/* For a new window: sets `shares`, and this rank's first price. */
void ch3rma_window_offer_sharing(struct ch3rma_window *window);

/* ---- The origin ---- */

void ch3rma_credit_target(const struct ch3rma_window *window, const struct ch3rma_operation *op,
                          struct ch3rma_ep *ep);

/* For an operation that has gone to a neighbour's agent. The endpoint gathers the time, and now and
 * then one operation's target gets all of it, so each gets its share in the long run. */
static inline void ch3rma_count_detour(const struct ch3rma_window *window,
                                       const struct ch3rma_operation *op, struct ch3rma_ep *ep)
{
    enum { NANOSECONDS_EACH = 20, NANOSECONDS_A_REQUEST = 80, BYTES_A_NANOSECOND = 16 };
    ep->detour += NANOSECONDS_EACH + (op->pending != NULL ? NANOSECONDS_A_REQUEST : 0) +
                  op->bytes / BYTES_A_NANOSECOND;
    if (CH3RMA_UNLIKELY(ep->detour >= ch3rma_context.least_credit) && window->shares)
        ch3rma_credit_target(window, op, ep);
}

/* ---- The target ---- */

void ch3rma_share_for_origins(void);

/* Within MPI_Win_detach, once the bytes are no longer exposed. */
void ch3rma_window_unshare_detached(struct ch3rma_window *window, struct ch3rma_span bytes);

/* While some window exists, and between operations. */
static inline void ch3rma_share_if_asked(void)
{
    if (CH3RMA_UNLIKELY(atomic_load_explicit(&ch3rma_context.heap.segment.header->asked_to_share,
                                             memory_order_relaxed)))
        ch3rma_share_for_origins();
}

#endif
