#include "gen2/pair.h"

enum {
    RETRIES = 6,              /* Soft-RoCE takes 7 to mean for ever */
    RETRY_FOR_EVER = 7,       /* while the target is alive but has no receive posted */
    NOT_READY_PAUSE = 6,      /* 80 microseconds */
    ACK_UNIT = 4096,          /* nanoseconds */
    SHORTEST_ACK_TIMEOUT = 8, /* a millisecond */
    LONGEST_ACK_TIMEOUT = 31,
    MAX_READS = 128,
    PACKET_NUMBER_MASK = 0xffffff,
};

/* A device may wait longer than it is told, so the retries get half of the time. */
uint8_t ch3rma_pair_ack_timeout(uint64_t timeout_nanoseconds)
{
    const uint64_t units = timeout_nanoseconds / 2 / (RETRIES + 1) / ACK_UNIT;
    uint8_t exponent = SHORTEST_ACK_TIMEOUT;
    while (exponent < LONGEST_ACK_TIMEOUT && units >> (exponent + 1) != 0)
        exponent++;
    return exponent;
}

/* Only origins read. */
static uint16_t read_limit(enum ch3rma_pair_role role)
{
    const int limit = role == CH3RMA_PAIR_ORIGIN ? ch3rma_device.limits.max_qp_init_rd_atom
                                                 : ch3rma_device.limits.max_qp_rd_atom;
    return (uint16_t)ch3rma_at_most(MAX_READS, (uint64_t)limit);
}

struct ch3rma_endpoint ch3rma_pair_describe(const struct ch3rma_queue *queue,
                                            enum ch3rma_pair_role role,
                                            struct ch3rma_remote_address area)
{
    return (struct ch3rma_endpoint){.area = area.address,
                                    .area_key = area.key,
                                    .queue_pair = queue->pair->qp_num,
                                    .max_message = ch3rma_device.max_message,
                                    .mtu = (uint16_t)ch3rma_device.mtu,
                                    .reads = read_limit(role)};
}

static int initialise(struct ibv_qp *pair, enum ch3rma_pair_role role)
{
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = ch3rma_device.port.partition_index,
                               .port_num = (uint8_t)ch3rma_device.port.number,
                               .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
    if (role == CH3RMA_PAIR_TARGET)
        next.qp_access_flags |= IBV_ACCESS_REMOTE_READ;
    return ibv_modify_qp(pair, &next,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

static int start_receiving(struct ibv_qp *pair, const struct ch3rma_greeting *peer, uint8_t reads)
{
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_RTR,
                               .path_mtu =
                                   (enum ibv_mtu)ch3rma_at_most(ch3rma_device.mtu, peer->end.mtu),
                               .dest_qp_num = peer->end.queue_pair,
                               .rq_psn = peer->call & PACKET_NUMBER_MASK,
                               .max_dest_rd_atomic = reads,
                               .min_rnr_timer = NOT_READY_PAUSE,
                               .ah_attr = ch3rma_device_route(&peer->sender)};
    return ibv_modify_qp(pair, &next,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
}

static int start_sending(struct ibv_qp *pair, const struct ch3rma_greeting *peer, uint8_t reads)
{
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_RTS,
                               .timeout = ch3rma_pair_ack_timeout(ch3rma_settings.timeout),
                               .retry_cnt = RETRIES,
                               .rnr_retry = RETRY_FOR_EVER,
                               .sq_psn = peer->call & PACKET_NUMBER_MASK,
                               .max_rd_atomic = reads};
    return ibv_modify_qp(pair, &next,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

ch3rma_status ch3rma_pair_join(struct ch3rma_queue *queue, enum ch3rma_pair_role role,
                               const struct ch3rma_greeting *peer)
{
    const uint8_t reads = (uint8_t)ch3rma_at_most(read_limit(role), peer->end.reads);
    queue->max_message = ch3rma_at_most(ch3rma_device.max_message, peer->end.max_message);
    int error = initialise(queue->pair, role);
    if (error == 0)
        error = start_receiving(queue->pair, peer, role == CH3RMA_PAIR_TARGET ? reads : 1);
    if (error == 0)
        error = start_sending(queue->pair, peer, role == CH3RMA_PAIR_ORIGIN ? reads : 1);
    return error == 0 ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("connect a queue pair", error);
}
