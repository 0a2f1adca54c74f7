/* Send CQs: a completion frees send slots and bounce buffers, and an error fails its QP. */
#include "gen2/qp.h"

#include "gen2/watchdog.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { POLL_LENGTH = 16, MIN_QPS_PER_CQ = 2, MAX_QPS_PER_CQ = 256 };

static bool drain(const struct ch3rma_cq *cq);

/* A new CQ is as large as all before it, so that few need polling and little is wasted. A vacant
 * place may still have the entries of its last QP, so that CQ is drained first. */
struct ch3rma_cq *ch3rma_cq_with_room(struct ch3rma_sender *sender, ch3rma_status *status)
{
    uint32_t qps = 0;
    for (struct ch3rma_cq *cq = sender->cqs; cq != NULL; cq = cq->next) {
        if (cq->qp_count < cq->capacity) {
            (void)drain(cq);
            return cq;
        }
        qps += cq->capacity;
    }
    const uint32_t depth = sender->device->sq_depth + sender->device->rq_depth;
    qps = ch3rma_at_most(MAX_QPS_PER_CQ, qps > MIN_QPS_PER_CQ ? qps : MIN_QPS_PER_CQ);
    qps = ch3rma_at_most((uint32_t)sender->device->limits.max_cqe / depth, qps);
    struct ch3rma_cq *cq = calloc(1, sizeof *cq + qps * sizeof(struct ch3rma_qp *));
    if (cq == NULL) {
        *status = CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a completion queue");
        return NULL;
    }
    cq->ibv = ibv_create_cq(sender->device->context, (int)(qps * depth), NULL, sender->channel,
                            sender->device->comp_vector);
    if (cq->ibv == NULL) {
        *status = CH3RMA_DEVICE_FAIL("make a completion queue", errno);
        free(cq);
        return NULL;
    }
    cq->capacity = qps;
    cq->next = sender->cqs;
    sender->cqs = cq;
    return cq;
}

static void put_bounces(struct ch3rma_qp *qp, uint64_t through)
{
    while (qp->oldest_bounce != NULL && qp->oldest_bounce->sequence <= through) {
        struct ch3rma_bounce *bounce = qp->oldest_bounce;
        qp->oldest_bounce = bounce->next;
        qp->bounce_bytes -= bounce->capacity;
        if (bounce->copy_to != NULL)
            memcpy(bounce->copy_to, bounce->data, bounce->copy_bytes);
        ch3rma_bounce_put(&qp->sender->pool, bounce);
    }
}

static void become_idle(struct ch3rma_qp *qp)
{
    qp->cq->awaited--;
    qp->sender->busy_qps--;
}

void ch3rma_qp_drop_work(struct ch3rma_qp *qp)
{
    struct ch3rma_batch *batch = &qp->sender->batch;
    if (batch->qp == qp) {
        batch->qp = NULL;
        batch->length = 0;
    }
    if (qp->posted != qp->completed)
        become_idle(qp);
    for (struct ch3rma_bounce *bounce = qp->oldest_bounce; bounce != NULL; bounce = bounce->next)
        bounce->copy_to = NULL;
    put_bounces(qp, qp->added);
    qp->added = qp->posted = qp->completed;
    qp->watched_request = 0; /* the next QP's first work has that number again */
}

void ch3rma_qp_fail(struct ch3rma_qp *qp, const char *reason)
{
    if (qp->failure != NULL)
        return;
    qp->failure = reason;
    qp->sender->on_failure(qp);
    ch3rma_qp_destroy(qp);
}

static void fail_cq(const struct ch3rma_cq *cq, const char *reason)
{
    for (uint32_t i = 0; i < cq->capacity; i++)
        if (cq->qps[i] != NULL)
            ch3rma_qp_fail(cq->qps[i], reason);
}

void ch3rma_sender_fail(struct ch3rma_sender *sender, const char *reason)
{
    for (const struct ch3rma_cq *cq = sender->cqs; cq != NULL; cq = cq->next)
        fail_cq(cq, reason);
}

void ch3rma_qp_fail_by_status(struct ch3rma_qp *qp, enum ibv_wc_status status)
{
    const char *reason = ibv_wc_status_str(status);
    if (status == IBV_WC_RETRY_EXC_ERR)
        reason = ch3rma_watchdog_explain_silence();
    else if (status == IBV_WC_REM_ACCESS_ERR)
        reason = "it refused access to its memory";
    ch3rma_qp_fail(qp, reason);
}

static void complete(const struct ch3rma_cq *cq, const struct ibv_wc *wc)
{
    struct ch3rma_qp *qp = cq->qps[wc->wr_id >> 32];
    if (!ch3rma_qp_owns(qp, wc))
        return;
    if (wc->status != IBV_WC_SUCCESS) {
        ch3rma_qp_fail_by_status(qp, wc->status);
        return;
    }
    if (wc->opcode & IBV_WC_RECV) {
        qp->sender->on_receive(qp, be32toh(wc->imm_data));
        return;
    }
    qp->completed += (uint32_t)(wc->wr_id - qp->completed); /* wr_id has the low 32 bits */
    put_bounces(qp, qp->completed);
    if (qp->completed == qp->posted)
        become_idle(qp);
}

static bool drain(const struct ch3rma_cq *cq)
{
    bool any = false;
    for (int count = POLL_LENGTH; count == POLL_LENGTH;) {
        struct ibv_wc wcs[POLL_LENGTH];
        count = ibv_poll_cq(cq->ibv, POLL_LENGTH, wcs);
        if (count < 0)
            fail_cq(cq, "its completion queue cannot be read");
        for (int i = 0; i < count; i++)
            complete(cq, &wcs[i]);
        any |= count != 0;
    }
    return any;
}

bool ch3rma_sender_poll(struct ch3rma_sender *sender)
{
    bool any = false;
    for (const struct ch3rma_cq *cq = sender->cqs; cq != NULL; cq = cq->next)
        if (cq->awaited > 0)
            any |= drain(cq);
    return any;
}

bool ch3rma_sender_arm(struct ch3rma_sender *sender)
{
    for (const struct ch3rma_cq *cq = sender->cqs; cq != NULL; cq = cq->next)
        if (cq->awaited > 0 && ibv_req_notify_cq(cq->ibv, 0) != 0)
            return false;
    return true;
}
