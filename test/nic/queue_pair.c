/* Queue pairs: their making, their states and their end. */
#include "nic.h"

#include <stdlib.h>
#include <string.h>

static struct queue_pair *pairs[ENDPOINT_SLOTS];
static uint32_t generations[ENDPOINT_SLOTS];

struct queue_pair *queue_pair_find(uint32_t number)
{
    return endpoint_find(home, number) != NULL ? pairs[number % ENDPOINT_SLOTS] : NULL;
}

static int objection_to(const struct ibv_qp_init_attr *wanted)
{
    const struct profile *profile = &settings.profile;
    const struct ibv_qp_cap *capacity = &wanted->cap;
    bool reliable = wanted->qp_type == IBV_QPT_RC;
    if (reliable ? settings.device == DEVICE_WITHOUT_RC || profile->lacks_rc
                 : wanted->qp_type != IBV_QPT_UD)
        return EOPNOTSUPP;
    if (wanted->send_cq == NULL || wanted->recv_cq == NULL ||
        capacity->max_send_wr > profile->queue_depth || capacity->max_send_sge > profile->sges ||
        (capacity->max_inline_data > profile->inline_bytes && profile->inline_grant != INLINE_CUT))
        return EINVAL;
    if (wanted->srq == NULL &&
        (capacity->max_recv_wr > profile->queue_depth || capacity->max_recv_sge > profile->sges))
        return EINVAL;
    return 0;
}

static uint32_t granted_inline(uint32_t asked)
{
    enum { BLOCK = 64, SEGMENT_HEADER = 4 };
    const struct profile *profile = &settings.profile;
    if (profile->inline_grant == INLINE_ROUNDED_UP)
        return (asked + SEGMENT_HEADER + BLOCK - 1) / BLOCK * BLOCK - SEGMENT_HEADER;
    return asked < profile->inline_bytes ? asked : profile->inline_bytes;
}

static void count_uses(const struct ibv_qp *verbs, unsigned change)
{
    ((struct domain *)verbs->pd)->users += change;
    ((struct completion_queue *)verbs->send_cq)->users += change;
    ((struct completion_queue *)verbs->recv_cq)->users += change;
    if (verbs->srq != NULL)
        ((struct shared_queue *)verbs->srq)->users += change;
}

static void allocate_send_queue(struct queue_pair *pair)
{
    size_t depth = pair->capacity.max_send_wr;
    pair->requests = calloc(depth + 1, sizeof *pair->requests);
    pair->sges = calloc(depth + 1, (pair->capacity.max_send_sge + 1) * sizeof *pair->sges);
    pair->inline_data = calloc(depth + 1, pair->capacity.max_inline_data + 1);
    if (pair->requests == NULL || pair->sges == NULL || pair->inline_data == NULL)
        give_up("out of memory");
}

static struct queue_pair *make(struct ibv_pd *domain, const struct ibv_qp_init_attr *wanted)
{
    uint32_t slot = 0;
    while (slot < ENDPOINT_SLOTS && home->endpoints[slot].number != 0)
        slot++;
    if (slot == ENDPOINT_SLOTS || count_of(COUNT_LIVE_QUEUE_PAIRS) >= settings.profile.queue_pairs)
        return NULL;
    ring_id receives = wanted->srq != NULL ? ((struct shared_queue *)wanted->srq)->ring
                                           : receives_new(wanted->cap.max_recv_wr,
                                                          wanted->cap.max_recv_sge, domain);
    if (receives == 0)
        return NULL;

    struct queue_pair *pair = object_new(sizeof *pair);
    pair->verbs = (struct ibv_qp){.context = domain->context,
                                  .qp_context = wanted->qp_context,
                                  .pd = domain,
                                  .send_cq = wanted->send_cq,
                                  .recv_cq = wanted->recv_cq,
                                  .srq = wanted->srq,
                                  .qp_num = endpoint_number(slot, generations[slot]++),
                                  .qp_type = wanted->qp_type};
    pair->capacity = wanted->cap;
    pair->signal_all = wanted->sq_sig_all != 0;
    pair->dice = dice_for((uint64_t)generations[slot] * ENDPOINT_SLOTS + slot);
    pair->endpoint = &home->endpoints[slot];
    allocate_send_queue(pair);
    count_uses(&pair->verbs, 1);
    pairs[slot] = pair;

