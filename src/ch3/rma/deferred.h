/* Operations that wait for their target's post or lock. They still point at the caller's buffers,
 * which MPI keeps out of use until the operations complete. */
#ifndef CH3RMA_RMA_DEFERRED_H
#define CH3RMA_RMA_DEFERRED_H

#include "ch3/rma/transfer.h"

struct ch3rma_deferred {
    struct ch3rma_deferred *next;
    struct ch3rma_transfer transfer;
};

/* False if the queue is full or memory is short: then the caller must wait for the target. */
bool ch3rma_defer(struct ch3rma_window *window, const struct ch3rma_transfer *transfer);

/* Issues what is queued for the target, in order, and lets later operations go ahead. */
ch3rma_status ch3rma_open_target(struct ch3rma_window *window, int rank);

/* Drops what is queued for the target. */
void ch3rma_deferred_drop(struct ch3rma_window *window, int rank);

void ch3rma_deferred_discard(struct ch3rma_deferred_queue *queue);

#endif
