/* Creates RC QPs, takes them through INIT and RTR to RTS, and destroys them. */
#include "gen2/qp.h"

#include <errno.h>
#include <stdlib.h>

enum {
    RETRY_COUNT = 6,          /* Soft-RoCE takes 7 to mean for ever */
    RNR_RETRY_FOR_EVER = 7,   /* credits rule RNR NAKs out, unless a device posts receives late */
    MIN_RNR_TIMER = 12,       /* 640 microseconds */
    ACK_UNIT = 4096,          /* nanoseconds */
    SHORTEST_ACK_TIMEOUT = 8, /* a millisecond */
    LONGEST_ACK_TIMEOUT = 31,
    MAX_RD_ATOMIC = 128,
    PSN_MASK = 0xffffff,
};

static bool is_target(const struct ch3rma_qp *qp)
{
    return qp->sender->recv_cq != NULL;
}

ch3rma_status ch3rma_qp_create(struct ch3rma_qp *qp)
{
    struct ch3rma_sender *sender = qp->sender;
    ch3rma_status status = CH3RMA_OK;
    struct ch3rma_cq *cq = ch3rma_cq_with_room(sender, &status);
    if (cq == NULL)
        return status;
    struct ibv_qp_init_attr attr = {.send_cq = cq->ibv,
                                    .recv_cq = is_target(qp) ? sender->recv_cq : cq->ibv,
                                    .qp_type = IBV_QPT_RC,
                                    .cap = {.max_send_wr = qp->sender->device->sq_depth,
                                            .max_recv_wr = qp->sender->device->rq_depth,
                                            .max_send_sge = 1,
                                            .max_recv_sge = 1,
                                            .max_inline_data = qp->sender->device->inline_bytes}};
    qp->ibv = ibv_create_qp(qp->sender->device->pd, &attr);
    if (qp->ibv == NULL)
        return CH3RMA_DEVICE_FAIL("make a queue pair", errno);
    /* A driver may accept the size and grant less, as hfi1 does. */
    qp->inline_bytes = ch3rma_at_most(qp->sender->device->inline_bytes, attr.cap.max_inline_data);
    qp->last_use = sender->counts.doorbells;
    qp->cq = cq;
    qp->index = 0;
    while (cq->qps[qp->index] != NULL)
        qp->index++;
    cq->qps[qp->index] = qp;
    cq->qp_count++;
    sender->live_qps++;
    return CH3RMA_OK;
}

void ch3rma_qp_destroy(struct ch3rma_qp *qp)
{
    if (qp->ibv == NULL)
        return;
    const int error = ibv_destroy_qp(qp->ibv);
    ch3rma_device_check_release("a queue pair", error);
    if (error != 0) { /* it stays, but must not work any more */
        struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
        ch3rma_device_check_release("a connection", ibv_modify_qp(qp->ibv, &attr, IBV_QP_STATE));
    }
    qp->ibv = NULL;
    ch3rma_qp_drop_work(qp);
    qp->cq->qps[qp->index] = NULL;
    qp->cq->qp_count--;
    qp->sender->live_qps--;
}

struct ch3rma_qp *ch3rma_sender_next_qp(const struct ch3rma_sender *sender,
                                        const struct ch3rma_qp *current)
{
    uint32_t index = current != NULL ? current->index + 1 : 0;
    for (const struct ch3rma_cq *cq = current != NULL ? current->cq : sender->cqs; cq != NULL;
         cq = cq->next, index = 0)
        for (; index < cq->capacity; index++)
            if (cq->qps[index] != NULL)
                return cq->qps[index];
    return NULL;
}

struct ch3rma_qp *ch3rma_sender_least_recent(const struct ch3rma_sender *sender,
                                             bool (*is_eligible)(const struct ch3rma_qp *qp))
{
    struct ch3rma_qp *least = NULL;
    for (struct ch3rma_qp *qp = NULL; (qp = ch3rma_sender_next_qp(sender, qp)) != NULL;)
        if ((least == NULL || qp->last_use < least->last_use) && is_eligible(qp))
            least = qp;
    return least;
}

void ch3rma_sender_close(struct ch3rma_sender *sender)
{
    while (sender->cqs != NULL) {
        struct ch3rma_cq *cq = sender->cqs;
        for (uint32_t i = 0; i < cq->capacity; i++)
            if (cq->qps[i] != NULL)
                ch3rma_qp_destroy(cq->qps[i]);
        sender->cqs = cq->next;
        ch3rma_device_check_release("a completion queue", ibv_destroy_cq(cq->ibv));
        free(cq);
    }
    ch3rma_bounce_pool_close(&sender->pool);
}

