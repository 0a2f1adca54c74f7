#include "gen2/cm.h"

#include "gen2/mr.h"
#include "util/bytes.h"
#include "util/clock.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

enum {
    QKEY = 0x63337261,
    SEND_SLOTS = 32,
    GRH_BYTES = 40,
    MAILBOX_SLOTS = 64,
    JITTER_SHARE = 4,
    FEWEST_TRIES = 32
};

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
    uint64_t sent_at[SEND_SLOTS];
    struct ch3rma_cm_request *pending;
    uint64_t last_request_id;
    struct ch3rma_cm_message mailbox[MAILBOX_SLOTS];
    uint32_t mail_first;
    _Atomic uint32_t mail_count; /* any thread may read it */

    void (*on_datagram)(const void *payload); /* guarded by the agent's lock */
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
        .wr_id = index, .sg_list = sges, .num_sge = cm.padding_bytes > 0 ? 2 : 1};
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
    cm.mail_count = 0;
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
    struct ibv_ah_attr ah_attr = ch3rma_device_ah_attr(&ch3rma_device, peer);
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
    cm.sent_at[slot] = ch3rma_now();
    return post_slot(slot, peer);
}

/* ---- Sending ---- */

int ch3rma_cm_send(const struct ch3rma_net_address *peer, struct ch3rma_cm_message *message)
{
    lock();
    const int error = send_message(peer, message);
    unlock();
    return error;
}

/* The clock's low bits scatter the repeats of ranks that lost their datagrams in the same burst. */
bool ch3rma_cm_timer_expires(struct ch3rma_cm_timer *timer, uint64_t now)
{
    if (now < timer->due)
        return false;
    const uint64_t longest = ch3rma_min(LONGEST_BACKOFF, ch3rma_settings.timeout / FEWEST_TRIES);
    timer->backoff = ch3rma_min(longest, ch3rma_max(FIRST_BACKOFF, 2 * timer->backoff));
    timer->due = now + timer->backoff + now * now % (timer->backoff / JITTER_SHARE);
    return true;
}

void ch3rma_net_send_datagram(const struct ch3rma_net_address *to, const void *payload)
{
    struct ch3rma_cm_message message = {.kind = CH3RMA_CM_PAYLOAD};
    _Static_assert(CH3RMA_NET_DATAGRAM_BYTES <= sizeof message.reason, "a payload fits");
    memcpy(message.reason, payload, CH3RMA_NET_DATAGRAM_BYTES);
    (void)ch3rma_cm_send(to, &message);
}

void ch3rma_cm_test_device(void)
{
    (void)ch3rma_cm_send(&cm.self, &(struct ch3rma_cm_message){.kind = CH3RMA_CM_NOTHING});
}

bool ch3rma_cm_sends_are_stuck(void)
{
    bool stuck = false;
    lock();
    (void)poll_send_cq(); /* a CQ that cannot be read leaves them stuck */
    const uint64_t now = ch3rma_now();
    for (uint32_t slot = 0; slot < cm.send_slots; slot++)
        stuck |= cm.ahs[slot] != NULL && now - cm.sent_at[slot] > ch3rma_settings.timeout / 4;
    unlock();
    return stuck;
}

/* ---- Echoes ---- */

void ch3rma_cm_echo_start(struct ch3rma_cm_request *request, const struct ch3rma_net_address *peer,
                          uint32_t padding_bytes, uint64_t patience)
{
    lock();
    *request = (struct ch3rma_cm_request){.next = cm.pending,
                                          .peer = *peer,
                                          .req = {.kind = CH3RMA_CM_ECHO,
                                                  .request_id = ++cm.last_request_id,
                                                  .padding_bytes = padding_bytes},
                                          .began = ch3rma_now(),
                                          .patience = patience};
    cm.pending = request;
    unlock();
}

/* An echo that starts inside another's wait keeps that one from running, perhaps for its whole
 * patience, and one lost datagram would then fail it. So each resends for all. */
static void resend_all(uint64_t now)
{
    for (struct ch3rma_cm_request *request = cm.pending; request != NULL; request = request->next)
        if (!request->has_response && ch3rma_cm_timer_expires(&request->timer, now))
            request->error = send_message(&request->peer, &request->req);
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
    if (request->has_response)
        return CH3RMA_OK;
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

/* ---- Receiving ---- */

static void deliver_response(const struct ch3rma_cm_message *response)
{
    lock();
    for (struct ch3rma_cm_request *request = cm.pending; request != NULL; request = request->next) {
        if (request->req.request_id == response->request_id && !request->has_response) {
            request->response = *response;
            request->has_response = true;
        }
    }
    unlock();
}

/* If the mailbox is full, the message will be repeated. */
static void put_mail(const struct ch3rma_cm_message *message)
{
    lock();
    if (cm.mail_count < MAILBOX_SLOTS) {
        struct ch3rma_cm_message *slot =
            &cm.mailbox[(cm.mail_first + cm.mail_count++) % MAILBOX_SLOTS];
        *slot = *message;
        if (slot->kind != CH3RMA_CM_REP)
            slot->reason[sizeof slot->reason - 1] = '\0';
    }
    unlock();
}

bool ch3rma_cm_has_mail(void)
{
    return atomic_load_explicit(&cm.mail_count, memory_order_relaxed) != 0;
}

bool ch3rma_cm_take_mail(struct ch3rma_cm_message *message)
{
    lock();
    const bool has_mail = cm.mail_count > 0;
    if (has_mail) {
        *message = cm.mailbox[cm.mail_first++ % MAILBOX_SLOTS];
        cm.mail_count--;
    }
    unlock();
    return has_mail;
}

void ch3rma_net_on_datagram(void (*handler)(const void *payload))
{
    cm.on_datagram = handler;
}

bool ch3rma_cm_owns(const struct ibv_wc *wc)
{
    return wc->qp_num == cm.self.queue_pair;
}

bool ch3rma_cm_receive(const struct ibv_wc *wc, struct ch3rma_cm_message *message)
{
    *message = cm.datagrams[wc->wr_id].message;
    if (wc->status == IBV_WC_WR_FLUSH_ERR || post_receive(wc->wr_id) != 0)
        ch3rma_device_give_up("it cannot receive datagrams");
    if (wc->status != IBV_WC_SUCCESS ||
        wc->byte_len != sizeof(struct datagram) + message->padding_bytes ||
        message->protocol != CH3RMA_WIRE_PROTOCOL || message->token != cm.self.token)
        return false;
    if (message->kind <= CH3RMA_CM_ORIGIN_FAILED)
        return true;
    if (message->kind <= CH3RMA_CM_TARGET_FAILED)
        put_mail(message);
    else if (message->kind == CH3RMA_CM_ECHO)
        (void)ch3rma_cm_send(&message->sender,
                             &(struct ch3rma_cm_message){.kind = CH3RMA_CM_ECHO_REPLY,
                                                         .request_id = message->request_id,
                                                         .qp.max_message = ch3rma_cm_longest_echo(),
                                                         .padding_bytes = message->padding_bytes});
    else if (message->kind == CH3RMA_CM_ECHO_REPLY)
        deliver_response(message);
    else if (message->kind == CH3RMA_CM_PAYLOAD && cm.on_datagram != NULL)
        cm.on_datagram(message->reason);
    return false;
}
