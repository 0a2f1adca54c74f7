/* Creates RC QPs, takes them through INIT and RTR to RTS, and destroys them. */
#include "gen2/qp.h"

#include <errno.h>
#include <stdlib.h>

enum {
    RETRY_COUNT = 6,          /* Soft-RoCE takes 7 to mean for ever */
    RNR_RETRY_FOR_EVER = 7,   /* while the target is alive but has no receive posted */
    MIN_RNR_TIMER = 6,        /* 80 microseconds */
    ACK_UNIT = 4096,          /* nanoseconds */
    SHORTEST_ACK_TIMEOUT = 8, /* a millisecond */
    LONGEST_ACK_TIMEOUT = 31,
    MAX_RD_ATOMIC = 128,
    PSN_MASK = 0xffffff,
};

ch3rma_status ch3rma_qp_create(struct ch3rma_qp *qp, struct ch3rma_sender *sender,
                               struct ibv_srq *srq, struct ibv_cq *recv_cq)
{
    ch3rma_status status = CH3RMA_OK;
    struct ch3rma_cq *cq = ch3rma_cq_with_room(sender, &status);
    if (cq == NULL)
        return status;
    struct ibv_qp_init_attr attr = {.send_cq = cq->ibv,
                                    .recv_cq = srq != NULL ? recv_cq : cq->ibv,
                                    .srq = srq,
                                    .qp_type = IBV_QPT_RC,
                                    .cap = {.max_send_wr = ch3rma_device.sq_depth,
                                            .max_send_sge = 1,
                                            .max_inline_data = ch3rma_device.inline_bytes}};
    qp->ibv = ibv_create_qp(ch3rma_device.pd, &attr);
    if (qp->ibv == NULL)
        return CH3RMA_DEVICE_FAIL("make a queue pair", errno);
    qp->sender = sender;
    qp->cq = cq;
    while (cq->qps[qp->index] != NULL)
        qp->index++;
    cq->qps[qp->index] = qp;
    cq->qp_count++;
    return CH3RMA_OK;
}

void ch3rma_qp_destroy(struct ch3rma_qp *qp)
{
    if (qp->ibv != NULL)
        ch3rma_device_check_release("a queue pair", ibv_destroy_qp(qp->ibv));
    qp->ibv = NULL;
    ch3rma_qp_fail(qp, "closed");
    qp->cq->qps[qp->index] = NULL;
    qp->cq->qp_count--;
}

void ch3rma_sender_close(struct ch3rma_sender *sender)
{
    while (sender->cqs != NULL) {
        struct ch3rma_cq *cq = sender->cqs;
        for (uint32_t i = 0; i < cq->capacity; i++) {
            struct ch3rma_qp *qp = cq->qps[i];
            if (qp != NULL)
                ch3rma_qp_destroy(qp);
            free(qp);
        }
        sender->cqs = cq->next;
        ch3rma_device_check_release("a completion queue", ibv_destroy_cq(cq->ibv));
        free(cq);
    }
    ch3rma_bounce_pool_close(&sender->pool);
}

/* A device may wait longer than it is told, so the retries get half of the time. */
uint8_t ch3rma_qp_ack_timeout(uint64_t timeout_nanoseconds)
{
    const uint64_t units = timeout_nanoseconds / 2 / (RETRY_COUNT + 1) / ACK_UNIT;
    uint8_t exponent = SHORTEST_ACK_TIMEOUT;
    while (exponent < LONGEST_ACK_TIMEOUT && units >> (exponent + 1) != 0)
        exponent++;
    return exponent;
}

static bool is_target(const struct ibv_qp *qp)
{
    return qp->srq != NULL;
}

/* Only origins post READs, and only targets serve them. */
static uint16_t max_rd_atomic(const struct ibv_qp *qp)
{
    const int limit = is_target(qp) ? ch3rma_device.limits.max_qp_rd_atom
                                    : ch3rma_device.limits.max_qp_init_rd_atom;
    return (uint16_t)ch3rma_at_most(MAX_RD_ATOMIC, (uint64_t)limit);
}

struct ch3rma_qp_info ch3rma_qp_describe(const struct ch3rma_qp *qp,
                                         const struct ch3rma_mr *reply_mr)
{
    return (struct ch3rma_qp_info){.reply_mr = (uintptr_t)reply_mr->start,
                                   .rkey = reply_mr->rkey,
                                   .qp_num = qp->ibv->qp_num,
                                   .max_message = ch3rma_device.max_message,
                                   .mtu = (uint16_t)ch3rma_device.mtu,
                                   .max_rd_atomic = max_rd_atomic(qp->ibv)};
}

static int modify_to_init(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = ch3rma_device.port.pkey_index,
                               .port_num = (uint8_t)ch3rma_device.port.number,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    if (is_target(qp))
        attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
    return ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static int modify_to_rtr(struct ibv_qp *qp, const struct ch3rma_cm_message *peer, uint8_t reads)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTR,
                               .path_mtu =
                                   (enum ibv_mtu)ch3rma_at_most(ch3rma_device.mtu, peer->qp.mtu),
                               .dest_qp_num = peer->qp.qp_num,
                               .rq_psn = peer->request_id & PSN_MASK,
                               .max_dest_rd_atomic = is_target(qp) ? reads : 1,
                               .min_rnr_timer = MIN_RNR_TIMER,
                               .ah_attr = ch3rma_device_ah_attr(&peer->sender)};
    return ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

static int modify_to_rts(struct ibv_qp *qp, const struct ch3rma_cm_message *peer, uint8_t reads)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RTS,
                               .timeout = ch3rma_qp_ack_timeout(ch3rma_settings.timeout),
                               .retry_cnt = RETRY_COUNT,
                               .rnr_retry = RNR_RETRY_FOR_EVER,
                               .sq_psn = peer->request_id & PSN_MASK,
                               .max_rd_atomic = is_target(qp) ? 1 : reads};
    return ibv_modify_qp(qp, &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

ch3rma_status ch3rma_qp_connect(struct ch3rma_qp *qp, const struct ch3rma_cm_message *peer)
{
    if (qp->failure != NULL) /* its CQ or the device failed while the REP was awaited */
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "%s", qp->failure);
    const uint8_t reads = (uint8_t)ch3rma_at_most(max_rd_atomic(qp->ibv), peer->qp.max_rd_atomic);
    qp->max_message = ch3rma_at_most(ch3rma_device.max_message, peer->qp.max_message);
    int error = modify_to_init(qp->ibv);
    if (error == 0)
        error = modify_to_rtr(qp->ibv, peer, reads);
    if (error == 0)
        error = modify_to_rts(qp->ibv, peer, reads);
    return error == 0 ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("connect a queue pair", error);
}
