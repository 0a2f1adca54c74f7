/* AMs from their sending to their reply.
 *
 * An AM is an RDMA WRITE into the ring that the target keeps for this connection, with its offset
 * as immediate data. It needs two credits: room in that ring, and one of the target's receives. Its
 * reply gives both back. So no AM ever finds its target not ready. */
#include "gen2/am_pool.h"

#include "util/bytes.h"

static uint32_t ring_bytes_of(uint32_t command_bytes)
{
    return (uint32_t)ch3rma_round_up(sizeof(struct ch3rma_wire_header) + command_bytes,
                                     CH3RMA_WIRE_ALIGNMENT);
}

static void add_in_flight(struct ch3rma_connection *connection, struct ch3rma_gen2_am *am)
{
    struct ch3rma_gen2_am **link = &connection->ams;
    while (*link != NULL)
        link = &(*link)->next;
    *link = am;
    am->next = NULL;
    am->connection = connection;
    connection->am_count++;
    connection->qp.cq->awaited++;
}

static void remove_in_flight(struct ch3rma_connection *connection, struct ch3rma_gen2_am *am)
{
    struct ch3rma_gen2_am **link = &connection->ams;
    while (*link != am)
        link = &(*link)->next;
    *link = am->next;
    am->connection = NULL;
    connection->am_count--;
    connection->qp.cq->awaited--;
}

bool ch3rma_connection_retire_ams(struct ch3rma_connection *connection)
{
    while (connection->ams != NULL &&
           ch3rma_status_word_load(&connection->ams->slot->status) != CH3RMA_AM_PENDING)
        remove_in_flight(connection, connection->ams);
    return connection->ams == NULL;
}

void ch3rma_connection_drop_ams(struct ch3rma_connection *connection)
{
    while (connection->ams != NULL)
        remove_in_flight(connection, connection->ams);
}

/* Whether there are credits for an AM of that size, and if so, its place in the ring. */
static bool find_room(struct ch3rma_connection *connection, uint32_t command_bytes,
                      uint32_t *offset)
{
    const uint32_t bytes = ring_bytes_of(command_bytes);
    *offset = 0;
    if (ch3rma_connection_retire_ams(connection))
        return true;
    if (connection->am_count >= connection->credits.receives)
        return false;
    const uint32_t head = connection->ring_head;
    const uint32_t tail = connection->ams->ring_offset;
    if (head <= tail || head + bytes <= connection->credits.ring_bytes)
        *offset = head;
    return *offset > tail || *offset + bytes <= tail;
}

struct ch3rma_net_am *ch3rma_net_am_get(struct ch3rma_connection *connection)
{
    uint32_t offset = 0;
    ch3rma_origin_lock();
    const bool has_credits = find_room(connection, CH3RMA_NET_AM_BYTES, &offset);
    const uint32_t in_flight = connection->am_count;
    ch3rma_origin_unlock();
    return has_credits ? (struct ch3rma_net_am *)ch3rma_am_pool_get(in_flight) : NULL;
}

/* Posts as much of the AM as one work request holds, from `sent` on, and returns how much. The
 * target's completion comes only when every WRITE before it is in memory, in whatever order. */
static uint32_t post_fragment(struct ch3rma_connection *connection, struct ch3rma_gen2_am *am,
                              uint32_t sent)
{
    const struct ch3rma_wire_header *header = &am->slot->header;
    const uint32_t left = (uint32_t)sizeof *header + header->command_bytes - sent;
    struct ch3rma_wr wr = {.opcode = IBV_WR_RDMA_WRITE,
                           .order = CH3RMA_ORDER_FENCED,
                           .local = (const char *)header + sent,
                           .lkey = am->mr->lkey,
                           .bytes = ch3rma_at_most(connection->qp.max_message, left),
                           .remote = connection->credits.ring,
                           .immediate = am->ring_offset};
    wr.remote.address += am->ring_offset + sent;
    if (wr.bytes == left) {
        wr.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
        connection->ring_head = am->ring_offset + ring_bytes_of(header->command_bytes);
        add_in_flight(connection, am);
    }
    ch3rma_qp_post(&connection->qp, &wr);
    return wr.bytes;
}

ch3rma_status ch3rma_net_am_send(struct ch3rma_connection *connection, struct ch3rma_net_am *am,
                                 uint32_t command_bytes, uint32_t reply_bytes)
{
    struct ch3rma_gen2_am *own = (struct ch3rma_gen2_am *)am;
    if (command_bytes > CH3RMA_NET_AM_BYTES || reply_bytes > CH3RMA_NET_AM_BYTES)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER,
                           "an active message of %u bytes with a reply of %u is too long",
                           command_bytes, reply_bytes);
    own->slot->header = (struct ch3rma_wire_header){.slot = (uintptr_t)own->slot,
                                                    .rkey = own->mr->rkey,
                                                    .command_bytes = (uint16_t)command_bytes,
                                                    .reply_bytes = (uint16_t)reply_bytes};
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_OPERATION};
    ch3rma_origin_lock();
    uint64_t request_id = connection->request_id;
    for (uint32_t sent = 0; sent < sizeof own->slot->header + command_bytes;) {
        if (request_id != connection->request_id) /* it has reopened, with another ring */
            sent = 0;
        request_id = connection->request_id;
        if (ch3rma_connection_can_post(connection, CH3RMA_ORDER_FENCED) &&
            (sent > 0 || find_room(connection, command_bytes, &own->ring_offset)))
            sent += post_fragment(connection, own, sent);
        else if (!ch3rma_connection_await(connection, &wait))
            break;
    }
    ch3rma_sender_ring_doorbell(&ch3rma_gen2_origin.sender);
    return ch3rma_origin_leave(connection);
}

/* Release: the completion's promise that the reply is in memory passes on to whichever thread
 * loads the status. */
void ch3rma_connection_take_reply(struct ch3rma_qp *qp, uint32_t immediate)
{
    struct ch3rma_gen2_am *am = ((struct ch3rma_connection *)qp)->ams;
    const uint32_t status = immediate % CH3RMA_WIRE_ALIGNMENT;
    while (am != NULL && am->ring_offset != immediate - status)
        am = am->next;
    if (am == NULL)
        ch3rma_qp_fail(qp, "it replied to no active message");
    else if (ch3rma_qp_post_receive(qp) != 0)
        ch3rma_qp_fail(qp, "the device refused a receive");
    else
        atomic_store_explicit(&am->slot->status, status, memory_order_release);
}

enum ch3rma_am_status ch3rma_net_am_status(const struct ch3rma_net_am *am)
{
    return ch3rma_status_word_load(&((const struct ch3rma_gen2_am *)am)->slot->status);
}

void ch3rma_net_am_put(struct ch3rma_net_am *am)
{
    struct ch3rma_gen2_am *own = (struct ch3rma_gen2_am *)am;
    ch3rma_origin_lock();
    if (own->connection != NULL)
        remove_in_flight(own->connection, own);
    ch3rma_origin_unlock();
    ch3rma_am_pool_put(own);
}
