/* Connections as their origin uses them: connecting, RDMA, flags and tickets.
 *
 * Other calls run inside each round of a wait, as net.h says. They may refill the batch, empty the
 * pool or fail this connection. So room is tested and used with no round in between, and nothing
 * is carried across a round but the bounce buffer that holds a zero-copy transfer's pin. */
#include "gen2/origin.h"

#include "gen2/cm.h"
#include "util/wait.h"

#include <stdlib.h>

/* Up to here a copy is cheaper than asking dreg, whose hits cost a system call. */
enum { COPY_LIMIT = CH3RMA_BOUNCE_MAX_BYTES };

struct ch3rma_gen2_origin ch3rma_gen2_origin;
static struct ch3rma_sender *const sender = &ch3rma_gen2_origin.sender;

__attribute__((cold)) static void
explain_peer(const char *what, const struct ch3rma_net_address *peer, const char *reason)
{
    char gid[CH3RMA_GID_TEXT_BYTES];
    ch3rma_gid_text(peer->gid, gid);
    ch3rma_explain("%s the peer at %s: %s", what, gid, reason);
}

ch3rma_status ch3rma_net_health(const struct ch3rma_connection *connection)
{
    if (connection->qp.failure == NULL)
        return CH3RMA_OK;
    explain_peer("lost", &connection->peer, connection->qp.failure);
    return CH3RMA_ERR_OTHER;
}

bool ch3rma_net_poll(void)
{
    if (ch3rma_device_fault() != NULL) /* it may never complete anything again */
        ch3rma_sender_fail(sender, ch3rma_device_fault());
    return ch3rma_sender_poll(sender);
}

ch3rma_status ch3rma_net_ring_doorbell(struct ch3rma_connection *connection)
{
    ch3rma_sender_ring_doorbell(sender);
    return ch3rma_net_health(connection);
}

/* ---- Waiting ---- */

/* One step of a wait; `purpose` is for the stall message. Work in the batch, even another
 * connection's, holds room that no completion can free, so every step posts it first. */
static void wait_step(struct ch3rma_wait *wait, const struct ch3rma_connection *connection,
                      const char *purpose)
{
    ch3rma_sender_ring_doorbell(sender);
    if (ch3rma_net_poll() || connection->qp.failure != NULL)
        return;
    ch3rma_wait_round(wait);
    if (!ch3rma_wait_has_stalled(wait))
        return;
    char gid[CH3RMA_GID_TEXT_BYTES];
    ch3rma_gid_text(connection->peer.gid, gid);
    ch3rma_wait_tell_stall(wait, "%s, before it can %s the peer at %s", ch3rma_device.port.device,
                           purpose, gid);
}

static struct ch3rma_wait new_wait(void)
{
    return (struct ch3rma_wait){.scope = CH3RMA_WAIT_IN_OPERATION};
}

/* One step of a wait for a send slot or a bounce buffer. */
static ch3rma_status await_room(struct ch3rma_wait *wait, struct ch3rma_connection *connection)
{
    wait_step(wait, connection, "send more to");
    return ch3rma_net_health(connection);
}

static ch3rma_status await_slot(struct ch3rma_connection *connection, enum ch3rma_wr_order order)
{
    struct ch3rma_wait wait = new_wait();
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK && !ch3rma_qp_can_post(&connection->qp, order))
        status = await_room(&wait, connection);
    return status;
}

ch3rma_status ch3rma_gen2_origin_post(struct ch3rma_connection *connection,
                                      const struct ch3rma_wr *wr)
{
    const ch3rma_status status = await_slot(connection, wr->order);
    if (status == CH3RMA_OK)
        ch3rma_qp_post(&connection->qp, wr);
    return status;
}

/* ---- Connecting ---- */

