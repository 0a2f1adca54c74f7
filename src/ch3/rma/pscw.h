/* What operations need of post, start, complete and wait. */
#ifndef CH3RMA_RMA_PSCW_H
#define CH3RMA_RMA_PSCW_H

#include "ch3/rma/window.h"

/* For a target of the current MPI_Win_start. */
bool ch3rma_has_posted(const struct ch3rma_window *window, int rank);

/* Waits for its post, issues what was queued for it, and opens it. */
ch3rma_status ch3rma_await_post(struct ch3rma_window *window, int rank);

#endif
