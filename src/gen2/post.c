/* Builds work requests, decides their flags, and rings the doorbell. */
#include "gen2/queue.h"

#include <string.h>

void ch3rma_sender_ring(struct ch3rma_sender *sender)
{
    struct ch3rma_batch *batch = &sender->batch;
    struct ch3rma_queue *queue = batch->queue;
    if (batch->length == 0)
        return;
    struct ibv_send_wr *last = &batch->requests[batch->length - 1];
    last->send_flags |= IBV_SEND_SIGNALED;
    last->next = NULL;

    struct ibv_send_wr *refused = NULL;
    const int error = ibv_post_send(queue->pair, batch->requests, &refused);
    ch3rma_count(&sender->counts.work_requests, batch->length);
    ch3rma_count(&sender->counts.doorbells, 1);
    batch->length = 0;
    batch->queue = NULL;
    if (error != 0) {
        ch3rma_say("%s refused a work request (%s)", ch3rma_device.port.device, strerror(error));
        ch3rma_queue_fail(queue, "the device refused a work request");
        return;
    }
    if (queue->posted == queue->retired) {
        queue->completions->busy_queues++;
        sender->busy_queues++;
    }
    queue->posted = queue->added;
}

static void keep_loan(struct ch3rma_queue *queue, struct ch3rma_loan *loan)
{
    loan->until = queue->added;
    loan->next = NULL;
    if (queue->oldest_loan == NULL)
        queue->oldest_loan = loan;
    else
        queue->newest_loan->next = loan;
    queue->newest_loan = loan;
    queue->borrowed_bytes += loan->capacity;
}

static bool goes_inline(const struct ch3rma_work *work)
{
    return work->opcode != IBV_WR_RDMA_READ && work->bytes <= ch3rma_device.inline_bytes;
}

static unsigned flags_for(const struct ch3rma_queue *queue, const struct ch3rma_work *work)
{
    return (goes_inline(work) ? IBV_SEND_INLINE : 0U) |
           (ch3rma_queue_needs_fence(queue, work->order) ? IBV_SEND_FENCE : 0U);
}

void ch3rma_queue_add(struct ch3rma_queue *queue, const struct ch3rma_work *work)
{
    struct ch3rma_batch *batch = &queue->sender->batch;
    if (batch->queue != queue)
        ch3rma_sender_ring(queue->sender);
    batch->queue = queue;

    const uint32_t place = batch->length++;
    const void *local = work->local;
    if (goes_inline(work))
        local = memcpy(batch->inline_data[place], work->local, work->bytes);
    batch->buffers[place] =
        (struct ibv_sge){.addr = (uintptr_t)local, .length = work->bytes, .lkey = work->local_key};
    batch->may_grow = goes_inline(work) && work->order == CH3RMA_ORDER_DATA;

    /* Field by field: the rest of this large structure stays zero. */
    struct ibv_send_wr *request = &batch->requests[place];
    request->wr_id = ch3rma_work_id(queue, ++queue->added);
    request->next = request + 1;
    request->sg_list = &batch->buffers[place];
    request->num_sge = 1;
    request->opcode = work->opcode;
    request->send_flags = flags_for(queue, work);
    request->wr.rdma.remote_addr = work->remote.address;
    request->wr.rdma.rkey = work->remote.key;

    if (work->opcode == IBV_WR_RDMA_READ && work->order != CH3RMA_ORDER_IGNORED)
        queue->last_read = queue->added;
    if (work->loan != NULL)
        keep_loan(queue, work->loan);
    /* A large request is worth a doorbell of its own: it travels while the next is prepared. */
    if (batch->length == CH3RMA_BATCH_LENGTH || work->bytes >= CH3RMA_CELL_BYTES)
        ch3rma_sender_ring(queue->sender);
}

/* Appends to the batch's last WRITE, if these bytes continue it and it stays inline. */
static bool join(struct ch3rma_queue *queue, struct ch3rma_remote_address to, const void *from,
                 size_t bytes)
{
    struct ch3rma_batch *batch = &queue->sender->batch;
    if (batch->queue != queue || !batch->may_grow)
        return false;
    const uint32_t last = batch->length - 1;
    const struct ibv_send_wr *request = &batch->requests[last];
    const uint32_t length = batch->buffers[last].length;
    if (request->wr.rdma.rkey != to.key || request->wr.rdma.remote_addr + length != to.address ||
        length + bytes > ch3rma_at_most(queue->max_message, ch3rma_device.inline_bytes))
        return false;
    memcpy(batch->inline_data[last] + length, from, bytes);
    batch->buffers[last].length += (uint32_t)bytes;
    return true;
}

/* No queue gets much over half the pool, so that a peer that is stuck leaves some for the rest. */
static struct ch3rma_loan *borrow(struct ch3rma_queue *queue, size_t bytes)
{
    struct ch3rma_pool *pool = &queue->sender->pool;
    if (queue->borrowed_bytes > 0 && queue->borrowed_bytes + bytes > pool->region.bytes / 2)
        return NULL;
    return ch3rma_pool_lend(pool, bytes);
}

static uint32_t piece_of(const struct ch3rma_queue *queue, size_t bytes)
{
    return ch3rma_at_most(queue->max_message, ch3rma_at_most(CH3RMA_CELL_BYTES, bytes));
}

size_t ch3rma_queue_copy_out(struct ch3rma_queue *queue, struct ch3rma_remote_address to,
                             const void *from, size_t bytes, enum ch3rma_work_order order)
{
    struct ch3rma_sender *sender = queue->sender;
    if (order == CH3RMA_ORDER_DATA && join(queue, to, from, bytes)) {
        ch3rma_count(&sender->counts.inline_bytes, bytes);
        return bytes;
    }
    if (!ch3rma_queue_admits(queue, order))
        return 0;
    struct ch3rma_work work = {.opcode = IBV_WR_RDMA_WRITE,
                               .order = order,
                               .local = from,
                               .local_key = sender->pool.region.local_key,
                               .bytes = piece_of(queue, bytes),
                               .remote = to};
    if (goes_inline(&work)) {
        ch3rma_count(&sender->counts.inline_bytes, work.bytes);
    } else {
        work.loan = borrow(queue, work.bytes);
        if (work.loan == NULL)
            return 0;
        work.local = memcpy(work.loan->cell, from, work.bytes);
        ch3rma_count(&sender->counts.bounced_bytes, work.bytes);
    }
    ch3rma_queue_add(queue, &work);
    return work.bytes;
}

size_t ch3rma_queue_copy_in(struct ch3rma_queue *queue, void *to, struct ch3rma_remote_address from,
                            size_t bytes)
{
    const uint32_t piece = piece_of(queue, bytes);
    struct ch3rma_loan *loan =
        ch3rma_queue_admits(queue, CH3RMA_ORDER_DATA) ? borrow(queue, piece) : NULL;
    if (loan == NULL)
        return 0;
    loan->copy_to = to;
    loan->copy_bytes = piece;
    ch3rma_count(&queue->sender->counts.bounced_bytes, piece);
    ch3rma_queue_add(queue, &(struct ch3rma_work){.opcode = IBV_WR_RDMA_READ,
                                                  .local = loan->cell,
                                                  .local_key = queue->sender->pool.region.local_key,
                                                  .bytes = piece,
                                                  .remote = from,
                                                  .loan = loan});
    return piece;
}
