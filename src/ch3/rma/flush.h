/* Completes the operations that were given to links. Those on mapped memory need only a fence. */
#ifndef CH3RMA_RMA_FLUSH_H
#define CH3RMA_RMA_FLUSH_H

#include "ch3/rma/window.h"

/* These cover other windows' work on the same links too, which never waits for a third rank. */
ch3rma_status ch3rma_settle(struct ch3rma_window *window, int rank, enum ch3rma_level level,
                            enum ch3rma_sync_kind kind);
ch3rma_status ch3rma_settle_all(struct ch3rma_window *window, enum ch3rma_level level,
                                enum ch3rma_sync_kind kind);

/* Like ch3rma_settle to APPLIED, but without letting the host or other threads in. */
ch3rma_status ch3rma_await_answer(struct ch3rma_window *window, int rank,
                                  enum ch3rma_sync_kind kind);

ch3rma_status ch3rma_take_fault(struct ch3rma_window *window);

/* How a flush or a closing call ends: with its own error, or else one that a target found. */
static inline ch3rma_status ch3rma_conclude(struct ch3rma_window *window, ch3rma_status status)
{
    return status == CH3RMA_OK && window->fault.pending ? ch3rma_take_fault(window) : status;
}

#endif