    const struct port *port = port_of(domain->context);
    station_lock(home);
    *pair->endpoint =
        (struct endpoint){.number = pair->verbs.qp_num,
                          .type = wanted->qp_type,
                          .domain = domain->handle,
                          .network = port->network,
                          .subnet = port->subnet,
                          .path_mtu = port->path_mtu,
                          .receives = receives,
                          .completions = ((struct completion_queue *)wanted->recv_cq)->ring};
    station_unlock(home);
    count_add(wanted->qp_type == IBV_QPT_RC ? COUNT_RC_QUEUE_PAIRS : COUNT_UD_QUEUE_PAIRS, 1);
    count_add(COUNT_PEAK_QUEUE_PAIRS,
              count_of(COUNT_LIVE_QUEUE_PAIRS) == count_of(COUNT_PEAK_QUEUE_PAIRS));
    count_add(COUNT_LIVE_QUEUE_PAIRS, 1);
    return pair;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted)
{
    int error = call_fails(__func__) ? ENOMEM : objection_to(wanted);
    if (error != 0)
        return refuse(error);
    wanted->cap.max_inline_data = granted_inline(wanted->cap.max_inline_data);
    nic_lock();
    error = backstop_start();
    struct queue_pair *pair = error == 0 ? make(domain, wanted) : NULL;
    nic_unlock();
    return pair != NULL ? &pair->verbs : refuse(error != 0 ? error : ENOMEM);
}

int ibv_destroy_qp(struct ibv_qp *verbs)
{
    struct queue_pair *pair = (struct queue_pair *)verbs;
    if (call_fails(__func__))
        return errno = EBUSY;
    nic_lock();
    REQUIRE(pair->unacknowledged == 0,
            "destroying a queue pair with unacknowledged events blocks for ever");
    wire_abandon(pair);
    events_withdraw(pair);
    station_lock(home);
    pair->endpoint->number = 0;
    station_unlock(home);
    if (verbs->srq == NULL)
        ring_free(pair->endpoint->receives);
    count_uses(verbs, -1U);
    count_add(COUNT_LIVE_QUEUE_PAIRS, -1);
    nic_unlock();
    free(pair->requests);
    free(pair->sges);
    free(pair->inline_data);
    object_free(pair);
    return 0;
}

struct transition {
    enum ibv_qp_type type;
    enum ibv_qp_state from, to;
    int required, optional;
};

static const struct transition transitions[] = {
    {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
     0},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER,
     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
     IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY},
};

static void require_transition(const struct queue_pair *pair, enum ibv_qp_state to, int mask)
{
    enum ibv_qp_state from = pair->endpoint->state;
    for (size_t i = 0; i < sizeof transitions / sizeof *transitions; i++) {
        const struct transition *rule = &transitions[i];
        if (rule->type != pair->verbs.qp_type || rule->from != from || rule->to != to)
            continue;
        REQUIRE((mask & ~rule->optional) == (rule->required | IBV_QP_STATE),
                "state %d needs the attributes %#x, not %#x", to, rule->required | IBV_QP_STATE,
                mask);
        return;
    }
    BREACH("a queue pair cannot go from state %d to %d", from, to);
}

static void require_limits(const struct ibv_qp_attr *now)
{
    const struct profile *profile = &settings.profile;
    REQUIRE(now->port_num == PORT && now->pkey_index < profile->pkey_slots,
            "no such port or partition");
    REQUIRE(now->path_mtu <= profile->mtu, "the path's MTU exceeds the port's");
    REQUIRE(now->max_rd_atomic <= profile->reads_in_flight &&
                now->max_dest_rd_atomic <= profile->reads_accepted,
            "more READs in flight are asked for than the device's %u out and %u in",
            profile->reads_in_flight, profile->reads_accepted);
    REQUIRE(now->timeout < 32 && now->min_rnr_timer < 32 && now->retry_cnt < 8 &&
                now->rnr_retry < 8 && now->sq_psn < 1 << 24 && now->rq_psn < 1 << 24,
            "a timer, retry count or sequence number is too wide for its field");
    REQUIRE(now->qkey < 1U << 31, "a queue key with its high bit set needs privilege");
}

