/* Opens and closes this process's connections to others, within its limit of QPs.
 *
 * A connection closes when another needs its QP, or when its target does (EVICT). It first drains,
 * so nothing is lost, and the work of its next QP follows all of this one's. Draining needs only
 * the two devices and the target's agent, never another connection, so closes cannot wait in a
 * circle. Nothing here waits, and every datagram is repeated until it has had its effect. */
#include "gen2/origin.h"

#include "gen2/target.h"
#include "gen2/watchdog.h"
#include "util/bytes.h"
#include "util/clock.h"

#include <stdio.h>
#include <stdlib.h>

/* How long a connection that has just opened is kept for the work that asked for it. Its thread may
 * be inside another wait, which needs that very QP. */
#define RESERVATION (10 * CH3RMA_MILLISECOND)

#define SHORTEST_NAP (100 * CH3RMA_MICROSECOND)
#define LONGEST_NAP (100 * CH3RMA_MILLISECOND)

/* Guarded by the origin's lock. */
static struct {
    struct ch3rma_connection **all; /* by id */
    uint32_t count;
    struct ch3rma_connection *changing; /* those that are neither plainly open nor plainly closed */
    uint64_t last_request_id;
    uint64_t now, clock;        /* of the current step; the second is the watchdog's */
    _Atomic bool agent_watches; /* the agent's thread will not sleep for long; any may read it */
} outgoing;

static struct ch3rma_sender *const sender = &ch3rma_gen2_origin.sender;

static void note_change(struct ch3rma_connection *connection)
{
    if (connection->is_changing)
        return;
    connection->is_changing = true;
    connection->next_changing = outgoing.changing;
    outgoing.changing = connection;
}

static void enter(struct ch3rma_connection *connection, enum ch3rma_connection_state state)
{
    connection->state = state;
    connection->state_since = outgoing.now;
    connection->timer = (struct ch3rma_cm_timer){0};
    note_change(connection);
}

static void note_obstacle(struct ch3rma_connection *connection, const char *prefix,
                          const char *reason)
{
    (void)snprintf(connection->obstacle, sizeof connection->obstacle, "%s%.*s", prefix,
                   CH3RMA_CM_REASON_BYTES - 1, reason);
}

static void tell_target(struct ch3rma_connection *connection, enum ch3rma_cm_kind kind)
{
    struct ch3rma_cm_message message = {
        .kind = kind, .connection_id = connection->id, .request_id = connection->request_id};
    if (kind == CH3RMA_CM_REQ) {
        message.qp = ch3rma_qp_describe(&connection->qp, &ch3rma_gen2_origin.reply_mr);
        message.rails = ch3rma_stripes_describe(connection->stripes);
    }
    const int error = ch3rma_cm_send(&connection->peer, &message);
    if (error != 0 && kind == CH3RMA_CM_REQ) { /* resolving a route can fail for a while */
        ch3rma_device_explain("reach it", error);
        note_obstacle(connection, "", ch3rma_explanation());
    }
}

static void on_failure(struct ch3rma_qp *qp)
{
    struct ch3rma_connection *connection = (struct ch3rma_connection *)qp;
    ch3rma_connection_drop_ams(connection);
    ch3rma_stripes_destroy_qps(connection->stripes);
    connection->state = CH3RMA_CONNECTION_CLOSED;
    connection->is_wanted = false;
    tell_target(connection, CH3RMA_CM_ORIGIN_FAILED);
}

void ch3rma_outgoing_open(uint32_t qp_limit)
{
    sender->device = &ch3rma_device;
    sender->qp_limit = qp_limit;
    sender->on_receive = ch3rma_connection_take_reply;
    sender->on_failure = on_failure;
}

void ch3rma_outgoing_close_all(void)
{
    ch3rma_sender_close(sender);
    for (uint32_t id = 0; id < outgoing.count; id++) {
        free(outgoing.all[id]->stripes);
        free(outgoing.all[id]);
    }
    free((void *)outgoing.all);
    outgoing.all = NULL;
    outgoing.count = 0;
    outgoing.changing = NULL;
    outgoing.agent_watches = false;
}

struct ch3rma_connection *ch3rma_connection_new(const struct ch3rma_net_address *peer)
{
    struct ch3rma_connection **grown =
        reallocarray(outgoing.all, (size_t)outgoing.count + 1, sizeof(struct ch3rma_connection *));
    if (grown == NULL)
        return NULL;
    outgoing.all = grown;
    struct ch3rma_connection *made = malloc(sizeof *made);
    if (made == NULL)
        return NULL;
    *made = (struct ch3rma_connection){.qp.sender = sender, .peer = *peer, .id = outgoing.count};
    made->stripes = ch3rma_stripes_new(made);
    outgoing.all[outgoing.count++] = made;
    return made;
}

