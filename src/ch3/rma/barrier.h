/* A dissemination barrier over flags: in round k a rank signals the one 2^k above it. A rank waits
 * for every flag that is sent to it, so none is in flight to a rank that has left. */
#ifndef CH3RMA_RMA_BARRIER_H
#define CH3RMA_RMA_BARRIER_H

#include "ch3/rma/window.h"

enum { CH3RMA_NOBODY = -1 };

ch3rma_status ch3rma_barrier(struct ch3rma_window *window, enum ch3rma_sync_kind kind);

/* The same in steps that do not wait. `awaited` is CH3RMA_NOBODY once all ranks have come. */
void ch3rma_barrier_begin(struct ch3rma_window *window);
ch3rma_status ch3rma_barrier_step(struct ch3rma_window *window, int *awaited);

#endif
