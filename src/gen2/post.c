/* Builds work requests, decides their flags, and rings the doorbell. */
#include "gen2/qp.h"

#include <endian.h>
#include <string.h>

void ch3rma_sender_ring_doorbell(struct ch3rma_sender *sender)
{
    struct ch3rma_batch *batch = &sender->batch;
    struct ch3rma_qp *qp = batch->qp;
    if (batch->length == 0)
        return;
    struct ibv_send_wr *last = &batch->wrs[batch->length - 1];
    last->send_flags |= IBV_SEND_SIGNALED;
    last->next = NULL;

    struct ibv_send_wr *bad_wr = NULL;
    const int error = ibv_post_send(qp->ibv, batch->wrs, &bad_wr);
    ch3rma_sender_count(&sender->counts.work_requests, batch->length);
    ch3rma_sender_count(&sender->counts.doorbells, 1);
    batch->length = 0;
    batch->qp = NULL;
    if (error != 0) {
        ch3rma_say("%s refused a work request (%s)", sender->device->port.device, strerror(error));
        ch3rma_qp_fail(qp, "the device refused a work request");
        return;
    }
    if (qp->posted == qp->completed) {
        qp->cq->awaited++;
        sender->busy_qps++;
    }
    qp->posted = qp->added;
    qp->last_use = atomic_load_explicit(&sender->counts.doorbells, memory_order_relaxed);
}

static void hold_bounce(struct ch3rma_qp *qp, struct ch3rma_bounce *bounce)
{
    bounce->sequence = qp->added;
    bounce->next = NULL;
    if (qp->oldest_bounce == NULL)
        qp->oldest_bounce = bounce;
    else
        qp->newest_bounce->next = bounce;
    qp->newest_bounce = bounce;
    qp->bounce_bytes += bounce->capacity;
}

