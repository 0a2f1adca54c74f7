#include "gen2/stripe.h"

#include "gen2/origin.h"
#include "util/bytes.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SHORTEST_SHARE = 8 << 10,
    CUT_ALIGNMENT = 4096, /* so that no word of the target is split between two rails */
};

static bool is_proven(const struct ch3rma_rail_end *end)
{
    return end->trial != 0 && end->qp.completed >= end->trial;
}

/* A rail that never worked has carried nothing. On any other, bytes may be lost or still on their
 * way, so sending them again would not be safe. */
static void on_failure(struct ch3rma_qp *qp)
{
    static bool has_told; /* under the origin's lock */
    struct ch3rma_rail_end *end = (struct ch3rma_rail_end *)qp;
    struct ch3rma_connection *connection = end->connection;
    const struct ch3rma_port *port = &qp->sender->device->port;
    if (is_proven(end)) {
        (void)snprintf(connection->obstacle, sizeof connection->obstacle,
                       "on the rail %.16s:%hhu, %.100s", port->device, (uint8_t)port->number,
                       qp->failure);
        ch3rma_qp_fail(&connection->qp, connection->obstacle);
    } else if (!has_told) {
        char gid[CH3RMA_GID_TEXT_BYTES];
        ch3rma_gid_text(connection->peer.gid, gid);
        ch3rma_say("the rail %s:%d is left out for peers that it does not reach, such as %s",
                   port->device, port->number, gid);
        has_told = true;
    }
    end->trial = 0;
}

/* ---- Opening and closing ---- */

struct ch3rma_stripes *ch3rma_stripes_new(struct ch3rma_connection *connection)
{
    if (ch3rma_rails.count == 0)
        return NULL;
    struct ch3rma_stripes *stripes =
        calloc(1, sizeof *stripes + ch3rma_rails.count * sizeof *stripes->ends);
    for (uint32_t i = 0; stripes != NULL && i < ch3rma_rails.count; i++) {
        ch3rma_rails.rail[i].origin.on_failure = on_failure;
        stripes->ends[i].qp.sender = &ch3rma_rails.rail[i].origin;
        stripes->ends[i].connection = connection;
    }
    return stripes;
}

void ch3rma_stripes_create_qps(struct ch3rma_stripes *stripes)
{
    for (uint32_t i = 0; stripes != NULL && i < ch3rma_rails.count; i++)
        if (stripes->ends[i].qp.failure == NULL && ch3rma_rails.rail[i].probe_mr != NULL)
            (void)ch3rma_qp_create(&stripes->ends[i].qp); /* without a QP it is not offered */
}

struct ch3rma_rail_list ch3rma_stripes_describe(const struct ch3rma_stripes *stripes)
{
    struct ch3rma_rail_list list = {0};
    for (uint32_t i = 0; stripes != NULL && i < ch3rma_rails.count; i++)
        list.rail[i] = ch3rma_rail_describe(&stripes->ends[i].qp, i);
    return list;
}

static struct ch3rma_wr read_back(const struct ch3rma_rail_end *end, uint32_t rail)
{
    return (struct ch3rma_wr){.opcode = IBV_WR_RDMA_READ,
                              .order = CH3RMA_ORDER_PROBE,
                              .local = &ch3rma_gen2_replies()->probe_sink,
                              .lkey = ch3rma_rails.rail[rail].probe_mr->lkey,
                              .bytes = sizeof(uint64_t),
                              .remote = end->probe_source};
}

/* Equal subnets only suggest a path, so a rail gets no share until a READ has come back on it. */
void ch3rma_stripes_connect(struct ch3rma_stripes *stripes, const struct ch3rma_cm_message *rep)
{
    for (uint32_t i = 0; stripes != NULL && i < ch3rma_rails.count; i++) {
        struct ch3rma_rail_end *end = &stripes->ends[i];
        const struct ch3rma_rail_info *peer = &rep->rails.rail[i];
        if (end->qp.ibv == NULL || !ch3rma_rail_connect(&end->qp, peer, rep->request_id))
            continue;
        stripes->first_gigabits =
            ch3rma_at_most(ch3rma_rail_gigabits(&ch3rma_device), rep->rails.first_gigabits);
        end->gigabits =
            ch3rma_at_most(ch3rma_rail_gigabits(end->qp.sender->device), peer->gigabits);
        end->peer_rail = peer->rail % CH3RMA_FURTHER_RAILS;
        end->probe_source =
            (struct ch3rma_remote_address){end->connection->probe_source.address, peer->probe_key};
        const struct ch3rma_wr trial = read_back(end, i);
        ch3rma_qp_post(&end->qp, &trial);
        end->trial = end->qp.added;
        ch3rma_sender_ring_doorbell(end->qp.sender);
    }
}

