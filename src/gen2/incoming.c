/* Accepts other processes' connections to this one, within its limit of QPs, and closes them.
 *
 * Past the limit, connects wait in the order of their arrival, and the origins of the least
 * recently used connections are asked to close theirs. Only an origin knows when it has finished.
 */
#include "gen2/target.h"

#include "gen2/origin.h"
#include "util/bytes.h"
#include "util/clock.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_EVICTIONS = 8 }; /* at once, so that each connection gets some work done */

#define TICK (CH3RMA_MILLISECOND / 2) /* between looks at connects that wait, or at closes */

TAILQ_HEAD(queue, ch3rma_incoming);

/* Guarded by the agent's lock. */
static struct {
    void *by_peer;                  /* a search tree */
    struct ch3rma_incoming *newest; /* chained by `next` */
    struct queue waiting, closing;
    uint32_t waiting_count;
    uint64_t next_eviction;
} incomings;

static struct ch3rma_gen2_target *const target = &ch3rma_gen2_target;

static int compare(const void *left, const void *right)
{
    const struct ch3rma_incoming *a = left;
    const struct ch3rma_incoming *b = right;
    return a->id != b->id ? (a->id > b->id) - (a->id < b->id)
                          : memcmp(&a->peer, &b->peer, sizeof a->peer);
}

/* If it is lost, either it or what it answers is repeated. */
static void send_to_origin(const struct ch3rma_incoming *incoming,
                           struct ch3rma_cm_message *message)
{
    message->connection_id = incoming->id;
    message->request_id = incoming->request_id;
    (void)ch3rma_cm_send(&incoming->peer, message);
}

static void tell_origin(const struct ch3rma_incoming *incoming, enum ch3rma_cm_kind kind)
{
    send_to_origin(incoming, &(struct ch3rma_cm_message){.kind = kind});
}

static void tell_why(const struct ch3rma_incoming *incoming, enum ch3rma_cm_kind kind,
                     const char *reason)
{
    struct ch3rma_cm_message message = {.kind = kind};
    if (incoming->state == CH3RMA_INCOMING_WAITING)
        message.admissions = target->sender.counts.connections;
    (void)snprintf(message.reason, sizeof message.reason, "%s", reason);
    send_to_origin(incoming, &message);
}

/* ---- Closing ---- */

/* From any state. The QP goes before its ring, which the next connection gets. */
static void become_closed(struct ch3rma_incoming *incoming)
{
    if (incoming->state == CH3RMA_INCOMING_WAITING) {
        TAILQ_REMOVE(&incomings.waiting, incoming, link);
        incomings.waiting_count--;
    } else if (incoming->state == CH3RMA_INCOMING_CLOSING) {
        TAILQ_REMOVE(&incomings.closing, incoming, link);
    }
    ch3rma_qp_destroy(&incoming->qp);
    if (incoming->rails != NULL)
        ch3rma_incoming_rails_close(incoming->rails);
    if (incoming->ring != NULL)
        ch3rma_receive_ring_put(incoming->ring);
    incoming->ring = NULL;
    incoming->state = CH3RMA_INCOMING_CLOSED;
    incoming->evicted_at = 0;
    incoming->evict_timer = incoming->recall_timer = (struct ch3rma_cm_timer){0};
}

static void on_failure(struct ch3rma_qp *qp)
{
    struct ch3rma_incoming *incoming = (struct ch3rma_incoming *)qp;
    become_closed(incoming);
    tell_why(incoming, CH3RMA_CM_TARGET_FAILED, qp->failure);
}

void ch3rma_incoming_drop(struct ch3rma_incoming *incoming, const char *reason)
{
    char gid[CH3RMA_GID_TEXT_BYTES];
    if (incoming->qp.failure != NULL)
        return;
    ch3rma_gid_text(incoming->peer.gid, gid);
    ch3rma_say("dropping the connection from %s: %s", gid, reason);
    ch3rma_qp_fail(&incoming->qp, reason);
}

static void finish_closes(void)
{
    for (struct ch3rma_incoming *incoming = TAILQ_FIRST(&incomings.closing), *next;
         incoming != NULL; incoming = next) {
        next = TAILQ_NEXT(incoming, link);
        if (incoming->backlog_head != NULL || !ch3rma_qp_is_idle(&incoming->qp))
            continue;
        become_closed(incoming);
        incoming->may_owe_notification = false;
        tell_origin(incoming, CH3RMA_CM_DREP);
    }
}