static bool is_atomic(const struct ch3rma_wr *wr)
{
    return wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static bool goes_inline(const struct ch3rma_qp *qp, const struct ch3rma_wr *wr)
{
    return wr->opcode != IBV_WR_RDMA_READ && !is_atomic(wr) && wr->bytes <= qp->inline_bytes;
}

static unsigned send_flags(const struct ch3rma_qp *qp, const struct ch3rma_wr *wr)
{
    return (goes_inline(qp, wr) ? IBV_SEND_INLINE : 0U) |
           (ch3rma_qp_needs_fence(qp, wr->order) ? IBV_SEND_FENCE : 0U);
}

static void note_order(struct ch3rma_qp *qp, const struct ch3rma_wr *wr)
{
    const bool is_data = wr->order == CH3RMA_ORDER_DATA;
    if (wr->opcode == IBV_WR_RDMA_WRITE) {
        qp->last_write = qp->added;
        qp->last_data_write = is_data ? qp->added : qp->last_data_write;
    } else if (wr->opcode == IBV_WR_RDMA_READ) {
        qp->last_read = qp->added;
        qp->last_data_read = is_data ? qp->added : qp->last_data_read;
    } else if (is_atomic(wr)) { /* its reply may overtake its own store on the way to memory */
        qp->last_write = qp->last_data_write = qp->last_data_read = qp->added;
    }
}

void ch3rma_qp_post(struct ch3rma_qp *qp, const struct ch3rma_wr *wr)
{
    struct ch3rma_batch *batch = &qp->sender->batch;
    if (batch->qp != qp)
        ch3rma_sender_ring_doorbell(qp->sender);
    batch->qp = qp;

    const uint32_t index = batch->length++;
    const void *local = wr->local;
    if (goes_inline(qp, wr)) /* the caller may reuse its buffer before the doorbell */
        local = memcpy(batch->inline_data[index], wr->local, wr->bytes);
    batch->sges[index] =
        (struct ibv_sge){.addr = (uintptr_t)local, .length = wr->bytes, .lkey = wr->lkey};
    batch->may_coalesce =
        goes_inline(qp, wr) && wr->order == CH3RMA_ORDER_DATA && wr->opcode == IBV_WR_RDMA_WRITE;

    /* Field by field: the rest of this large structure stays zero. */
    struct ibv_send_wr *send = &batch->wrs[index];
    send->wr_id = ch3rma_qp_wr_id(qp, ++qp->added);
    send->next = send + 1;
    send->sg_list = &batch->sges[index];
    send->num_sge = 1;
    send->opcode = wr->opcode;
    send->send_flags = send_flags(qp, wr);
    send->imm_data = htobe32(wr->immediate);
    send->wr.rdma.remote_addr = wr->remote.address;
    send->wr.rdma.rkey = wr->remote.key;
    if (is_atomic(wr)) {
        send->wr.atomic.remote_addr = wr->remote.address;
        send->wr.atomic.compare_add = wr->compare_add;
        send->wr.atomic.swap = wr->swap;
        send->wr.atomic.rkey = wr->remote.key;
    }

    note_order(qp, wr);
    if (wr->bounce != NULL)
        hold_bounce(qp, wr->bounce);
    /* A large request is worth a doorbell of its own: it travels while the next is prepared. */
    if (batch->length == CH3RMA_BATCH_LENGTH || wr->bytes >= CH3RMA_BOUNCE_MAX_BYTES)
        ch3rma_sender_ring_doorbell(qp->sender);
}

/* Appends to the batch's last WRITE, if these bytes continue it and it stays inline. */
static bool coalesce(struct ch3rma_qp *qp, struct ch3rma_remote_address to, const void *from,
                     size_t bytes)
{
    struct ch3rma_batch *batch = &qp->sender->batch;
    if (batch->qp != qp || !batch->may_coalesce)
        return false;
    const uint32_t last = batch->length - 1;
    const struct ibv_send_wr *send = &batch->wrs[last];
    const uint32_t length = batch->sges[last].length;
    if (send->wr.rdma.rkey != to.key || send->wr.rdma.remote_addr + length != to.address ||
        length + bytes > ch3rma_at_most(qp->max_message, qp->inline_bytes))
        return false;
    memcpy(batch->inline_data[last] + length, from, bytes);
    batch->sges[last].length += (uint32_t)bytes;
    return true;
}

/* A QP whose peer is stuck could hold every buffer of a size, and so stop all other QPs. Its share
 * is half the pool, counted by capacity, since a short message may take a long buffer. */
struct ch3rma_bounce *ch3rma_qp_get_bounce(struct ch3rma_qp *qp, size_t bytes)
{
    struct ch3rma_bounce_pool *pool = &qp->sender->pool;
    struct ch3rma_bounce *bounce = ch3rma_bounce_get(pool, bytes);
    if (bounce == NULL || qp->bounce_bytes + bounce->capacity <= pool->mr.bytes / 2)
        return bounce;
    ch3rma_bounce_put(pool, bounce);
    return NULL;
}

static uint32_t fragment_bytes(const struct ch3rma_qp *qp, size_t bytes)
{
    return ch3rma_at_most(qp->max_message, ch3rma_at_most(CH3RMA_BOUNCE_MAX_BYTES, bytes));
}

size_t ch3rma_qp_write_copy(struct ch3rma_qp *qp, struct ch3rma_remote_address to, const void *from,
                            size_t bytes, enum ch3rma_wr_order order, uint32_t immediate)
{
    struct ch3rma_sender *sender = qp->sender;
    if (order == CH3RMA_ORDER_DATA && immediate == 0 && coalesce(qp, to, from, bytes)) {
        ch3rma_sender_count(&sender->counts.inline_bytes, bytes);
        return bytes;
    }
    if (!ch3rma_qp_can_post(qp, order))
        return 0;
    struct ch3rma_wr wr = {.opcode = IBV_WR_RDMA_WRITE,
                           .order = order,
                           .local = from,
                           .lkey = sender->pool.mr.lkey,
                           .bytes = fragment_bytes(qp, bytes),
                           .remote = to,
                           .immediate = immediate};
    if (immediate != 0 && wr.bytes == bytes)
        wr.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    if (goes_inline(qp, &wr)) {
        ch3rma_sender_count(&sender->counts.inline_bytes, wr.bytes);
    } else {
        wr.bounce = ch3rma_qp_get_bounce(qp, wr.bytes);
        if (wr.bounce == NULL)
            return 0;
        wr.local = memcpy(wr.bounce->data, from, wr.bytes);
        ch3rma_sender_count(&sender->counts.bounced_bytes, wr.bytes);
    }
    ch3rma_qp_post(qp, &wr);
    return wr.bytes;
}

size_t ch3rma_qp_read_copy(struct ch3rma_qp *qp, void *to, struct ch3rma_remote_address from,
                           size_t bytes)
{
    const uint32_t fragment = fragment_bytes(qp, bytes);
    struct ch3rma_bounce *bounce =
        ch3rma_qp_can_post(qp, CH3RMA_ORDER_DATA) ? ch3rma_qp_get_bounce(qp, fragment) : NULL;
    if (bounce == NULL)
        return 0;
    bounce->copy_to = to;
    bounce->copy_bytes = fragment;
    ch3rma_sender_count(&qp->sender->counts.bounced_bytes, fragment);
    ch3rma_qp_post(qp, &(struct ch3rma_wr){.opcode = IBV_WR_RDMA_READ,
                                           .local = bounce->data,
                                           .lkey = qp->sender->pool.mr.lkey,
                                           .bytes = fragment,
                                           .remote = from,
                                           .bounce = bounce});
    return fragment;
}
