/* Makes and unmakes queue pairs, and grows the completion queues with them. */
#include "gen2/queue.h"

#include <errno.h>
#include <stdlib.h>

enum { FIRST_SHARERS = 2, MAX_SHARERS = 256 };

/* Each is as large as all before it, so that few need polling and little is wasted. */
static ch3rma_status add_completions(struct ch3rma_sender *sender)
{
    const uint32_t depth = ch3rma_device.queue_depth;
    uint32_t sharers = sender->queue_count > FIRST_SHARERS ? sender->queue_count : FIRST_SHARERS;
    sharers = ch3rma_at_most(MAX_SHARERS, sharers);
    sharers = ch3rma_at_most((uint32_t)ch3rma_device.limits.max_cqe / depth, sharers);

    struct ch3rma_queue **queues =
        reallocarray(sender->queues, sender->queue_count + sharers, sizeof(struct ch3rma_queue *));
    if (queues == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the table of connections");
    sender->queues = queues;

    struct ch3rma_completions *made = malloc(sizeof *made);
    if (made == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a completion queue");
    *made = (struct ch3rma_completions){.next = sender->completions, .vacancies = sharers};
    made->cq =
        ibv_create_cq(ch3rma_device.context, (int)(sharers * depth), NULL, sender->channel, 0);
    if (made->cq == NULL) {
        ch3rma_device_explain("make a completion queue", errno);
        free(made);
        return CH3RMA_ERR_OTHER;
    }
    sender->completions = made;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_queue_open(struct ch3rma_queue *queue, struct ch3rma_sender *sender,
                                struct ibv_srq *receives, struct ibv_cq *arrivals)
{
    if (sender->completions == NULL || sender->completions->vacancies == 0) {
        const ch3rma_status status = add_completions(sender);
        if (status != CH3RMA_OK)
            return status;
    }
    struct ch3rma_completions *completions = sender->completions;
    struct ibv_qp_init_attr wanted = {.send_cq = completions->cq,
                                      .recv_cq = receives != NULL ? arrivals : completions->cq,
                                      .srq = receives,
                                      .qp_type = IBV_QPT_RC,
                                      .cap = {.max_send_wr = ch3rma_device.queue_depth,
                                              .max_send_sge = 1,
                                              .max_inline_data = ch3rma_device.inline_bytes}};
    queue->pair = ibv_create_qp(ch3rma_device.domain, &wanted);
    if (queue->pair == NULL)
        return CH3RMA_DEVICE_FAIL("make a queue pair", errno);
    queue->sender = sender;
    queue->completions = completions;
    queue->index = sender->queue_count++;
    sender->queues[queue->index] = queue;
    completions->vacancies--;
    return CH3RMA_OK;
}

void ch3rma_queue_abandon(struct ch3rma_queue *queue)
{
    ch3rma_device_check_release("a queue pair", ibv_destroy_qp(queue->pair));
    queue->sender->queue_count--;
    queue->completions->vacancies++;
}

void ch3rma_sender_close(struct ch3rma_sender *sender)
{
    for (uint32_t i = 0; i < sender->queue_count; i++) {
        struct ch3rma_queue *queue = sender->queues[i];
        if (queue->pair != NULL)
            ch3rma_device_check_release("a queue pair", ibv_destroy_qp(queue->pair));
        queue->pair = NULL;
        ch3rma_queue_fail(queue, "closed");
        free(queue);
    }
    while (sender->completions != NULL) {
        struct ch3rma_completions *completions = sender->completions;
        sender->completions = completions->next;
        ch3rma_device_check_release("a completion queue", ibv_destroy_cq(completions->cq));
        free(completions);
    }
    ch3rma_pool_close(&sender->pool);
    free(sender->queues);
    sender->queues = NULL;
    sender->queue_count = 0;
}
