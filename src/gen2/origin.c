/* Connections as their origin uses them: RDMA, flags and tickets.
 *
 * Other calls run inside each round of a wait, as net.h says. They may refill the batch, empty the
 * pool, or close or fail this connection. So room is tested and used with no round in between, and
 * nothing is carried across a round but the bounce buffer that holds a zero-copy transfer's pin. */
#include "gen2/origin.h"

/* Up to here a copy is cheaper than asking dreg, whose hits cost a system call. */
enum { COPY_LIMIT = CH3RMA_BOUNCE_MAX_BYTES };

struct ch3rma_gen2_origin ch3rma_gen2_origin = {.lock = PTHREAD_MUTEX_INITIALIZER};
static struct ch3rma_sender *const sender = &ch3rma_gen2_origin.sender;

__attribute__((cold)) static void explain_failure(const struct ch3rma_connection *connection,
                                                  const char *what)
{
    char gid[CH3RMA_GID_TEXT_BYTES];
    ch3rma_gid_text(connection->peer.gid, gid);
    ch3rma_explain("%s the peer at %s through %s:%d: %s", what, gid, ch3rma_device.port.device,
                   ch3rma_device.port.number, connection->qp.failure);
}

ch3rma_status ch3rma_origin_leave(const struct ch3rma_connection *connection)
{
    const bool has_failed = connection->qp.failure != NULL;
    if (has_failed)
        explain_failure(connection,
                        connection->credits.receives == 0 ? "cannot connect to" : "lost");
    ch3rma_origin_unlock();
    return has_failed ? CH3RMA_ERR_OTHER : CH3RMA_OK;
}

ch3rma_status ch3rma_net_health(const struct ch3rma_connection *connection)
{
    ch3rma_origin_lock();
    return ch3rma_origin_leave(connection);
}

ch3rma_status ch3rma_net_ring_doorbell(struct ch3rma_connection *connection)
{
    ch3rma_origin_lock();
    ch3rma_sender_ring_doorbell(sender);
    return ch3rma_origin_leave(connection);
}

/* ---- Waiting ---- */

static struct ch3rma_wait new_wait(void)
{
    return (struct ch3rma_wait){.scope = CH3RMA_WAIT_IN_OPERATION};
}

/* Work in the batch, even another connection's, holds room that no completion can free, so every
 * step posts it first. */
static bool wait_step(const struct ch3rma_connection *connection, struct ch3rma_wait *wait)
{
    ch3rma_sender_ring_doorbell(sender);
    if (ch3rma_outgoing_progress() || connection->qp.failure != NULL)
        return connection->qp.failure == NULL;
    const bool is_open = connection->state == CH3RMA_CONNECTION_OPEN;
    ch3rma_origin_unlock();
    ch3rma_wait_round(wait);
    if (ch3rma_wait_has_stalled(wait)) {
        char gid[CH3RMA_GID_TEXT_BYTES];
        ch3rma_gid_text(connection->peer.gid, gid);
        ch3rma_wait_tell_stall(wait, "%s, before it can %s the peer at %s",
                               ch3rma_device.port.device, is_open ? "send more to" : "connect to",
                               gid);
    }
    ch3rma_origin_lock();
    return connection->qp.failure == NULL;
}

bool ch3rma_connection_await(struct ch3rma_connection *connection, struct ch3rma_wait *wait)
{
    ch3rma_connection_want(connection, true);
    return wait_step(connection, wait);
}

static bool await_slot(struct ch3rma_connection *connection, enum ch3rma_wr_order order)
{
    struct ch3rma_wait wait = new_wait();
    while (!ch3rma_connection_can_post(connection, order))
        if (!ch3rma_connection_await(connection, &wait))
            return false;
    return true;
}

/* ---- Connecting ---- */

ch3rma_status ch3rma_net_connect(const struct ch3rma_net_address *peer,
                                 struct ch3rma_connection **connection)
{
    ch3rma_origin_lock();
    struct ch3rma_connection *made = ch3rma_connection_new(peer);
    if (made == NULL) {
        ch3rma_origin_unlock();
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a connection");
    }
    if (await_slot(made, CH3RMA_ORDER_DATA))
        *connection = made;
    return ch3rma_origin_leave(made);
}

