/* Operations that wait for their target's post or lock. They still point at the caller's buffers,
 * which MPI keeps out of use until the operations complete. */
#ifndef CH3RMA_RMA_OP_QUEUE_H
#define CH3RMA_RMA_OP_QUEUE_H

#include "ch3/rma/op.h"

struct ch3rma_queued_op {
    struct ch3rma_queued_op *next;
    struct ch3rma_operation op;
};

/* False if the queue is full or memory is short: then the caller must wait for the target. */
bool ch3rma_op_enqueue(struct ch3rma_window *window, struct ch3rma_operation *op);

/* Where the newest operation for a prepared target is kept, once any has been queued. */
static inline struct ch3rma_queued_op **ch3rma_queue_of(const struct ch3rma_window *window,
                                                        int rank)
{
    struct ch3rma_remote_target *remote = ch3rma_remote_of(window, rank);
    return remote != NULL ? &remote->newest_queued
                          : &window->queues[ch3rma_comm_place_of(window->comm, rank)];
}

/* NULL if nothing is queued for the rank. */
static inline struct ch3rma_queued_op *ch3rma_newest_queued(const struct ch3rma_window *window,
                                                            int rank)
{
    return window->queued_ops == 0 ? NULL : *ch3rma_queue_of(window, rank);
}

/* The one after `entry`, or the oldest after NULL; NULL at the end. */
static inline const struct ch3rma_queued_op *
ch3rma_queued_after(const struct ch3rma_window *window, int rank,
                    const struct ch3rma_queued_op *entry)
{
    const struct ch3rma_queued_op *newest = ch3rma_newest_queued(window, rank);
    if (entry == newest)
        return NULL;
    return entry == NULL ? newest->next : entry->next;
}

/* Forgets the oldest few, which have been applied. */
void ch3rma_op_queue_skip(struct ch3rma_window *window, int rank, int count);

/* Starts what is queued for the target, in order, and then opens it. An error among them becomes
 * the window's fault, so that it costs the others nothing. */
void ch3rma_op_queue_drain(struct ch3rma_window *window, int rank);

/* Their requests fail with the status and this thread's explanation. */
void ch3rma_op_queue_fail(struct ch3rma_window *window, int rank, ch3rma_status status);

/* For a window that the program left in an open epoch. */
void ch3rma_op_queues_drop(struct ch3rma_window *window);

#endif
