/* Connections as their origin uses them: data, flags and tickets. */
#include "gen2/origin.h"

#include "gen2/contact.h"
#include "gen2/pair.h"

#include <stdlib.h>

/* Up to here a copy is cheaper than asking dreg, whose hits cost a system call. */
enum { COPY_LIMIT = CH3RMA_CELL_BYTES };

struct ch3rma_sender ch3rma_origin_sender;
static void (*idle_hook)(void);

ch3rma_status ch3rma_origin_open(size_t units, void (*idle)(void))
{
    idle_hook = idle;
    const ch3rma_status status = ch3rma_answer_area_open(units);
    return status != CH3RMA_OK ? status : ch3rma_pool_open(&ch3rma_origin_sender.pool, units);
}

void ch3rma_origin_close(void)
{
    ch3rma_sender_close(&ch3rma_origin_sender);
    ch3rma_answer_area_close();
}

__attribute__((cold)) static void
explain_peer(const char *what, const struct ch3rma_net_address *peer, const char *reason)
{
    char gid[CH3RMA_GID_TEXT_BYTES];
    ch3rma_gid_text(peer->gid, gid);
    ch3rma_explain("%s the peer at %s: %s", what, gid, reason);
}

static ch3rma_status introduce(struct ch3rma_connection *connection)
{
    struct ch3rma_greeting welcome;
    const struct ch3rma_endpoint end =
        ch3rma_pair_describe(&connection->queue, CH3RMA_PAIR_ORIGIN, ch3rma_answer_area_slots());
    const ch3rma_status status = ch3rma_contact_call(&connection->peer, end, idle_hook, &welcome);
    if (status != CH3RMA_OK)
        return status;
    connection->read_back = (struct ch3rma_remote_address){welcome.end.area, welcome.end.area_key};
    return ch3rma_pair_join(&connection->queue, CH3RMA_PAIR_ORIGIN, &welcome);
}