static bool is_not_evicted(const struct ch3rma_qp *qp)
{
    return ((const struct ch3rma_incoming *)qp)->evicted_at == 0;
}

static void repeat_evict(struct ch3rma_incoming *incoming, uint64_t now)
{
    if (ch3rma_cm_timer_expires(&incoming->evict_timer, now))
        tell_origin(incoming, CH3RMA_CM_EVICT);
}

/* An origin that takes long may be stopped, so then one more is asked. */
static void make_room(int64_t lacking, uint64_t now)
{
    for (struct ch3rma_qp *qp = NULL; (qp = ch3rma_sender_next_qp(&target->sender, qp)) != NULL;) {
        struct ch3rma_incoming *incoming = (struct ch3rma_incoming *)qp;
        if (incoming->evicted_at == 0)
            continue;
        repeat_evict(incoming, now);
        lacking -= now - incoming->evicted_at < CH3RMA_CM_CLOSE_PATIENCE;
    }
    for (; lacking > 0; lacking--) {
        struct ch3rma_incoming *incoming =
            (struct ch3rma_incoming *)ch3rma_sender_least_recent(&target->sender, is_not_evicted);
        if (incoming == NULL)
            return;
        incoming->evicted_at = now;
        repeat_evict(incoming, now);
    }
}

/* ---- Accepting ---- */

static void send_rep(const struct ch3rma_incoming *incoming)
{
    const struct ch3rma_receive_ring *ring = incoming->ring;
    struct ch3rma_cm_message rep = {.kind = CH3RMA_CM_REP,
                                    .qp = ch3rma_qp_describe(&incoming->qp, target->own_reply_mr),
                                    .credits = {.ring = {(uintptr_t)ring->start, ring->rkey},
                                                .ring_bytes = ring->bytes,
                                                .receives = ch3rma_device.rq_depth},
                                    .writes_in_order = incoming->writes_in_order};
    if (incoming->rails != NULL)
        rep.rails = ch3rma_incoming_rails_describe(incoming->rails);
    send_to_origin(incoming, &rep);
}

/* The device is asked about the bytes of one WRITE. But what reorders two WRITEs, relaxed ordering
 * on PCIe or placement on arrival, reorders those bytes too. mlx5 answers only in RTS. */
static bool places_writes_in_order(const struct ch3rma_incoming *incoming)
{
    return ibv_query_qp_data_in_order(incoming->qp.ibv, IBV_WR_RDMA_WRITE, 0) == 1;
}

static void accept_connect(struct ch3rma_incoming *incoming, struct ch3rma_receive_ring *ring)
{
    struct ch3rma_qp *qp = &incoming->qp;
    become_closed(incoming);
    incoming->ring = ring;
    const ch3rma_status created = ch3rma_qp_create(qp);
    if (created != CH3RMA_OK || ch3rma_qp_connect(qp, &incoming->peer, &incoming->peer_qp,
                                                  incoming->request_id) != CH3RMA_OK) {
        become_closed(incoming);
        incoming->state = CH3RMA_INCOMING_REFUSED;
        tell_why(incoming, CH3RMA_CM_REJ, ch3rma_explanation());
        /* Others may have taken more of the device than their share. */
        if (created != CH3RMA_OK)
            (target->sender.live_qps > 0 ? &target->sender : &ch3rma_gen2_origin.sender)
                ->must_give_up_qp = true;
        return;
    }
    if (incoming->rails != NULL)
        ch3rma_incoming_rails_accept(incoming->rails, incoming->request_id);
    incoming->state = CH3RMA_INCOMING_ACCEPTED;
    incoming->writes_in_order = places_writes_in_order(incoming);
    ch3rma_sender_count(&target->sender.counts.connections, 1);
    send_rep(incoming);
}

static void admit(void)
{
    while (!TAILQ_EMPTY(&incomings.waiting) && target->sender.live_qps < target->sender.qp_limit) {
        struct ch3rma_receive_ring *ring = ch3rma_receive_ring_get();
        if (ring == NULL)
            return;
        accept_connect(TAILQ_FIRST(&incomings.waiting), ring);
        incomings.next_eviction = 0;
    }
}