bool ch3rma_net_reopen(struct ch3rma_connection *connection)
{
    ch3rma_origin_lock();
    ch3rma_connection_want(connection, true);
    const bool is_over =
        ch3rma_connection_takes(connection, CH3RMA_ORDER_FENCED) || connection->qp.failure != NULL;
    ch3rma_origin_unlock();
    return is_over;
}

void ch3rma_net_disconnect(struct ch3rma_connection *connection)
{
    ch3rma_origin_lock();
    ch3rma_qp_fail(&connection->qp, "this process has disconnected from it");
    ch3rma_origin_unlock();
}

/* ---- RDMA ---- */

/* A bounce buffer that holds the user's buffer pinned; NULL means: copy instead. */
static struct ch3rma_bounce *pin_buffer(struct ch3rma_connection *connection, const void *start,
                                        size_t bytes, enum ch3rma_access access)
{
    struct ch3rma_wait wait = new_wait();
    struct ch3rma_bounce *holder = NULL;
    (void)ch3rma_outgoing_progress(); /* finished transfers give up their pins */
    while ((holder = ch3rma_qp_get_bounce(&connection->qp, 0)) == NULL)
        if (!wait_step(connection, &wait))
            return NULL;
    ch3rma_origin_unlock();
    holder->pin = ch3rma_dreg_acquire(start, bytes, access);
    ch3rma_origin_lock();
    if (holder->pin != NULL)
        return holder;
    ch3rma_bounce_put(&sender->pool, holder);
    return NULL;
}

/* The pin must outlast every fragment, so the last one takes over `holder`. */
static void post_zero_copy(struct ch3rma_connection *connection, struct ch3rma_wr wr, size_t bytes,
                           const struct ch3rma_rail_keys *keys, struct ch3rma_bounce *holder)
{
    wr.lkey = ch3rma_pin_local_key(holder->pin);
    if (keys != NULL && connection->stripes != NULL && bytes >= CH3RMA_SHORTEST_STRIPED &&
        await_slot(connection, wr.order))
        bytes = ch3rma_stripes_post(connection, &wr, bytes, keys, holder->pin);
    while (bytes > 0) {
        if (!await_slot(connection, wr.order)) { /* the earlier fragments went with the QP */
            ch3rma_bounce_put(&sender->pool, holder);
            return;
        }
        wr.bytes = ch3rma_at_most(connection->qp.max_message, bytes);
        bytes -= wr.bytes;
        wr.bounce = bytes == 0 ? holder : NULL;
        ch3rma_qp_post(&connection->qp, &wr);
        ch3rma_sender_count(&sender->counts.zero_copy_bytes, wr.bytes);
        wr.local = (const char *)wr.local + wr.bytes;
        wr.remote.address += wr.bytes;
    }
    connection->last_user_use = connection->qp.added;
    ch3rma_sender_ring_doorbell(sender);
}

static void write_copy(struct ch3rma_connection *connection, struct ch3rma_remote_address to,
                       const char *from, size_t bytes, enum ch3rma_wr_order order)
{
    for (size_t taken = 0; bytes > 0; to.address += taken, from += taken, bytes -= taken) {
        struct ch3rma_wait wait = new_wait();
        while (!ch3rma_connection_takes(connection, order) ||
               (taken = ch3rma_qp_write_copy(&connection->qp, to, from, bytes, order, 0)) == 0)
            if (!ch3rma_connection_await(connection, &wait))
                return;
    }
}

static void read_copy(struct ch3rma_connection *connection, char *to,
                      struct ch3rma_remote_address from, size_t bytes)
{
    for (size_t taken = 0; bytes > 0; to += taken, from.address += taken, bytes -= taken) {
        struct ch3rma_wait wait = new_wait();
        while (connection->state != CH3RMA_CONNECTION_OPEN ||
               (taken = ch3rma_qp_read_copy(&connection->qp, to, from, bytes)) == 0)
            if (!ch3rma_connection_await(connection, &wait))
                return;
        connection->last_user_use = connection->qp.added;
    }
}