ch3rma_status ch3rma_net_connect(const struct ch3rma_net_address *peer,
                                 struct ch3rma_connection **connection)
{
    struct ch3rma_connection *made = calloc(1, sizeof *made);
    if (made == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a connection");
    made->peer = *peer;
    ch3rma_sender_ring(&ch3rma_origin_sender);
    ch3rma_status status = ch3rma_queue_open(&made->queue, &ch3rma_origin_sender, NULL, NULL);
    if (status == CH3RMA_OK) {
        status = introduce(made);
        if (status != CH3RMA_OK)
            ch3rma_queue_abandon(&made->queue);
    }
    if (status != CH3RMA_OK) {
        free(made);
        explain_peer("cannot connect to", peer, ch3rma_explanation());
        return status;
    }
    ch3rma_count(&ch3rma_origin_sender.counts.connections, 1);
    *connection = made;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_net_health(const struct ch3rma_connection *connection)
{
    if (connection->queue.failure == NULL)
        return CH3RMA_OK;
    explain_peer("lost", &connection->peer, connection->queue.failure);
    return CH3RMA_ERR_OTHER;
}

bool ch3rma_net_poll(void)
{
    if (ch3rma_device_fault() != NULL) /* it may never complete anything again */
        ch3rma_sender_fail(&ch3rma_origin_sender, ch3rma_device_fault());
    return ch3rma_sender_reap(&ch3rma_origin_sender);
}

static void watch_for_stall(struct ch3rma_connection *connection)
{
    if (connection->stalled_at != connection->queue.added)
        connection->stall = (struct ch3rma_stall){0};
    connection->stalled_at = connection->queue.added;
    if (!ch3rma_stall_is_due(&connection->stall))
        return;
    char gid[CH3RMA_GID_TEXT_BYTES];
    ch3rma_gid_text(connection->peer.gid, gid);
    ch3rma_stall_tell(&connection->stall, "%s, before it can send more to the peer at %s",
                      ch3rma_device.port.device, gid);
}

/* One round of a wait for a slot or a loan. */
static ch3rma_status await_room(struct ch3rma_connection *connection)
{
    ch3rma_sender_ring(&ch3rma_origin_sender);
    if (!ch3rma_net_poll() && connection->queue.failure == NULL) {
        watch_for_stall(connection);
        idle_hook();
    }
    return ch3rma_net_health(connection);
}

static ch3rma_status await_slot(struct ch3rma_connection *connection, enum ch3rma_work_order order)
{
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK && !ch3rma_queue_admits(&connection->queue, order))
        status = await_room(connection);
    return status;
}

ch3rma_status ch3rma_origin_post(struct ch3rma_connection *connection,
                                 const struct ch3rma_work *work)
{
    const ch3rma_status status = await_slot(connection, work->order);
    if (status == CH3RMA_OK)
        ch3rma_queue_add(&connection->queue, work);
    return status;
}

/* A loan that holds the buffer pinned; NULL means: copy instead. */
static struct ch3rma_loan *pin_buffer(struct ch3rma_connection *connection, const void *start,
                                      size_t bytes, enum ch3rma_access access)
{
    struct ch3rma_pool *pool = &ch3rma_origin_sender.pool;
    (void)ch3rma_net_poll(); /* finished transfers give up their pins */
    struct ch3rma_loan *loan = ch3rma_pool_lend(pool, 0);
    while (loan == NULL && await_room(connection) == CH3RMA_OK)
        loan = ch3rma_pool_lend(pool, 0);
    if (loan == NULL)
        return NULL;
    loan->pin = ch3rma_dreg_acquire(start, bytes, access);
    if (loan->pin != NULL)
        return loan;
    ch3rma_pool_take_back(pool, loan);
    return NULL;
}

/* The last piece carries the loan. */
static ch3rma_status move_in_place(struct ch3rma_connection *connection, struct ch3rma_work piece,
                                   size_t bytes, struct ch3rma_loan *loan)
{
    piece.local_key = ch3rma_pin_local_key(loan->pin);
    while (bytes > 0) {
        const ch3rma_status status = await_slot(connection, piece.order);
        if (status != CH3RMA_OK) {
            ch3rma_pool_take_back(&ch3rma_origin_sender.pool, loan);
            return status;
        }
        piece.bytes = ch3rma_at_most(connection->queue.max_message, bytes);
        bytes -= piece.bytes;
        piece.loan = bytes == 0 ? loan : NULL;
        ch3rma_queue_add(&connection->queue, &piece);
        ch3rma_count(&ch3rma_origin_sender.counts.zero_copy_bytes, piece.bytes);
        piece.local = (const char *)piece.local + piece.bytes;
        piece.remote.address += piece.bytes;
    }
    connection->last_user_use = connection->queue.added;
    return ch3rma_net_ring_doorbell(connection);
}

static ch3rma_status copy_out(struct ch3rma_connection *connection, struct ch3rma_remote_address to,
                              const char *from, size_t bytes, enum ch3rma_work_order order)
{
    ch3rma_status status = CH3RMA_OK;
    while (bytes > 0 && status == CH3RMA_OK) {
        const size_t taken = ch3rma_queue_copy_out(&connection->queue, to, from, bytes, order);
        status = taken > 0 ? ch3rma_net_health(connection) : await_room(connection);
        to.address += taken;
        from += taken;
        bytes -= taken;
    }
    return status;
}

static ch3rma_status copy_in(struct ch3rma_connection *connection, char *to,
                             struct ch3rma_remote_address from, size_t bytes)
{
    ch3rma_status status = CH3RMA_OK;
    while (bytes > 0 && status == CH3RMA_OK) {
        const size_t taken = ch3rma_queue_copy_in(&connection->queue, to, from, bytes);
        status = taken > 0 ? ch3rma_net_health(connection) : await_room(connection);
        to += taken;
        from.address += taken;
        bytes -= taken;
    }
    return status;
}

ch3rma_status ch3rma_net_write(struct ch3rma_connection *connection, struct ch3rma_remote_address to,
                               const void *from, size_t bytes)
{
    if (bytes == 0)
        return ch3rma_net_health(connection);
    struct ch3rma_loan *loan =
        bytes > COPY_LIMIT ? pin_buffer(connection, from, bytes, CH3RMA_ACCESS_SOURCE) : NULL;
    const struct ch3rma_work work = {.opcode = IBV_WR_RDMA_WRITE, .local = from, .remote = to};
    const ch3rma_status status = loan != NULL
                                     ? move_in_place(connection, work, bytes, loan)
                                     : copy_out(connection, to, from, bytes, CH3RMA_ORDER_DATA);
    connection->last_write = connection->queue.added;
    return status;
}

ch3rma_status ch3rma_net_read(struct ch3rma_connection *connection, void *to,
                              struct ch3rma_remote_address from, size_t bytes)
{
    if (bytes == 0)
        return ch3rma_net_health(connection);
    struct ch3rma_loan *loan =
        bytes > COPY_LIMIT ? pin_buffer(connection, to, bytes, CH3RMA_ACCESS_LOCAL) : NULL;
    const struct ch3rma_work work = {.opcode = IBV_WR_RDMA_READ, .local = to, .remote = from};
    const ch3rma_status status = loan != NULL ? move_in_place(connection, work, bytes, loan)
                                              : copy_in(connection, to, from, bytes);
    connection->last_read = connection->queue.added;
    connection->last_user_use = connection->queue.added;
    return status;
}

ch3rma_status ch3rma_net_write_flag(struct ch3rma_connection *connection,
                                    struct ch3rma_remote_address to, uint64_t value)
{
    const ch3rma_status status =
        copy_out(connection, to, (const char *)&value, sizeof value, CH3RMA_ORDER_SIGNAL);
    connection->last_write = connection->queue.added;
    return status != CH3RMA_OK ? status : ch3rma_net_ring_doorbell(connection);
}

ch3rma_status ch3rma_net_ring_doorbell(struct ch3rma_connection *connection)
{
    ch3rma_sender_ring(&ch3rma_origin_sender);
    return ch3rma_net_health(connection);
}

static ch3rma_status read_back(struct ch3rma_connection *connection)
{
    const struct ch3rma_work work = ch3rma_answer_area_read_back(connection->read_back);
    const ch3rma_status status = ch3rma_origin_post(connection, &work);
    connection->last_read = connection->queue.added;
    return status;
}

/* A WRITE's completion says only that the peer's device has it; a READ behind it cannot be
 * answered before the bytes are in memory. */
ch3rma_status ch3rma_net_mark(struct ch3rma_connection *connection, enum ch3rma_completion level,
                              uint64_t *ticket)
{
    ch3rma_status status = CH3RMA_OK;
    if (level == CH3RMA_COMPLETE_REMOTE && connection->last_write > connection->last_read)
        status = read_back(connection);
    *ticket = connection->last_user_use;
    if (level == CH3RMA_COMPLETE_REMOTE)
        *ticket = connection->last_read;
    return status != CH3RMA_OK ? status : ch3rma_net_ring_doorbell(connection);
}

bool ch3rma_net_reached(const struct ch3rma_connection *connection, uint64_t ticket)
{
    return connection->queue.retired >= ticket;
}

/* Work that is still under way is a probe already. */
ch3rma_status ch3rma_net_probe(struct ch3rma_connection *connection)
{
    ch3rma_status status = CH3RMA_OK;
    (void)ch3rma_net_poll();
    if (connection->queue.added == connection->queue.retired)
        status = read_back(connection);
    return status != CH3RMA_OK ? status : ch3rma_net_ring_doorbell(connection);
}
