#include "ch3/rma/op_queue.h"

#include "ch3/rma/request.h"
#include "ch3/rma/route.h"

#include <stdlib.h>

/* In one window. Stock CH3 queues about half as many before it waits. */
enum { MOST_QUEUED_OPS = 32768 };

static void for_each_layout(const struct ch3rma_operation *op,
                            void (*act)(struct ch3rma_layout *layout))
{
    if (op->source.layout != NULL)
        act(op->source.layout);
    if (op->result.layout != NULL)
        act(op->result.layout);
    if (op->target.layout != NULL)
        act(op->target.layout);
}

bool ch3rma_op_enqueue(struct ch3rma_window *window, struct ch3rma_operation *op)
{
    if (window->queues == NULL)
        window->queues = calloc((size_t)window->comm->neighbour_count, sizeof(void *));
    struct ch3rma_queued_op *entry = window->queues != NULL && window->queued_ops < MOST_QUEUED_OPS
                                         ? malloc(sizeof *entry)
                                         : NULL;
    if (entry == NULL ||
        (op->request != NULL && ch3rma_request_prepare(window, op, true) != CH3RMA_OK)) {
        free(entry);
        return false;
    }
    entry->op = *op;
    for_each_layout(op, ch3rma_layout_hold);
    struct ch3rma_queued_op **queue = ch3rma_queue_of(window, op->rank);
    struct ch3rma_queued_op *newest = *queue;
    entry->next = newest == NULL ? entry : newest->next;
    if (newest != NULL)
        newest->next = entry;
    *queue = entry;
    window->queued_ops++;
    return true;
}

static struct ch3rma_queued_op *dequeue(struct ch3rma_window *window, int rank)
{
    struct ch3rma_queued_op *newest = ch3rma_newest_queued(window, rank);
    if (newest == NULL)
        return NULL;
    struct ch3rma_queued_op *oldest = newest->next;
    newest->next = oldest->next;
    if (oldest == newest)
        *ch3rma_queue_of(window, rank) = NULL;
    window->queued_ops--;
    return oldest;
}

static void retire(struct ch3rma_queued_op *entry, ch3rma_status status)
{
    if (entry->op.pending != NULL)
        (void)ch3rma_request_track(&entry->op, status); /* the request has the error */
    for_each_layout(&entry->op, ch3rma_layout_release);
    free(entry);
}

void ch3rma_op_queue_skip(struct ch3rma_window *window, int rank, int count)
{
    for (struct ch3rma_queued_op *entry; count-- > 0 && (entry = dequeue(window, rank)) != NULL;)
        retire(entry, CH3RMA_OK);
}

/* While this waits for room, other threads may queue more. */
void ch3rma_op_queue_drain(struct ch3rma_window *window, int rank)
{
    struct ch3rma_target *target = ch3rma_target_of(window, rank);
    CH3RMA_ASSERT(!target->draining);
    target->draining = true;
    for (struct ch3rma_queued_op *entry; (entry = dequeue(window, rank)) != NULL;) {
        const ch3rma_status status = ch3rma_route(window, &entry->op);
        ch3rma_fault_record(&window->faults.operation, status);
        retire(entry, status);
    }
    target->draining = false;
    CH3RMA_WRITE_ONCE(target->open, true);
}

void ch3rma_op_queue_fail(struct ch3rma_window *window, int rank, ch3rma_status status)
{
    for (struct ch3rma_queued_op *entry; (entry = dequeue(window, rank)) != NULL;)
        retire(entry, status);
}

void ch3rma_op_queues_drop(struct ch3rma_window *window)
{
    for (int rank = 0; window->queued_ops != 0; rank++)
        if (ch3rma_target_of(window, rank)->locality != CH3RMA_TARGET_UNKNOWN)
            ch3rma_op_queue_fail(window, rank,
                                 CH3RMA_FAIL(CH3RMA_ERR_SYNC, "its epoch was never closed"));
}