void ch3rma_connection_want(struct ch3rma_connection *connection, bool for_work)
{
    if (connection->state == CH3RMA_CONNECTION_OPEN || connection->qp.failure != NULL)
        return;
    connection->is_awaited = for_work || (connection->is_wanted && connection->is_awaited);
    if (connection->is_wanted)
        return;
    connection->is_wanted = true;
    connection->heard_at = ch3rma_watchdog_clock(ch3rma_now());
    note_change(connection);
}

/* ---- Making room ---- */

static bool may_close(const struct ch3rma_qp *qp)
{
    const struct ch3rma_connection *connection = (const struct ch3rma_connection *)qp;
    return connection->state == CH3RMA_CONNECTION_OPEN &&
           (!connection->is_awaited || qp->added != connection->added_at_open ||
            outgoing.now - connection->state_since > RESERVATION);
}

static bool may_close_at_once(const struct ch3rma_qp *qp)
{
    const struct ch3rma_connection *connection = (const struct ch3rma_connection *)qp;
    return may_close(qp) && ch3rma_qp_is_idle(qp) && connection->ams == NULL &&
           !ch3rma_connection_has_shares(connection);
}

static bool close_one(void)
{
    struct ch3rma_qp *qp = ch3rma_sender_least_recent(sender, may_close_at_once);
    if (qp == NULL)
        qp = ch3rma_sender_least_recent(sender, may_close);
    if (qp != NULL)
        enter((struct ch3rma_connection *)qp, CH3RMA_CONNECTION_DRAINING);
    return qp != NULL;
}

static bool frees_its_qp_soon(const struct ch3rma_connection *connection)
{
    return connection->state >= CH3RMA_CONNECTION_DRAINING && connection->qp.ibv != NULL &&
           outgoing.now - connection->state_since < CH3RMA_CM_CLOSE_PATIENCE;
}

static void make_room(void)
{
    int64_t lacking = (int64_t)sender->live_qps - sender->qp_limit;
    for (const struct ch3rma_connection *each = outgoing.changing; each != NULL;
         each = each->next_changing)
        lacking += (each->is_wanted && each->qp.ibv == NULL) - frees_its_qp_soon(each);
    if (sender->must_give_up_qp && atomic_exchange(&sender->must_give_up_qp, false))
        lacking = lacking > 0 ? lacking : 1;
    while (lacking > 0 && close_one())
        lacking--;
}

/* ---- Steps ---- */

static bool is_overdue(const struct ch3rma_connection *connection)
{
    return outgoing.clock >= connection->heard_at + ch3rma_settings.timeout;
}

static void fail_if_overdue(struct ch3rma_connection *connection)
{
    if (!is_overdue(connection))
        return;
    const char *reason = ch3rma_watchdog_explain_silence();
    const bool knows_better = reason == ch3rma_device.timeout_text && connection->obstacle[0] != 0;
    ch3rma_qp_fail(&connection->qp, knows_better ? connection->obstacle : reason);
}

/* The id is also the QP's first PSN. Taking it from the clock makes it unlikely that a late packet
 * for an earlier QP of the same number is accepted. */
static void step_closed(struct ch3rma_connection *connection)
{
    if (sender->live_qps >= sender->qp_limit) { /* this wait is not the peer's silence */
        connection->heard_at = outgoing.clock;
        return;
    }
    if (!ch3rma_cm_timer_expires(&connection->timer, outgoing.now))
        return;
    if (ch3rma_qp_create(&connection->qp) != CH3RMA_OK) {
        note_obstacle(connection, "", ch3rma_explanation());
        if (!close_one()) /* others may have taken more of the device than their share */
            ch3rma_gen2_target.sender.must_give_up_qp = true;
        return;
    }
    ch3rma_stripes_create_qps(connection->stripes);
    outgoing.last_request_id = ch3rma_max(outgoing.now, outgoing.last_request_id + 1);
    connection->request_id = outgoing.last_request_id;
    connection->is_evicted = false;
    enter(connection, CH3RMA_CONNECTION_CONNECTING);
}

static void step_draining(struct ch3rma_connection *connection)
{
    const bool is_flushed = ch3rma_connection_flush_writes(connection);
    ch3rma_sender_ring_doorbell(sender);
    if (connection->qp.failure != NULL || !ch3rma_connection_retire_ams(connection) ||
        !is_flushed || !ch3rma_qp_is_idle(&connection->qp) ||
        ch3rma_connection_has_shares(connection))
        return;
    ch3rma_stripes_destroy_qps(connection->stripes);
    connection->heard_at = outgoing.clock;
    enter(connection, CH3RMA_CONNECTION_CLOSING);
}