ch3rma_status ch3rma_net_write_striped(struct ch3rma_connection *connection,
                                       struct ch3rma_remote_address to,
                                       const struct ch3rma_rail_keys *keys, const void *from,
                                       size_t bytes)
{
    ch3rma_origin_lock();
    struct ch3rma_bounce *holder =
        bytes > COPY_LIMIT ? pin_buffer(connection, from, bytes, CH3RMA_ACCESS_SOURCE) : NULL;
    if (holder != NULL)
        post_zero_copy(connection,
                       (struct ch3rma_wr){.opcode = IBV_WR_RDMA_WRITE, .local = from, .remote = to},
                       bytes, keys, holder);
    else
        write_copy(connection, to, from, bytes, CH3RMA_ORDER_DATA);
    return ch3rma_origin_leave(connection);
}

ch3rma_status ch3rma_net_read_striped(struct ch3rma_connection *connection, void *to,
                                      struct ch3rma_remote_address from,
                                      const struct ch3rma_rail_keys *keys, size_t bytes)
{
    ch3rma_origin_lock();
    struct ch3rma_bounce *holder =
        bytes > COPY_LIMIT ? pin_buffer(connection, to, bytes, CH3RMA_ACCESS_LOCAL) : NULL;
    if (holder != NULL)
        post_zero_copy(connection,
                       (struct ch3rma_wr){.opcode = IBV_WR_RDMA_READ, .local = to, .remote = from},
                       bytes, keys, holder);
    else
        read_copy(connection, to, from, bytes);
    return ch3rma_origin_leave(connection);
}

ch3rma_status ch3rma_net_write(struct ch3rma_connection *connection,
                               struct ch3rma_remote_address to, const void *from, size_t bytes)
{
    return ch3rma_net_write_striped(connection, to, NULL, from, bytes);
}

ch3rma_status ch3rma_net_read(struct ch3rma_connection *connection, void *to,
                              struct ch3rma_remote_address from, size_t bytes)
{
    return ch3rma_net_read_striped(connection, to, from, NULL, bytes);
}

bool ch3rma_net_has_atomics(void)
{
    return ch3rma_device.net_is_open && ch3rma_device_has_atomics(&ch3rma_device);
}

/* An atomic may overtake earlier ones unless it is fenced. Among additions that fetch nothing, that
 * cannot be seen. */
ch3rma_status ch3rma_net_atomic(struct ch3rma_connection *connection,
                                const struct ch3rma_net_atomic *atomic)
{
    struct ch3rma_qp *qp = &connection->qp;
    struct ch3rma_wait wait = new_wait();
    const bool commutes = atomic->unordered || (!atomic->swaps && atomic->result == NULL);
    struct ch3rma_wr wr = {.opcode = atomic->swaps ? IBV_WR_ATOMIC_CMP_AND_SWP
                                                   : IBV_WR_ATOMIC_FETCH_AND_ADD,
                           .lkey = sender->pool.mr.lkey,
                           .bytes = sizeof(uint64_t),
                           .remote = atomic->word,
                           .compare_add = atomic->swaps ? atomic->expected : atomic->operand,
                           .swap = atomic->operand};
    ch3rma_origin_lock();
    do {
        wr.order =
            atomic->unordered || (commutes && connection->last_ordered_atomic <= qp->completed)
                ? CH3RMA_ORDER_DATA
                : CH3RMA_ORDER_FENCED;
        if (ch3rma_connection_can_post(connection, wr.order))
            wr.bounce = ch3rma_qp_get_bounce(qp, wr.bytes);
    } while (wr.bounce == NULL && ch3rma_connection_await(connection, &wait));
    if (wr.bounce == NULL)
        return ch3rma_origin_leave(connection);
    wr.local = wr.bounce->data;
    wr.bounce->copy_to = atomic->result;
    wr.bounce->copy_bytes = wr.bytes;
    ch3rma_qp_post(qp, &wr);
    if (!commutes)
        connection->last_ordered_atomic = qp->added;
    if (atomic->result != NULL)
        connection->last_user_use = qp->added;
    return ch3rma_origin_leave(connection);
}