static ch3rma_status handshake(struct ch3rma_connection *connection)
{
    struct ch3rma_cm_request request;
    struct ch3rma_wait wait = new_wait();
    ch3rma_status status = CH3RMA_OK;
    ch3rma_cm_request_start(&request, &connection->peer,
                            ch3rma_qp_describe(&connection->qp, &ch3rma_gen2_origin.reply_mr));
    while (!ch3rma_cm_request_test(&request, &status))
        wait_step(&wait, connection, "connect to");
    if (status != CH3RMA_OK)
        return status;
    const struct ch3rma_qp_info *peer = &request.response.qp;
    connection->probe_source = (struct ch3rma_remote_address){
        peer->reply_mr + offsetof(struct ch3rma_wire_reply_mr, probe_source), peer->rkey};
    return ch3rma_qp_connect(&connection->qp, &request.response);
}

ch3rma_status ch3rma_net_connect(const struct ch3rma_net_address *peer,
                                 struct ch3rma_connection **connection)
{
    struct ch3rma_connection *made = calloc(1, sizeof *made);
    if (made == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a connection");
    made->peer = *peer;
    ch3rma_sender_ring_doorbell(sender);
    ch3rma_status status = ch3rma_qp_create(&made->qp, sender, NULL, NULL);
    if (status == CH3RMA_OK) {
        status = handshake(made);
        if (status != CH3RMA_OK)
            ch3rma_qp_destroy(&made->qp);
    }
    if (status != CH3RMA_OK) {
        explain_peer("cannot connect to", &made->peer, ch3rma_explanation());
        free(made);
        return status;
    }
    ch3rma_sender_count(&sender->counts.connections, 1);
    *connection = made;
    return CH3RMA_OK;
}

void ch3rma_net_disconnect(struct ch3rma_connection *connection)
{
    ch3rma_qp_fail(&connection->qp, "this process has disconnected from it");
}

/* ---- RDMA ---- */

/* A bounce buffer that holds the user's buffer pinned; NULL means: copy instead. */
static struct ch3rma_bounce *pin_buffer(struct ch3rma_connection *connection, const void *start,
                                        size_t bytes, enum ch3rma_access access)
{
    struct ch3rma_wait wait = new_wait();
    struct ch3rma_bounce *holder = NULL;
    (void)ch3rma_net_poll(); /* finished transfers give up their pins */
    while ((holder = ch3rma_qp_get_bounce(&connection->qp, 0)) == NULL)
        if (await_room(&wait, connection) != CH3RMA_OK)
            return NULL;
    holder->pin = ch3rma_dreg_acquire(start, bytes, access);
    if (holder->pin != NULL)
        return holder;
    ch3rma_bounce_put(&sender->pool, holder);
    return NULL;
}

/* The pin must outlast every fragment, so the last one takes over `holder`. */
static ch3rma_status post_zero_copy(struct ch3rma_connection *connection, struct ch3rma_wr wr,
                                    size_t bytes, struct ch3rma_bounce *holder)
{
    wr.lkey = ch3rma_pin_local_key(holder->pin);
    while (bytes > 0) {
        const ch3rma_status status = await_slot(connection, wr.order);
        if (status != CH3RMA_OK) { /* the QP has stopped, and with it the earlier fragments */
            ch3rma_bounce_put(&sender->pool, holder);
            return status;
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
    return ch3rma_net_ring_doorbell(connection);
}

static ch3rma_status write_copy(struct ch3rma_connection *connection,
                                struct ch3rma_remote_address to, const char *from, size_t bytes,
                                enum ch3rma_wr_order order)
{
    for (size_t taken = 0; bytes > 0; to.address += taken, from += taken, bytes -= taken) {
        struct ch3rma_wait wait = new_wait();
        while ((taken = ch3rma_qp_write_copy(&connection->qp, to, from, bytes, order)) == 0)
            if (await_room(&wait, connection) != CH3RMA_OK)
                return CH3RMA_ERR_OTHER;
    }
    return ch3rma_net_health(connection);
}

static ch3rma_status read_copy(struct ch3rma_connection *connection, char *to,
                               struct ch3rma_remote_address from, size_t bytes)
{
    for (size_t taken = 0; bytes > 0; to += taken, from.address += taken, bytes -= taken) {
        struct ch3rma_wait wait = new_wait();
        while ((taken = ch3rma_qp_read_copy(&connection->qp, to, from, bytes)) == 0)
            if (await_room(&wait, connection) != CH3RMA_OK)
                return CH3RMA_ERR_OTHER;
    }
    return ch3rma_net_health(connection);
}

ch3rma_status ch3rma_net_write(struct ch3rma_connection *connection,
                               struct ch3rma_remote_address to, const void *from, size_t bytes)
{
    if (bytes == 0)
        return ch3rma_net_health(connection);
    struct ch3rma_bounce *holder =
        bytes > COPY_LIMIT ? pin_buffer(connection, from, bytes, CH3RMA_ACCESS_SOURCE) : NULL;
    const struct ch3rma_wr wr = {.opcode = IBV_WR_RDMA_WRITE, .local = from, .remote = to};
    const ch3rma_status status = holder != NULL
                                     ? post_zero_copy(connection, wr, bytes, holder)
                                     : write_copy(connection, to, from, bytes, CH3RMA_ORDER_DATA);
    connection->last_write = connection->qp.added;
    return status;
}

ch3rma_status ch3rma_net_read(struct ch3rma_connection *connection, void *to,
                              struct ch3rma_remote_address from, size_t bytes)
{
    if (bytes == 0)
        return ch3rma_net_health(connection);
    struct ch3rma_bounce *holder =
        bytes > COPY_LIMIT ? pin_buffer(connection, to, bytes, CH3RMA_ACCESS_LOCAL) : NULL;
    const struct ch3rma_wr wr = {.opcode = IBV_WR_RDMA_READ, .local = to, .remote = from};
    const ch3rma_status status = holder != NULL ? post_zero_copy(connection, wr, bytes, holder)
                                                : read_copy(connection, to, from, bytes);
    connection->last_read = connection->qp.added;
    connection->last_user_use = connection->qp.added;
    return status;
}

ch3rma_status ch3rma_net_write_flag(struct ch3rma_connection *connection,
                                    struct ch3rma_remote_address to, uint64_t value)
{
    const ch3rma_status status =
        write_copy(connection, to, (const char *)&value, sizeof value, CH3RMA_ORDER_FENCED);
    connection->last_write = connection->qp.added;
    return status != CH3RMA_OK ? status : ch3rma_net_ring_doorbell(connection);
}

/* ---- Completion ---- */

static ch3rma_status read_back(struct ch3rma_connection *connection)
{
    const struct ch3rma_wr wr = {.opcode = IBV_WR_RDMA_READ,
                                 .order = CH3RMA_ORDER_PROBE,
                                 .local = &ch3rma_gen2_replies()->probe_sink,
                                 .lkey = ch3rma_gen2_origin.reply_mr.lkey,
                                 .bytes = sizeof(uint64_t),
                                 .remote = connection->probe_source};
    const ch3rma_status status = ch3rma_gen2_origin_post(connection, &wr);
    connection->last_read = connection->qp.added;
    return status;
}

/* A WRITE's completion says only that the peer's device has the bytes, not that they are in memory.
 * A READ behind it completes only once they are, so remote completion posts one. */
ch3rma_status ch3rma_net_mark(struct ch3rma_connection *connection, enum ch3rma_completion level,
                              uint64_t *ticket)
{
    ch3rma_status status = CH3RMA_OK;
    if (level == CH3RMA_COMPLETE_REMOTE && connection->last_write > connection->last_read)
        status = read_back(connection);
    *ticket = level == CH3RMA_COMPLETE_REMOTE ? connection->last_read : connection->last_user_use;
    return status != CH3RMA_OK ? status : ch3rma_net_ring_doorbell(connection);
}

bool ch3rma_net_reached(const struct ch3rma_connection *connection, uint64_t ticket)
{
    return connection->qp.completed >= ticket;
}

/* Outstanding work fails by itself if the peer is dead, so only an empty send queue gets a READ. */
ch3rma_status ch3rma_net_probe(struct ch3rma_connection *connection)
{
    ch3rma_status status = CH3RMA_OK;
    (void)ch3rma_net_poll();
    if (connection->qp.added == connection->qp.completed)
        status = read_back(connection);
    return status != CH3RMA_OK ? status : ch3rma_net_ring_doorbell(connection);
}