void ch3rma_stripes_destroy_qps(struct ch3rma_stripes *stripes)
{
    for (uint32_t i = 0; stripes != NULL && i < ch3rma_rails.count; i++) {
        stripes->lost_shares |= stripes->ends[i].qp.oldest_bounce != NULL;
        stripes->ends[i].trial = 0;
        ch3rma_qp_destroy(&stripes->ends[i].qp);
    }
}

bool ch3rma_net_has_rails(const struct ch3rma_connection *connection)
{
    bool any = false;
    if (connection->stripes == NULL)
        return false;
    ch3rma_origin_lock();
    for (uint32_t i = 0; i < ch3rma_rails.count; i++)
        any |= connection->stripes->ends[i].trial != 0;
    ch3rma_origin_unlock();
    return any;
}

/* ---- Shares ---- */

/* The longest share that it can take now, with a send slot to spare for the READ behind it. */
static uint64_t room_of(const struct ch3rma_stripes *stripes, uint32_t rail,
                        const struct ch3rma_rail_keys *keys, const struct ch3rma_pin *pin)
{
    const struct ch3rma_rail_end *end = &stripes->ends[rail];
    const struct ch3rma_qp *qp = &end->qp;
    if (!is_proven(end) || (keys->present >> end->peer_rail & 1) == 0 ||
        ch3rma_mr_on_rail(pin, rail) == NULL)
        return 0;
    const uint64_t slots = qp->sender->device->sq_depth - (qp->added - qp->completed);
    return slots > 1 ? (slots - 1) * qp->max_message : 0;
}

/* The last work request takes over `holder`. A post that fails destroys the QP. */
static void post_share(struct ch3rma_rail_end *end, uint32_t rail, struct ch3rma_wr wr,
                       size_t bytes, struct ch3rma_bounce *holder)
{
    struct ch3rma_qp *qp = &end->qp;
    for (; bytes > qp->max_message && qp->ibv != NULL; bytes -= wr.bytes) {
        wr.bytes = qp->max_message;
        ch3rma_qp_post(qp, &wr);
        wr.local = (const char *)wr.local + wr.bytes;
        wr.remote.address += wr.bytes;
    }
    wr.bytes = (uint32_t)bytes;
    if (wr.opcode == IBV_WR_RDMA_WRITE && qp->ibv != NULL) {
        ch3rma_qp_post(qp, &wr);
        wr = read_back(end, rail);
    }
    if (qp->ibv == NULL) {
        ch3rma_bounce_put(&qp->sender->pool, holder);
        return;
    }
    wr.bounce = holder;
    ch3rma_qp_post(qp, &wr);
    ch3rma_sender_ring_doorbell(qp->sender);
}

size_t ch3rma_stripes_post(struct ch3rma_connection *connection, const struct ch3rma_wr *transfer,
                           size_t bytes, const struct ch3rma_rail_keys *keys,
                           struct ch3rma_pin *pin)
{
    struct ch3rma_stripes *stripes = connection->stripes;
    const uint64_t start = transfer->remote.address;
    uint64_t gigabits = ch3rma_max(stripes->first_gigabits, 1);
    size_t left = bytes;
    for (uint32_t i = 0; i < ch3rma_rails.count; i++)
        gigabits += room_of(stripes, i, keys, pin) > 0 ? stripes->ends[i].gigabits : 0;
    for (uint32_t i = 0; i < ch3rma_rails.count; i++) {
        struct ch3rma_rail_end *end = &stripes->ends[i];
        const uint64_t due =
            ch3rma_min(bytes * end->gigabits / gigabits, room_of(stripes, i, keys, pin));
        const size_t cut = ch3rma_round_up(start + left - due, CUT_ALIGNMENT) - start;
        struct ch3rma_bounce *holder =
            cut + SHORTEST_SHARE <= left ? ch3rma_qp_get_bounce(&end->qp, 0) : NULL;
        if (holder == NULL)
            continue;
        ch3rma_dreg_hold(pin);
        holder->pin = pin;
        holder->ticket = connection->qp.added + 1;
        ch3rma_sender_count(&end->qp.sender->counts.zero_copy_bytes, left - cut);
        post_share(end, i,
                   (struct ch3rma_wr){.opcode = transfer->opcode,
                                      .local = (const char *)transfer->local + cut,
                                      .lkey = ch3rma_mr_on_rail(pin, i)->lkey,
                                      .remote = {start + cut, keys->key[end->peer_rail]}},
                   left - cut, holder);
        left = cut;
    }
    return left;
}

bool ch3rma_stripes_have_arrived(const struct ch3rma_stripes *stripes, uint64_t ticket)
{
    for (uint32_t i = 0; i < ch3rma_rails.count; i++) {
        const struct ch3rma_bounce *oldest = stripes->ends[i].qp.oldest_bounce;
        if (oldest != NULL && oldest->ticket <= ticket)
            return false;
    }
    return !stripes->lost_shares;
}
