#include "gen2/cm.h"

#include "gen2/mr.h"
#include "util/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { QKEY = 0x63337261, SEND_SLOTS = 32, GRH_BYTES = 40 };

#define RECEIVE_TAG (UINT64_C(1) << 63) /* in wr_id, which tells these from the SRQ's */
#define FIRST_BACKOFF (4 * CH3RMA_MILLISECOND)
#define LONGEST_BACKOFF (256 * CH3RMA_MILLISECOND)

struct datagram {
    char grh[GRH_BYTES]; /* a UD receive always starts with room for it */
    struct ch3rma_cm_message message;
};

static struct {
    /* Constant while it is open. */
    struct ch3rma_mr mr;
    struct datagram *datagrams; /* the send slots, then the receives, then `padding` */
    char *padding;              /* where all receives put an echo's; nobody reads it */
    uint32_t padding_bytes;
    struct ibv_cq *send_cq;
    struct ibv_qp *qp;
    struct ch3rma_net_address self;
    uint32_t send_slots;

    pthread_mutex_t lock; /* guards the send slots and all below; no other is taken under it */
    struct ibv_ah *ahs[SEND_SLOTS]; /* NULL where the slot is free */
    struct ch3rma_cm_request *pending;
    uint64_t last_request_id;
} cm = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock(void)
{
    (void)pthread_mutex_lock(&cm.lock); /* a default mutex cannot fail */
}

static void unlock(void)
{
    (void)pthread_mutex_unlock(&cm.lock);
}

/* ---- The UD QP ---- */

static int post_receive(uint64_t index)
{
    struct ibv_sge sges[] = {{(uintptr_t)&cm.datagrams[index], sizeof(struct datagram), cm.mr.lkey},
                             {(uintptr_t)cm.padding, cm.padding_bytes, cm.mr.lkey}};
    struct ibv_recv_wr wr = {
        .wr_id = RECEIVE_TAG | index, .sg_list = sges, .num_sge = cm.padding_bytes > 0 ? 2 : 1};
    struct ibv_recv_wr *bad_wr = NULL;
    return ibv_post_recv(cm.qp, &wr, &bad_wr);
}