/* The target may write a notification at any moment. So while one is out, this QP stays until the
 * target has finished with its own. Otherwise it goes at once, even if the target is stopped. */
static void step_closing(struct ch3rma_connection *connection)
{
    if (connection->qp.ibv != NULL &&
        ch3rma_gen2_origin.free_notification_count == CH3RMA_NET_NOTIFICATIONS) {
        ch3rma_qp_destroy(&connection->qp);
        connection->timer = (struct ch3rma_cm_timer){0};
    }
    const bool has_qp = connection->qp.ibv != NULL;
    if (ch3rma_cm_timer_expires(&connection->timer, outgoing.now))
        tell_target(connection, has_qp ? CH3RMA_CM_DREQ : CH3RMA_CM_CLOSED);
    if (!has_qp && (connection->is_wanted || is_overdue(connection)))
        enter(connection, CH3RMA_CONNECTION_CLOSED); /* the next REQ says the same */
}

/* True if it needs further steps. */
static bool step(struct ch3rma_connection *connection)
{
    if (ch3rma_device_fault() != NULL)
        ch3rma_qp_fail(&connection->qp, ch3rma_device_fault());
    if (connection->is_evicted && may_close(&connection->qp))
        enter(connection, CH3RMA_CONNECTION_DRAINING);
    if (connection->state == CH3RMA_CONNECTION_DRAINING)
        step_draining(connection);
    if (connection->state == CH3RMA_CONNECTION_CLOSING)
        step_closing(connection);
    if (connection->state == CH3RMA_CONNECTION_CLOSED && connection->is_wanted)
        step_closed(connection);
    if (connection->state == CH3RMA_CONNECTION_CONNECTING &&
        ch3rma_cm_timer_expires(&connection->timer, outgoing.now))
        tell_target(connection, CH3RMA_CM_REQ);
    if (connection->is_wanted && connection->state != CH3RMA_CONNECTION_DRAINING)
        fail_if_overdue(connection);
    if (connection->state == CH3RMA_CONNECTION_OPEN)
        return connection->is_evicted;
    return connection->state != CH3RMA_CONNECTION_CLOSED || connection->is_wanted;
}

/* A step may list other connections, so it works on a list of its own. */
static void step_all(void)
{
    struct ch3rma_connection *rest = outgoing.changing;
    outgoing.changing = NULL;
    while (rest != NULL) {
        struct ch3rma_connection *connection = rest;
        rest = connection->next_changing;
        const bool goes_on = step(connection);
        connection->is_changing = false;
        if (goes_on)
            note_change(connection);
    }
    make_room();
}

/* ---- What targets say ---- */

static void take_rep(struct ch3rma_connection *connection, const struct ch3rma_cm_message *rep)
{
    struct ch3rma_qp *qp = &connection->qp;
    if (ch3rma_qp_connect(qp, &connection->peer, &rep->qp, connection->request_id) != CH3RMA_OK) {
        note_obstacle(connection, "", ch3rma_explanation());
        ch3rma_qp_destroy(qp);
        ch3rma_stripes_destroy_qps(connection->stripes);
        enter(connection, CH3RMA_CONNECTION_CLOSED);
        (void)ch3rma_cm_timer_expires(&connection->timer, outgoing.now); /* a pause, then again */
        return;
    }
    connection->probe_source = (struct ch3rma_remote_address){
        rep->qp.reply_mr + offsetof(struct ch3rma_wire_reply_mr, probe_source), rep->qp.rkey};
    ch3rma_stripes_connect(connection->stripes, rep);
    connection->credits = rep->credits;
    connection->credits.receives = ch3rma_at_most(ch3rma_device.rq_depth, rep->credits.receives);
    connection->writes_in_order = rep->writes_in_order;
    connection->added_at_open = qp->added;
    connection->is_wanted = false;
    connection->obstacle[0] = '\0';
    enter(connection, CH3RMA_CONNECTION_OPEN);
    ch3rma_sender_count(&sender->counts.connections, 1);
}

/* A target whose queue of connects moves is not silent. */
static void take_rej(struct ch3rma_connection *connection, const struct ch3rma_cm_message *rej)
{
    note_obstacle(connection, "it refused: ", rej->reason);
    if (rej->admissions > connection->admissions) {
        connection->admissions = rej->admissions;
        connection->heard_at = outgoing.clock;
    }
}