/* The device must not give up before the timeout. It may take several times as long, so the
 * watchdog ends the wait. */
uint8_t ch3rma_qp_ack_timeout(uint64_t timeout_nanoseconds)
{
    const uint64_t all_tries = (uint64_t)(RETRY_COUNT + 1) * ACK_UNIT;
    uint8_t exponent = SHORTEST_ACK_TIMEOUT;
    while (exponent < LONGEST_ACK_TIMEOUT && all_tries << exponent < timeout_nanoseconds)
        exponent++;
    return exponent;
}

/* Only origins post READs and atomics, and only targets serve them. */
uint8_t ch3rma_qp_max_rd_atomic(const struct ch3rma_qp *qp)
{
    const int limit = is_target(qp) ? qp->sender->device->limits.max_qp_rd_atom
                                    : qp->sender->device->limits.max_qp_init_rd_atom;
    return (uint8_t)ch3rma_at_most(MAX_RD_ATOMIC, (uint64_t)limit);
}

struct ch3rma_qp_info ch3rma_qp_describe(const struct ch3rma_qp *qp,
                                         const struct ch3rma_mr *reply_mr)
{
    return (struct ch3rma_qp_info){.reply_mr = (uintptr_t)reply_mr->start,
                                   .rkey = reply_mr->rkey,
                                   .qp_num = qp->ibv->qp_num,
                                   .max_message = qp->sender->device->max_message,
                                   .mtu = (uint16_t)qp->sender->device->mtu,
                                   .max_rd_atomic = ch3rma_qp_max_rd_atomic(qp)};
}

int ch3rma_qp_post_receive(struct ch3rma_qp *qp)
{
    struct ibv_recv_wr wr = {.wr_id = is_target(qp) ? (uintptr_t)qp : ch3rma_qp_wr_id(qp, 0)};
    struct ibv_recv_wr *bad_wr = NULL;
    return ibv_post_recv(qp->ibv, &wr, &bad_wr);
}

static int modify_to_init(const struct ch3rma_qp *qp)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = qp->sender->device->port.pkey_index,
                               .port_num = (uint8_t)qp->sender->device->port.number,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    if (is_target(qp))
        attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
    if (is_target(qp) && ch3rma_device_has_atomics(qp->sender->device))
        attr.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    return ibv_modify_qp(qp->ibv, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static int modify_to_rtr(const struct ch3rma_qp *qp, const struct ch3rma_net_address *peer,
                         const struct ch3rma_qp_info *info, uint32_t psn, uint8_t reads)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR,
                               .path_mtu =
                                   (enum ibv_mtu)ch3rma_at_most(qp->sender->device->mtu, info->mtu),
                               .dest_qp_num = info->qp_num,
                               .rq_psn = psn,
                               .max_dest_rd_atomic = is_target(qp) ? reads : 1,
                               .min_rnr_timer = MIN_RNR_TIMER,
                               .ah_attr = ch3rma_device_ah_attr(qp->sender->device, peer)};
    return ibv_modify_qp(qp->ibv, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

static int modify_to_rts(const struct ch3rma_qp *qp, uint32_t psn, uint8_t reads)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS,
                               .timeout = ch3rma_qp_ack_timeout(ch3rma_settings.timeout),
                               .retry_cnt = RETRY_COUNT,
                               .rnr_retry = RNR_RETRY_FOR_EVER,
                               .sq_psn = psn,
                               .max_rd_atomic = is_target(qp) ? 1 : reads};
    return ibv_modify_qp(qp->ibv, &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

ch3rma_status ch3rma_qp_connect(struct ch3rma_qp *qp, const struct ch3rma_net_address *peer,
                                const struct ch3rma_qp_info *info, uint64_t request_id)
{
    const uint8_t reads = (uint8_t)ch3rma_at_most(ch3rma_qp_max_rd_atomic(qp), info->max_rd_atomic);
    const uint32_t psn = request_id & PSN_MASK;
    qp->max_message = ch3rma_at_most(qp->sender->device->max_message, info->max_message);
    int error = modify_to_init(qp);
    for (uint32_t i = 0; i < qp->sender->device->rq_depth && error == 0; i++)
        error = ch3rma_qp_post_receive(qp);
    if (error == 0)
        error = modify_to_rtr(qp, peer, info, psn, reads);
    if (error == 0)
        error = modify_to_rts(qp, psn, reads);
    return error == 0 ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("connect a queue pair", error);
}