static int modify_to_rts(void)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .pkey_index = ch3rma_device.port.pkey_index,
                               .port_num = (uint8_t)ch3rma_device.port.number,
                               .qkey = QKEY};
    int error =
        ibv_modify_qp(cm.qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    attr.qp_state = IBV_QPS_RTR;
    if (error == 0)
        error = ibv_modify_qp(cm.qp, &attr, IBV_QP_STATE);
    attr.qp_state = IBV_QPS_RTS;
    if (error == 0)
        error = ibv_modify_qp(cm.qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
    return error;
}

static ch3rma_status create_qp(struct ibv_cq *recv_cq, uint32_t receives)
{
    cm.send_cq = ibv_create_cq(ch3rma_device.context, (int)cm.send_slots, NULL, NULL, 0);
    if (cm.send_cq == NULL)
        return CH3RMA_DEVICE_FAIL("make a completion queue", errno);
    struct ibv_qp_init_attr attr = {.send_cq = cm.send_cq,
                                    .recv_cq = recv_cq,
                                    .qp_type = IBV_QPT_UD,
                                    .cap = {.max_send_wr = cm.send_slots,
                                            .max_recv_wr = receives,
                                            .max_send_sge = 1,
                                            .max_recv_sge = cm.padding_bytes > 0 ? 2 : 1}};
    cm.qp = ibv_create_qp(ch3rma_device.pd, &attr);
    if (cm.qp == NULL)
        return CH3RMA_DEVICE_FAIL("make a datagram queue pair", errno);
    int error = modify_to_rts();
    for (uint32_t i = 0; i < receives && error == 0; i++)
        error = post_receive(cm.send_slots + i);
    return error == 0 ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("start its datagram queue pair", error);
}

ch3rma_status ch3rma_cm_open(struct ibv_cq *recv_cq, uint32_t receives)
{
    cm.send_slots = ch3rma_at_most(SEND_SLOTS, ch3rma_device.sq_depth);
    const size_t bytes = (size_t)(cm.send_slots + receives) * sizeof(struct datagram);
    const uint32_t spare = ch3rma_device.port.mtu_bytes - sizeof(struct ch3rma_cm_message);
    cm.padding_bytes = ch3rma_device.limits.max_sge > 1 ? spare : 0;
    ch3rma_status status = ch3rma_mr_alloc(&cm.mr, bytes + cm.padding_bytes, CH3RMA_ACCESS_LOCAL);
    if (status != CH3RMA_OK)
        return status;
    cm.datagrams = (struct datagram *)cm.mr.start;
    cm.padding = cm.mr.start + bytes;
    status = create_qp(recv_cq, receives);
    if (status != CH3RMA_OK)
        return status;
    cm.self = (struct ch3rma_net_address){.queue_pair = cm.qp->qp_num,
                                          .lid = ch3rma_device.port.lid,
                                          .token = (uint16_t)(ch3rma_now() >> 8)};
    memcpy(cm.self.gid, ch3rma_device.port.gid, sizeof cm.self.gid);
    return CH3RMA_OK;
}

static void free_slot(uint64_t slot)
{
    if (cm.ahs[slot] != NULL)
        ch3rma_device_check_release("an address handle", ibv_destroy_ah(cm.ahs[slot]));
    cm.ahs[slot] = NULL;
}

void ch3rma_cm_close(void)
{
    if (cm.qp != NULL)
        ch3rma_device_check_release("a queue pair", ibv_destroy_qp(cm.qp));
    if (cm.send_cq != NULL)
        ch3rma_device_check_release("a completion queue", ibv_destroy_cq(cm.send_cq));
    for (uint32_t slot = 0; slot < SEND_SLOTS; slot++)
        free_slot(slot);
    ch3rma_mr_free(&cm.mr);
    cm.qp = NULL;
    cm.send_cq = NULL;
}

struct ch3rma_net_address ch3rma_cm_address(void)
{
    return cm.self;
}

uint32_t ch3rma_cm_longest_echo(void)
{
    return sizeof(struct ch3rma_cm_message) + cm.padding_bytes;
}

/* ---- Sending, with the lock held ---- */

/* A failed send leaves a UD QP in SQE, where it sends nothing until it is moved back to RTS. Some
 * devices go to ERR instead: then the receives are flushed, and ch3rma_cm_receive gives up. */
static int recover_from_sqe(void)
{
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr unused;
    const int error = ibv_query_qp(cm.qp, &attr, IBV_QP_STATE, &unused);
    if (error != 0 || attr.qp_state != IBV_QPS_SQE)
        return error;
    return ibv_modify_qp(cm.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE);
}

static int poll_send_cq(void)
{
    struct ibv_wc wcs[SEND_SLOTS];
    bool failed = false;
    const int count = ibv_poll_cq(cm.send_cq, SEND_SLOTS, wcs);
    for (int i = 0; i < count; i++) {
        free_slot(wcs[i].wr_id);
        failed |= wcs[i].status != IBV_WC_SUCCESS;
    }
    if (failed)
        return recover_from_sqe();
    return count < 0 ? EIO : 0;
}

static int post_slot(uint32_t slot, const struct ch3rma_net_address *peer)
{
    struct ibv_ah_attr ah_attr = ch3rma_device_ah_attr(peer);
    cm.ahs[slot] = ibv_create_ah(ch3rma_device.pd, &ah_attr);
    if (cm.ahs[slot] == NULL)
        return errno != 0 ? errno : EHOSTUNREACH;
    const struct ch3rma_cm_message *message = &cm.datagrams[slot].message;
    struct ibv_sge sge = {.addr = (uintptr_t)message, /* its padding is whatever follows it */
                          .length = sizeof *message + message->padding_bytes,
                          .lkey = cm.mr.lkey};
    struct ibv_send_wr wr = {
        .wr_id = slot,
        .sg_list = &sge,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.ud = {.ah = cm.ahs[slot], .remote_qpn = peer->queue_pair, .remote_qkey = QKEY}};
    struct ibv_send_wr *bad_wr = NULL;
    const int error = ibv_post_send(cm.qp, &wr, &bad_wr);
    if (error != 0)
        free_slot(slot);
    return error;
}

/* Returns 0 or an errno value. Either way the message may be lost. */
static int send_message(const struct ch3rma_net_address *peer, struct ch3rma_cm_message *message)
{
    message->protocol = CH3RMA_WIRE_PROTOCOL;
    message->token = peer->token;
    message->sender = cm.self;
    const int error = poll_send_cq();
    uint32_t slot = 0;
    while (slot < cm.send_slots && cm.ahs[slot] != NULL)
        slot++;
    if (error != 0 || slot == cm.send_slots)
        return error;
    cm.datagrams[slot].message = *message;
    return post_slot(slot, peer);
}

/* ---- The origin's part ---- */

/* The id is also the connection's first PSN. Taking it from the clock makes it unlikely that a late
 * packet for an earlier QP of the same number is accepted. */
static void start(struct ch3rma_cm_request *request, const struct ch3rma_net_address *peer,
                  struct ch3rma_cm_message req, uint64_t patience)
{
    const uint64_t now = ch3rma_now();
    lock();
    cm.last_request_id = now > cm.last_request_id ? now : cm.last_request_id + 1;
    req.request_id = cm.last_request_id;
    *request = (struct ch3rma_cm_request){.next = cm.pending,
                                          .peer = *peer,
                                          .req = req,
                                          .began = now,
                                          .patience = patience,
                                          .backoff = FIRST_BACKOFF};
    cm.pending = request;
    unlock();
}

void ch3rma_cm_request_start(struct ch3rma_cm_request *request,
                             const struct ch3rma_net_address *peer, struct ch3rma_qp_info qp)
{
    start(request, peer, (struct ch3rma_cm_message){.kind = CH3RMA_CM_REQ, .qp = qp},
          ch3rma_settings.timeout);
}

void ch3rma_cm_echo_start(struct ch3rma_cm_request *request, const struct ch3rma_net_address *peer,
                          uint32_t padding_bytes, uint64_t patience)
{
    start(request, peer,
          (struct ch3rma_cm_message){.kind = CH3RMA_CM_ECHO, .padding_bytes = padding_bytes},
          patience);
}

/* A connect that starts inside another's wait keeps that one from running, perhaps for the whole
 * timeout, and one lost datagram would then fail it. So each resends for all. */
static void resend_all(uint64_t now)
{
    for (struct ch3rma_cm_request *request = cm.pending; request != NULL; request = request->next) {
        if (request->has_response || now < request->resend_at)
            continue;
        request->error = send_message(&request->peer, &request->req);
        request->resend_at = ch3rma_now() + request->backoff;
        if (request->backoff < LONGEST_BACKOFF)
            request->backoff *= 2;
    }
}

static void unlink_request(const struct ch3rma_cm_request *request)
{
    struct ch3rma_cm_request **link = &cm.pending;
    while (*link != request)
        link = &(*link)->next;
    *link = request->next;
}

static ch3rma_status outcome(const struct ch3rma_cm_request *request)
{
    if (request->has_response && request->response.kind == CH3RMA_CM_REP)
        return CH3RMA_OK;
    if (request->has_response)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "it refused: %s", request->response.reason);
    if (ch3rma_device_fault() != NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "%s", ch3rma_device_fault());
    if (request->error != 0)
        return CH3RMA_DEVICE_FAIL("reach it", request->error);
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "no answer within %.3g s%s",
                       (double)request->patience / (double)CH3RMA_SECOND,
                       request->patience == ch3rma_settings.timeout ? " (CH3RMA_TIMEOUT)" : "");
}