static uint64_t earlier(uint64_t due, uint64_t other)
{
    return due == 0 ? other : ch3rma_min(due, other);
}

void ch3rma_incoming_recall(void)
{
    uint64_t due = 0;
    for (struct ch3rma_incoming *incoming = target->backlogged; incoming != NULL;
         incoming = incoming->next_backlogged) {
        if (incoming->qp.failure != NULL || (incoming->state != CH3RMA_INCOMING_CLOSED &&
                                             incoming->state != CH3RMA_INCOMING_ACCEPTED))
            continue;
        if (ch3rma_cm_timer_expires(&incoming->recall_timer, ch3rma_now()))
            tell_origin(incoming, CH3RMA_CM_RECALL);
        due = earlier(due, incoming->recall_timer.due);
    }
    if (!TAILQ_EMPTY(&incomings.waiting) || !TAILQ_EMPTY(&incomings.closing))
        due = earlier(due, ch3rma_now() + TICK);
    atomic_store_explicit(&target->next_due, due, memory_order_relaxed);
}

void ch3rma_incoming_manage(void)
{
    finish_closes();
    admit();
    if (target->sender.must_give_up_qp && atomic_exchange(&target->sender.must_give_up_qp, false))
        make_room(1, ch3rma_now());
    if (incomings.waiting_count > 0 && !ch3rma_receive_rings_are_coming()) {
        const uint64_t now = ch3rma_now();
        if (now >= incomings.next_eviction) {
            incomings.next_eviction = now + TICK;
            make_room(ch3rma_at_most(MOST_EVICTIONS, incomings.waiting_count), now);
        }
    }
    ch3rma_incoming_recall();
}

/* ---- What origins say ---- */

/* NULL if there is none, and for a REQ if there is no memory: that will come again. */
static struct ch3rma_incoming *find_or_make(const struct ch3rma_cm_message *message)
{
    const struct ch3rma_incoming wanted = {.qp.sender = &target->sender,
                                           .peer = message->sender,
                                           .id = message->connection_id,
                                           .next = incomings.newest};
    struct ch3rma_incoming *const *found = tfind(&wanted, &incomings.by_peer, compare);
    if (found != NULL || message->kind != CH3RMA_CM_REQ)
        return found != NULL ? *found : NULL;
    struct ch3rma_incoming *made = malloc(sizeof *made);
    if (made == NULL)
        return NULL;
    *made = wanted;
    if (tsearch(made, &incomings.by_peer, compare) == NULL) {
        free(made);
        return NULL;
    }
    if (ch3rma_rails.count > 0) /* without memory, it has the first rail alone */
        made->rails = calloc(1, sizeof *made->rails);
    incomings.newest = made;
    return made;
}

/* The origin has destroyed its QP of its own accord. This end's may have failed over that, by a
 * probe or a lost acknowledgement, which means nothing. */
static void forget_qp(struct ch3rma_incoming *incoming)
{
    become_closed(incoming);
    if (incoming->may_owe_notification)
        return;
    ch3rma_incoming_drop_backlog(incoming);
    incoming->qp.failure = NULL;
}

static void take_req(struct ch3rma_incoming *incoming, const struct ch3rma_cm_message *req)
{
    const bool is_new = req->request_id > incoming->request_id;
    if (is_new) {
        forget_qp(incoming);
        incoming->request_id = req->request_id;
        incoming->peer_qp = req->qp;
        if (incoming->rails != NULL)
            incoming->rails->offered = req->rails;
    }
    if (incoming->qp.failure != NULL) {
        tell_why(incoming, CH3RMA_CM_TARGET_FAILED, incoming->qp.failure);
    } else if (ch3rma_device_fault() != NULL) {
        tell_why(incoming, CH3RMA_CM_TARGET_FAILED, ch3rma_device_fault());
    } else if (is_new || incoming->state == CH3RMA_INCOMING_REFUSED) {
        incoming->state = CH3RMA_INCOMING_WAITING;
        TAILQ_INSERT_TAIL(&incomings.waiting, incoming, link);
        incomings.waiting_count++;
        incomings.next_eviction = 0;
    } else if (incoming->state == CH3RMA_INCOMING_WAITING) {
        tell_why(incoming, CH3RMA_CM_REJ,
                 "ranks that do not answer hold all its connections (CH3RMA_QUEUE_PAIRS)");
    } else if (incoming->state == CH3RMA_INCOMING_ACCEPTED) {
        send_rep(incoming);
    }
}

