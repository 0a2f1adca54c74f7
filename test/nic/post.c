/* Posting: what can be checked at once, and the copy of a request that the wire works from. */
#include "nic.h"

#include <string.h>

struct request *request_at(const struct queue_pair *pair, uint64_t index)
{
    return &pair->requests[index % pair->capacity.max_send_wr];
}

bool is_read(const struct request *request)
{
    return request->opcode == IBV_WR_RDMA_READ || is_atomic(request);
}

bool is_atomic(const struct request *request)
{
    return request->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
           request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

bool is_send(const struct request *request)
{
    return request->opcode == IBV_WR_SEND || request->opcode == IBV_WR_SEND_WITH_IMM;
}

bool has_immediate(const struct request *request)
{
    return request->opcode == IBV_WR_SEND_WITH_IMM || request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

void request_finish(struct request *request)
{
    if (request->done)
        return;
    request->done = true;
    keys_hold(request, -1);
    if (request->route != NULL)
        request->route->requests--;
}

static uint32_t checked_bytes(const struct queue_pair *pair, const struct ibv_send_wr *posted)
{
    uint64_t bytes = 0;
    for (int i = 0; i < posted->num_sge; i++)
        bytes += posted->sg_list[i].length;
    uint64_t limit = pair->verbs.qp_type == IBV_QPT_UD ? 128U << settings.profile.mtu
                                                       : settings.profile.message_bytes;
    REQUIRE(bytes <= limit, "a message of %lu bytes exceeds the limit of %lu", bytes, limit);
    return (uint32_t)bytes;
}

static void require_valid(const struct queue_pair *pair, const struct request *request)
{
    REQUIRE(request->opcode <= IBV_WR_RDMA_READ ||
                (is_atomic(request) && settings.profile.atomics != ATOMICS_NONE),
            "this device has no opcode %d", request->opcode);
    REQUIRE(pair->verbs.qp_type == IBV_QPT_RC || is_send(request), "UD carries only SENDs");
    REQUIRE((uint32_t)request->sge_count <= pair->capacity.max_send_sge,
            "a request has %d scatter entries of %u", request->sge_count,
            pair->capacity.max_send_sge);
    REQUIRE(!(request->flags & IBV_SEND_INLINE) || request->bytes <= pair->capacity.max_inline_data,
            "%u bytes are inline, of %u", request->bytes, pair->capacity.max_inline_data);
    REQUIRE(!(request->flags & IBV_SEND_FENCE) || settings.device != DEVICE_SOFT_ROCE,
            "a fenced request can stop Soft-RoCE for ever");
    if (!is_read(request))
        return;
    REQUIRE(!(request->flags & IBV_SEND_INLINE), "a READ is inline");
    REQUIRE(pair->attributes.max_rd_atomic > 0, "a READ is posted while max_rd_atomic is 0");
    REQUIRE((uint32_t)request->sge_count <= settings.profile.read_sges,
            "a READ has %d scatter entries of %u", request->sge_count, settings.profile.read_sges);
}

static void take_data(struct queue_pair *pair, struct request *request, const struct ibv_sge *sges)
{
    size_t slot = (size_t)(request - pair->requests);
    request->sges = &pair->sges[slot * (pair->capacity.max_send_sge + 1)];
    if (request->flags & IBV_SEND_INLINE) {
        char *copy = &pair->inline_data[slot * pair->capacity.max_inline_data];
        request->sges[0] = (struct ibv_sge){.addr = (uintptr_t)copy, .length = request->bytes};
        for (int i = 0; i < request->sge_count; i++)
            copy = mempcpy(copy, (const void *)sges[i].addr, sges[i].length);
        request->sge_count = 1;
        return;
    }
    require_local_keys(home, sges, request->sge_count, pair->verbs.pd->handle,
                       is_read(request) ? IBV_ACCESS_LOCAL_WRITE : 0);
    for (int i = 0; i < request->sge_count; i++)
        request->sges[i] = sges[i];
    keys_hold(request, 1);
}

static void count_request(const struct queue_pair *pair, const struct request *request)
{
    enum count kind = COUNT_WRITES;
    if (is_read(request))
        kind = is_atomic(request) ? COUNT_ATOMICS : COUNT_READS;
    else if (is_send(request))
        kind = request->route != NULL ? COUNT_DATAGRAMS : COUNT_SENDS;
    count_add(kind, 1);
    count_add(COUNT_REQUESTS, 1);
    count_add(COUNT_BYTES, request->bytes);
    count_add(byte_count_of(pair->verbs.context), request->bytes);
    count_add(COUNT_INLINE, (request->flags & IBV_SEND_INLINE) != 0);
    count_add(COUNT_SIGNALLED, (request->flags & IBV_SEND_SIGNALED) != 0);
    count_add(COUNT_FENCED, (request->flags & IBV_SEND_FENCE) != 0);
}

static _Atomic bool requests_fail;

void strict_nic_fail_requests(void)
{
    requests_fail = true;
}

static void append(struct queue_pair *pair, const struct ibv_send_wr *posted)
{
    REQUIRE(pair->posted - pair->returned < pair->capacity.max_send_wr,
            "overrun of a send queue of %u entries", pair->capacity.max_send_wr);
    struct request *request = request_at(pair, pair->posted++);
    *request = (struct request){
        .id = posted->wr_id,
        .opcode = posted->opcode,
        .flags = posted->send_flags | (pair->signal_all ? IBV_SEND_SIGNALED : 0),
        .immediate = posted->imm_data,
        .bytes = checked_bytes(pair, posted),
        .sge_count = posted->num_sge,
        .doomed = call_fails("completion") || (requests_fail && pair->verbs.qp_type == IBV_QPT_RC),
    };
    require_valid(pair, request);
    if (pair->verbs.qp_type == IBV_QPT_UD) {
        REQUIRE(posted->wr.ud.ah != NULL, "a datagram has no address handle");
        request->route = (struct address_handle *)posted->wr.ud.ah;
        request->route->requests++;
        request->remote_number = posted->wr.ud.remote_qpn;
        request->queue_key = posted->wr.ud.remote_qkey;
    } else if (is_atomic(request)) {
        request->remote_address = posted->wr.atomic.remote_addr;
        request->remote_key = posted->wr.atomic.rkey;
        request->compare_add = posted->wr.atomic.compare_add;
        request->swap = posted->wr.atomic.swap;
        REQUIRE(request->bytes == 8 && request->remote_address % 8 == 0,
                "an atomic is not on one aligned word");
    } else {
        request->remote_address = posted->wr.rdma.remote_addr;
        request->remote_key = posted->wr.rdma.rkey;
    }
    take_data(pair, request, posted->sg_list);
    count_request(pair, request);
    if (count_of(COUNT_REQUESTS) == settings.cut_at_request)
        link_cut();
    wire_schedule(pair, request);
}

/* A post that fails may have taken the start of its list. */
static struct ibv_send_wr *any_of(struct ibv_send_wr *list, struct dice *dice)
{
    while (list->next != NULL && roll_percent(dice, 50))
        list = list->next;
    return list;
}

int requests_post(struct ibv_qp *verbs, struct ibv_send_wr *list, struct ibv_send_wr **bad)
{
    struct queue_pair *pair = (struct queue_pair *)verbs;
    nic_lock();
    enum ibv_qp_state state = pair->endpoint->state;
    REQUIRE(state == IBV_QPS_RTS || state == IBV_QPS_ERR, "a request is posted in state %d", state);
    struct ibv_send_wr *refused = call_fails("ibv_post_send") ? any_of(list, &pair->dice) : NULL;
    for (; list != refused && list != NULL; list = list->next)
        append(pair, list);
    count_add(COUNT_DOORBELLS, 1);
    if (state == IBV_QPS_ERR || pair->sends_halted)
        wire_fail_requests(pair, IBV_WC_WR_FLUSH_ERR);
    wire_run(ON_TIME);
    nic_unlock();
    if (refused == NULL)
        return 0;
    *bad = refused;
    return ENOMEM;
}