bool ch3rma_cm_request_test(struct ch3rma_cm_request *request, ch3rma_status *status)
{
    const uint64_t now = ch3rma_now();
    lock();
    const bool is_over = request->has_response || ch3rma_device_fault() != NULL ||
                         now - request->began > request->patience;
    if (is_over)
        unlink_request(request);
    else
        resend_all(now);
    unlock();
    if (is_over)
        *status = outcome(request);
    return is_over;
}

/* ---- The target's part ---- */

static void deliver_response(const struct ch3rma_cm_message *response)
{
    lock();
    for (struct ch3rma_cm_request *request = cm.pending; request != NULL; request = request->next) {
        if (request->req.request_id == response->request_id && !request->has_response) {
            request->response = *response;
            request->response.reason[sizeof response->reason - 1] = '\0';
            request->has_response = true;
        }
    }
    unlock();
}

static void respond(const struct ch3rma_cm_message *req, struct ch3rma_cm_message *response)
{
    response->request_id = req->request_id;
    lock();
    (void)send_message(&req->sender, response);
    unlock();
}

bool ch3rma_cm_owns(const struct ibv_wc *wc)
{
    return (wc->wr_id & RECEIVE_TAG) != 0;
}

bool ch3rma_cm_receive(const struct ibv_wc *wc, struct ch3rma_cm_message *message)
{
    const uint64_t index = wc->wr_id & ~RECEIVE_TAG;
    *message = cm.datagrams[index].message;
    if (wc->status == IBV_WC_WR_FLUSH_ERR || post_receive(index) != 0)
        ch3rma_device_give_up("it cannot receive datagrams");
    if (wc->status != IBV_WC_SUCCESS ||
        wc->byte_len != sizeof(struct datagram) + message->padding_bytes ||
        message->protocol != CH3RMA_WIRE_PROTOCOL || message->token != cm.self.token)
        return false;
    if (message->kind == CH3RMA_CM_ECHO)
        respond(message, &(struct ch3rma_cm_message){.kind = CH3RMA_CM_REP,
                                                     .qp.max_message = ch3rma_cm_longest_echo(),
                                                     .padding_bytes = message->padding_bytes});
    else if (message->kind != CH3RMA_CM_REQ)
        deliver_response(message);
    return message->kind == CH3RMA_CM_REQ;
}

void ch3rma_cm_accept(const struct ch3rma_cm_message *req, struct ch3rma_qp_info qp)
{
    respond(req, &(struct ch3rma_cm_message){.kind = CH3RMA_CM_REP, .qp = qp});
}

void ch3rma_cm_reject(const struct ch3rma_cm_message *req, const char *reason)
{
    struct ch3rma_cm_message rej = {.kind = CH3RMA_CM_REJ};
    (void)snprintf(rej.reason, sizeof rej.reason, "%s", reason);
    respond(req, &rej);
}