/* A WRITE is in memory once a READ behind it has completed. A flag's fence waits for that, unless
 * the READ is a probe. */
bool ch3rma_net_flag_follows_writes(const struct ch3rma_connection *connection)
{
    const struct ch3rma_qp *qp = &connection->qp;
    ch3rma_origin_lock();
    const bool follows = connection->writes_in_order || qp->last_data_write == 0 ||
                         qp->last_data_write < qp->last_data_read ||
                         (qp->last_data_write < qp->last_read && qp->last_read <= qp->completed);
    ch3rma_origin_unlock();
    return follows;
}

ch3rma_status ch3rma_net_write_flag(struct ch3rma_connection *connection,
                                    struct ch3rma_remote_address to, uint64_t value)
{
    ch3rma_origin_lock();
    write_copy(connection, to, (const char *)&value, sizeof value, CH3RMA_ORDER_FENCED);
    ch3rma_sender_ring_doorbell(sender);
    return ch3rma_origin_leave(connection);
}

/* ---- Completion ---- */

static void read_back(struct ch3rma_connection *connection)
{
    ch3rma_qp_post(&connection->qp, &(struct ch3rma_wr){.opcode = IBV_WR_RDMA_READ,
                                                        .order = CH3RMA_ORDER_PROBE,
                                                        .local = &ch3rma_gen2_replies()->probe_sink,
                                                        .lkey = ch3rma_gen2_origin.reply_mr.lkey,
                                                        .bytes = sizeof(uint64_t),
                                                        .remote = connection->probe_source});
}

/* A WRITE's completion says only that the peer's device has the bytes, not that they are in memory.
 * A READ behind it completes only once they are. */
bool ch3rma_connection_flush_writes(struct ch3rma_connection *connection)
{
    struct ch3rma_qp *qp = &connection->qp;
    if (qp->last_write > qp->last_read && ch3rma_qp_can_post(qp, CH3RMA_ORDER_PROBE))
        read_back(connection);
    return qp->last_write <= qp->last_read;
}

/* A connection closes only when its work is complete, so this never has to reopen one. */
ch3rma_status ch3rma_net_mark(struct ch3rma_connection *connection, enum ch3rma_completion level,
                              uint64_t *ticket)
{
    const bool is_remote = level == CH3RMA_COMPLETE_REMOTE;
    struct ch3rma_wait wait = new_wait();
    ch3rma_origin_lock();
    while (is_remote && !ch3rma_connection_flush_writes(connection) && wait_step(connection, &wait))
        continue;
    *ticket = is_remote ? connection->qp.last_read : connection->last_user_use;
    ch3rma_sender_ring_doorbell(sender);
    return ch3rma_origin_leave(connection);
}

bool ch3rma_net_reached(const struct ch3rma_connection *connection, uint64_t ticket)
{
    ch3rma_origin_lock();
    const bool reached =
        connection->qp.completed >= ticket &&
        (connection->stripes == NULL || ch3rma_stripes_have_arrived(connection->stripes, ticket));
    ch3rma_origin_unlock();
    return reached;
}

/* Outstanding work fails by itself if the peer is dead, and so does an attempt to reopen. So only
 * an empty send queue gets a READ. */
ch3rma_status ch3rma_net_probe(struct ch3rma_connection *connection)
{
    ch3rma_origin_lock();
    (void)ch3rma_outgoing_progress();
    if (connection->state != CH3RMA_CONNECTION_OPEN &&
        connection->state != CH3RMA_CONNECTION_DRAINING)
        ch3rma_connection_want(connection, false);
    else if (ch3rma_qp_is_idle(&connection->qp))
        read_back(connection);
    ch3rma_sender_ring_doorbell(sender);
    return ch3rma_origin_leave(connection);
}
