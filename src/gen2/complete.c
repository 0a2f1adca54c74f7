/* Turns completions into free slots and returned loans, and errors into failed queues. */
#include "gen2/queue.h"

#include <string.h>

enum { POLL_LENGTH = 16 };

static void return_loans(struct ch3rma_queue *queue, uint64_t through)
{
    while (queue->oldest_loan != NULL && queue->oldest_loan->until <= through) {
        struct ch3rma_loan *loan = queue->oldest_loan;
        queue->oldest_loan = loan->next;
        queue->borrowed_bytes -= loan->capacity;
        if (loan->copy_to != NULL && queue->failure == NULL)
            memcpy(loan->copy_to, loan->cell, loan->copy_bytes);
        ch3rma_pool_take_back(&queue->sender->pool, loan);
    }
}

static void become_idle(struct ch3rma_queue *queue)
{
    queue->completions->busy_queues--;
    queue->sender->busy_queues--;
}

/* Once an origin's queue pair is destroyed, neither the device nor the peer touches its buffers.
 * A target's has to stay: its end would take receives of the shared queue with it. */
static void stop_pair(struct ch3rma_queue *queue)
{
    if (queue->pair->srq == NULL && ibv_destroy_qp(queue->pair) == 0) {
        queue->pair = NULL;
        return;
    }
    struct ibv_qp_attr stopped = {.qp_state = IBV_QPS_ERR};
    ch3rma_device_check_release("a connection", ibv_modify_qp(queue->pair, &stopped, IBV_QP_STATE));
}

void ch3rma_queue_fail(struct ch3rma_queue *queue, const char *reason)
{
    struct ch3rma_batch *batch = &queue->sender->batch;
    if (queue->failure != NULL)
        return;
    queue->failure = reason;
    if (batch->queue == queue) {
        batch->queue = NULL;
        batch->length = 0;
    }
    if (queue->posted != queue->retired)
        become_idle(queue);
    if (queue->pair != NULL)
        stop_pair(queue);
    return_loans(queue, queue->added);
}

void ch3rma_sender_fail(struct ch3rma_sender *sender, const char *reason)
{
    for (uint32_t i = 0; i < sender->queue_count; i++)
        ch3rma_queue_fail(sender->queues[i], reason);
}

static const char *describe(enum ibv_wc_status status)
{
    if (status == IBV_WC_RETRY_EXC_ERR)
        return "it does not answer: the process has ended, or the link is cut";
    if (status == IBV_WC_REM_ACCESS_ERR)
        return "it refused access to its memory";
    return ibv_wc_status_str(status);
}

static void complete(struct ch3rma_sender *sender, const struct ibv_wc *completion)
{
    struct ch3rma_queue *queue = sender->queues[completion->wr_id >> 32];
    if (queue->failure != NULL)
        return;
    if (completion->status != IBV_WC_SUCCESS) {
        ch3rma_queue_fail(queue, describe(completion->status));
        return;
    }
    queue->retired += (uint32_t)(completion->wr_id - queue->retired);
    return_loans(queue, queue->retired);
    if (queue->retired == queue->posted)
        become_idle(queue);
}

static void fail_sharers(struct ch3rma_sender *sender, const struct ch3rma_completions *completions)
{
    for (uint32_t i = 0; i < sender->queue_count; i++)
        if (sender->queues[i]->completions == completions)
            ch3rma_queue_fail(sender->queues[i], "its completion queue cannot be read");
}

static bool drain(struct ch3rma_sender *sender, const struct ch3rma_completions *completions)
{
    bool any = false;
    for (int count = POLL_LENGTH; count == POLL_LENGTH;) {
        struct ibv_wc polled[POLL_LENGTH];
        count = ibv_poll_cq(completions->cq, POLL_LENGTH, polled);
        if (count < 0)
            fail_sharers(sender, completions);
        for (int i = 0; i < count; i++)
            complete(sender, &polled[i]);
        any |= count != 0;
    }
    return any;
}

bool ch3rma_sender_reap(struct ch3rma_sender *sender)
{
    bool any = false;
    for (const struct ch3rma_completions *each = sender->completions;
         each != NULL && sender->busy_queues > 0; each = each->next)
        if (each->busy_queues > 0)
            any |= drain(sender, each);
    return any;
}

bool ch3rma_sender_arm(struct ch3rma_sender *sender)
{
    for (const struct ch3rma_completions *each = sender->completions; each != NULL;
         each = each->next)
        if (each->busy_queues > 0 && ibv_req_notify_cq(each->cq, 0) != 0)
            return false;
    return true;
}