static void take_dreq(struct ch3rma_incoming *incoming)
{
    if (incoming->qp.failure != NULL) {
        tell_why(incoming, CH3RMA_CM_TARGET_FAILED, incoming->qp.failure);
    } else if (incoming->state == CH3RMA_INCOMING_CLOSED) {
        tell_origin(incoming, CH3RMA_CM_DREP);
    } else if (incoming->qp.ibv != NULL && incoming->state != CH3RMA_INCOMING_CLOSING) {
        incoming->state = CH3RMA_INCOMING_CLOSING;
        TAILQ_INSERT_TAIL(&incomings.closing, incoming, link);
    }
}

void ch3rma_incoming_take_message(const struct ch3rma_cm_message *message)
{
    struct ch3rma_incoming *incoming = find_or_make(message);
    if (incoming == NULL || message->request_id < incoming->request_id)
        return;
    if (message->kind == CH3RMA_CM_REQ) {
        take_req(incoming, message);
    } else if (message->kind == CH3RMA_CM_ORIGIN_FAILED) {
        incoming->request_id = message->request_id;
        ch3rma_qp_fail(&incoming->qp, "that rank has given it up");
    } else if (message->request_id != incoming->request_id) {
        return;
    } else if (message->kind == CH3RMA_CM_DREQ) {
        take_dreq(incoming);
    } else if (message->kind == CH3RMA_CM_CLOSED) {
        forget_qp(incoming);
        tell_origin(incoming, CH3RMA_CM_DREP);
    } else if (message->kind == CH3RMA_CM_RTU && incoming->state == CH3RMA_INCOMING_ACCEPTED) {
        incoming->state = CH3RMA_INCOMING_OPEN;
    }
}

/* A peer whose connect failed may have tried again, so its latest connection counts. */
ch3rma_status ch3rma_net_probe_incoming(const struct ch3rma_net_address *peer)
{
    struct ch3rma_incoming *incoming = incomings.newest;
    while (incoming != NULL && memcmp(&incoming->peer, peer, sizeof *peer) != 0)
        incoming = incoming->next;
    if (incoming == NULL)
        return CH3RMA_OK;
    (void)ch3rma_incoming_progress();
    if (incoming->qp.failure != NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "its connection to this rank's %s:%d has failed: %s",
                           ch3rma_device.port.device, ch3rma_device.port.number,
                           incoming->qp.failure);
    if (incoming->state == CH3RMA_INCOMING_ACCEPTED) {
        tell_origin(incoming, CH3RMA_CM_RECALL);
    } else if (incoming->state == CH3RMA_INCOMING_OPEN && ch3rma_qp_is_idle(&incoming->qp)) {
        const size_t sink = offsetof(struct ch3rma_wire_reply_mr, probe_sink);
        ch3rma_incoming_write_status(incoming, ch3rma_incoming_reply_mr(incoming, sink),
                                     CH3RMA_AM_PENDING);
        ch3rma_sender_ring_doorbell(&target->sender);
        (void)ch3rma_incoming_progress();
    }
    return CH3RMA_OK;
}

void ch3rma_incoming_open(uint32_t qp_limit)
{
    TAILQ_INIT(&incomings.waiting);
    TAILQ_INIT(&incomings.closing);
    target->sender.device = &ch3rma_device;
    target->sender.channel = target->channel;
    target->sender.recv_cq = target->recv_cq;
    target->sender.on_failure = on_failure;
    target->sender.qp_limit = qp_limit;
}

void ch3rma_incoming_close_all(void)
{
    ch3rma_sender_close(&target->sender);
    while (incomings.newest != NULL) {
        struct ch3rma_incoming *incoming = incomings.newest;
        incomings.newest = incoming->next;
        (void)tdelete(incoming, &incomings.by_peer, compare);
        ch3rma_incoming_drop_backlog(incoming);
        free(incoming->rails);
        free(incoming);
    }
    incomings.waiting_count = 0;
    target->backlogged = NULL;
    target->next_due = 0;
}