static void merge(struct ibv_qp_attr *now, const struct ibv_qp_attr *wanted, int mask)
{
#define TAKE(flag, field) (now->field = mask & (flag) ? wanted->field : now->field)
    TAKE(IBV_QP_PKEY_INDEX, pkey_index);
    TAKE(IBV_QP_PORT, port_num);
    TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
    TAKE(IBV_QP_QKEY, qkey);
    TAKE(IBV_QP_AV, ah_attr);
    TAKE(IBV_QP_PATH_MTU, path_mtu);
    TAKE(IBV_QP_DEST_QPN, dest_qp_num);
    TAKE(IBV_QP_RQ_PSN, rq_psn);
    TAKE(IBV_QP_SQ_PSN, sq_psn);
    TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
    TAKE(IBV_QP_TIMEOUT, timeout);
    TAKE(IBV_QP_RETRY_CNT, retry_cnt);
    TAKE(IBV_QP_RNR_RETRY, rnr_retry);
#undef TAKE
}

static void step_forward(struct queue_pair *pair, const struct ibv_qp_attr *wanted, int mask)
{
    struct ibv_qp_attr *now = &pair->attributes;
    require_transition(pair, wanted->qp_state, mask);
    merge(now, wanted, mask);
    require_limits(now);
    struct endpoint *endpoint = pair->endpoint;
    station_lock(home);
    if (mask & IBV_QP_AV)
        endpoint->peer_lid = route_to_lid(port_of(pair->verbs.context), &now->ah_attr);
    endpoint->state = wanted->qp_state;
    endpoint->mtu = now->path_mtu;
    endpoint->access = now->qp_access_flags;
    endpoint->queue_key = now->qkey;
    endpoint->pkey = port_pkey(port_of(pair->verbs.context), now->pkey_index);
    endpoint->peer_number = now->dest_qp_num;
    endpoint->first_sequence = now->rq_psn;
    endpoint->reads_accepted = now->max_dest_rd_atomic;
    endpoint->not_ready_timer = now->min_rnr_timer;
    station_unlock(home);
}

static void reset(struct queue_pair *pair)
{
    wire_abandon(pair);
    station_lock(home);
    pair->endpoint->state = IBV_QPS_RESET;
    station_unlock(home);
    if (pair->verbs.srq == NULL) {
        struct receive_ring *ring = ring_at(home, pair->endpoint->receives);
        atomic_store(&ring->taken, atomic_load(&ring->posted));
    }
    pair->peer = NULL;
}

int ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *wanted, int mask)
{
    struct queue_pair *pair = (struct queue_pair *)verbs;
    if (call_fails(__func__))
        return errno = ENOMEM;
    REQUIRE(mask & IBV_QP_STATE, "a queue pair is modified without a state");
    nic_lock();
    if (wanted->qp_state == IBV_QPS_ERR)
        wire_fail(pair, IBV_WC_WR_FLUSH_ERR);
    else if (wanted->qp_state == IBV_QPS_RESET)
        reset(pair);
    else if (wanted->qp_state != IBV_QPS_RTS || !pair->sends_halted)
        step_forward(pair, wanted, mask);
    pair->sends_halted = false;
    verbs->state = wanted->qp_state;
    nic_unlock();
    return 0;
}

/* mlx5 asks its firmware, and only about a queue pair in RTS. Other drivers always say no. The
 * pieces of one WRITE are scrambled whatever the answer: nobody may poll on data. */
int ibv_query_qp_data_in_order(struct ibv_qp *verbs, enum ibv_wr_opcode opcode, uint32_t flags)
{
    (void)opcode;
    return flags == 0 && verbs->state == IBV_QPS_RTS &&
           settings.profile.write_order == ORDER_PROMISED;
}

int ibv_query_qp(struct ibv_qp *verbs, struct ibv_qp_attr *now, int mask,
                 struct ibv_qp_init_attr *initial)
{
    const struct queue_pair *pair = (struct queue_pair *)verbs;
    (void)mask;
    if (call_fails(__func__))
        return errno = EIO;
    nic_lock();
    *now = pair->attributes;
    now->qp_state = now->cur_qp_state = pair->sends_halted ? IBV_QPS_SQE : pair->endpoint->state;
    now->cap = pair->capacity;
    nic_unlock();
    *initial = (struct ibv_qp_init_attr){.qp_context = verbs->qp_context,
                                         .send_cq = verbs->send_cq,
                                         .recv_cq = verbs->recv_cq,
                                         .srq = verbs->srq,
                                         .cap = pair->capacity,
                                         .qp_type = verbs->qp_type,
                                         .sq_sig_all = pair->signal_all};
    return 0;
}