static void take_evict(struct ch3rma_connection *connection)
{
    if (connection->qp.ibv == NULL) {
        tell_target(connection, CH3RMA_CM_CLOSED);
        return;
    }
    connection->is_evicted = true;
    note_change(connection);
}

static void take_recall(struct ch3rma_connection *connection)
{
    if (connection->state == CH3RMA_CONNECTION_OPEN ||
        connection->state == CH3RMA_CONNECTION_DRAINING)
        tell_target(connection, CH3RMA_CM_RTU);
    else
        ch3rma_connection_want(connection, true);
}

static void take_message(const struct ch3rma_cm_message *message)
{
    if (message->connection_id >= outgoing.count)
        return;
    struct ch3rma_connection *connection = outgoing.all[message->connection_id];
    const enum ch3rma_connection_state state = connection->state;
    if (message->request_id != connection->request_id)
        return;
    if (connection->qp.failure != NULL) {
        if (message->kind != CH3RMA_CM_TARGET_FAILED)
            tell_target(connection, CH3RMA_CM_ORIGIN_FAILED);
    } else if (message->kind == CH3RMA_CM_REP && state == CH3RMA_CONNECTION_CONNECTING) {
        take_rep(connection, message);
    } else if (message->kind == CH3RMA_CM_REJ && state == CH3RMA_CONNECTION_CONNECTING) {
        take_rej(connection, message);
    } else if (message->kind == CH3RMA_CM_DREP && state == CH3RMA_CONNECTION_CLOSING) {
        ch3rma_qp_destroy(&connection->qp);
        connection->heard_at = outgoing.clock;
        enter(connection, CH3RMA_CONNECTION_CLOSED);
    } else if (message->kind == CH3RMA_CM_EVICT) {
        take_evict(connection);
    } else if (message->kind == CH3RMA_CM_RECALL) {
        take_recall(connection);
    } else if (message->kind == CH3RMA_CM_TARGET_FAILED && connection->qp.ibv != NULL) {
        note_obstacle(connection, "it gave up: ", message->reason);
        ch3rma_qp_fail(&connection->qp, connection->obstacle);
    }
}

/* ---- Progress ---- */

static bool is_called_upon(void)
{
    return ch3rma_cm_has_mail() || sender->must_give_up_qp;
}

static bool progress(void)
{
    if (ch3rma_device_fault() != NULL) /* it may never complete anything again */
        ch3rma_sender_fail(sender, ch3rma_device_fault());
    bool any = ch3rma_sender_poll(sender);
    for (uint32_t i = 0; i < ch3rma_rails.count; i++)
        any |= ch3rma_sender_poll(&ch3rma_rails.rail[i].origin);
    ch3rma_watchdog_check();
    if (outgoing.changing == NULL && !is_called_upon())
        return any;
    outgoing.now = ch3rma_now();
    outgoing.clock = ch3rma_watchdog_clock(outgoing.now);
    for (struct ch3rma_cm_message message; ch3rma_cm_take_mail(&message); any = true)
        take_message(&message);
    step_all();
    return any;
}

/* The rank may leave MPI with a close half done, for which a peer waits. */
bool ch3rma_outgoing_progress(void)
{
    const bool any = progress();
    if (outgoing.changing != NULL && !outgoing.agent_watches) {
        outgoing.agent_watches = true;
        ch3rma_net_interrupt();
    }
    return any;
}

bool ch3rma_net_poll(void)
{
    if (!ch3rma_device.net_is_open)
        return false;
    ch3rma_receive_rings_grow();
    ch3rma_origin_lock();
    const bool any = ch3rma_outgoing_progress();
    ch3rma_origin_unlock();
    return any;
}

/* Nothing wakes the thread for the origin side's completions, so it looks ever less often. */
uint64_t ch3rma_outgoing_progress_in_agent(void)
{
    if (!outgoing.agent_watches && !is_called_upon())
        return 0;
    if (pthread_mutex_trylock(&ch3rma_gen2_origin.lock) != 0)
        return SHORTEST_NAP;
    (void)progress();
    uint64_t nap = LONGEST_NAP;
    for (const struct ch3rma_connection *each = outgoing.changing; each != NULL;
         each = each->next_changing)
        nap = ch3rma_min(nap, ch3rma_max(SHORTEST_NAP, (outgoing.now - each->state_since) / 2));
    const bool watches = outgoing.changing != NULL;
    outgoing.agent_watches = watches;
    ch3rma_origin_unlock();
    return watches ? nap : 0;
}
