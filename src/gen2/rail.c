#include "gen2/rail.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { SHARES_IN_FLIGHT = 512 }; /* on one rail, to all peers */

struct ch3rma_rails ch3rma_rails;

/* ---- The devices ---- */

static struct ch3rma_partition partition_for(const struct ch3rma_port *port)
{
    const struct ch3rma_partition *same =
        ch3rma_port_partition(port, port->subnet | ch3rma_device.port.pkey);
    return same != NULL ? *same : port->partitions[0];
}

static ch3rma_status open_rail(struct ch3rma_rail *rail, const struct ch3rma_port *port)
{
    struct ch3rma_device *device = &rail->device;
    const ch3rma_status status = ch3rma_device_open(device, port, partition_for(port));
    if (status != CH3RMA_OK)
        return status;
    device->rq_depth = 0;
    device->limits.atomic_cap = IBV_ATOMIC_NONE; /* they would not exclude the first rail's */
    rail->origin.device = rail->target.device = device;
    rail->target.recv_cq = ibv_create_cq(device->context, 1, NULL, NULL, 0); /* it stays empty */
    if (rail->target.recv_cq == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "no completion queue (%s)", strerror(errno));
    return ch3rma_bounce_pool_open_holders(&rail->origin.pool, SHARES_IN_FLIGHT);
}

static void close_rail(struct ch3rma_rail *rail)
{
    if (rail->target.recv_cq != NULL)
        ch3rma_device_check_release("a completion queue", ibv_destroy_cq(rail->target.recv_cq));
    ch3rma_device_close(&rail->device);
    memset(rail, 0, sizeof *rail);
}

static void tell_left_out(const struct ch3rma_port *port, const char *reason)
{
    ch3rma_say("the rail %s:%d is left out: %s", port->device, port->number, reason);
}

void ch3rma_rails_open(const struct ch3rma_port *const *ports, size_t count)
{
    ch3rma_rails.rail = count > 0 ? calloc(count, sizeof *ch3rma_rails.rail) : NULL;
    for (size_t i = 0; i < count; i++) {
        if (ch3rma_rails.rail == NULL) {
            tell_left_out(ports[i], "out of memory");
        } else if (open_rail(&ch3rma_rails.rail[ch3rma_rails.count], ports[i]) == CH3RMA_OK) {
            ch3rma_rails.count++;
        } else {
            tell_left_out(ports[i], ch3rma_explanation());
            close_rail(&ch3rma_rails.rail[ch3rma_rails.count]);
        }
    }
}

void ch3rma_rails_close(void)
{
    for (uint32_t i = 0; i < ch3rma_rails.count; i++)
        close_rail(&ch3rma_rails.rail[i]);
    free(ch3rma_rails.rail);
    ch3rma_rails = (struct ch3rma_rails){0};
}

void ch3rma_rails_start(const struct ch3rma_mr *reply_mr)
{
    const size_t bytes = offsetof(struct ch3rma_wire_reply_mr, notifications);
    for (uint32_t i = 0; i < ch3rma_rails.count; i++) {
        struct ch3rma_rail *rail = &ch3rma_rails.rail[i];
        rail->probe_mr = ibv_reg_mr(rail->device.pd, reply_mr->start, bytes,
                                    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
        if (rail->probe_mr == NULL)
            tell_left_out(&rail->device.port, "it cannot register memory");
    }
}

void ch3rma_rails_stop(void)
{
    for (uint32_t i = 0; i < ch3rma_rails.count; i++) {
        struct ch3rma_rail *rail = &ch3rma_rails.rail[i];
        ch3rma_sender_close(&rail->origin);
        ch3rma_sender_close(&rail->target);
        if (rail->probe_mr != NULL)
            ch3rma_device_check_release("a registration", ibv_dereg_mr(rail->probe_mr));
        rail->probe_mr = NULL;
    }
}

/* ---- Either end of a connection ---- */

uint16_t ch3rma_rail_gigabits(const struct ch3rma_device *device)
{
    return (uint16_t)(device->port.megabits > 1000 ? device->port.megabits / 1000 : 1);
}

static uint32_t short_fabric_name(const struct ch3rma_port *port)
{
    return (uint32_t)(port->subnet >> 32) ^ (uint32_t)port->subnet ^ port->pkey;
}

struct ch3rma_rail_info ch3rma_rail_describe(const struct ch3rma_qp *qp, uint32_t rail)
{
    if (qp->ibv == NULL)
        return (struct ch3rma_rail_info){0};
    const struct ch3rma_device *device = qp->sender->device;
    struct ch3rma_rail_info info = {.qp_num = qp->ibv->qp_num,
                                    .probe_key = ch3rma_rails.rail[rail].probe_mr->rkey,
                                    .max_message = device->max_message,
                                    .fabric = short_fabric_name(&device->port),
                                    .lid = device->port.lid,
                                    .gigabits = ch3rma_rail_gigabits(device),
                                    .mtu = (uint8_t)device->mtu,
                                    .max_rd_atomic = ch3rma_qp_max_rd_atomic(qp),
                                    .link = (uint8_t)device->port.link,
                                    .rail = (uint8_t)rail};
    memcpy(info.gid, device->port.gid, sizeof info.gid);
    return info;
}

bool ch3rma_rail_connect(struct ch3rma_qp *qp, const struct ch3rma_rail_info *peer,
                         uint64_t request_id)
{
    struct ch3rma_net_address address = {.lid = peer->lid};
    const struct ch3rma_qp_info info = {.qp_num = peer->qp_num,
                                        .max_message = peer->max_message,
                                        .mtu = peer->mtu,
                                        .max_rd_atomic = peer->max_rd_atomic};
    memcpy(address.gid, peer->gid, sizeof address.gid);
    if (peer->qp_num != 0 && ch3rma_qp_connect(qp, &address, &info, request_id) == CH3RMA_OK)
        return true;
    ch3rma_qp_destroy(qp);
    return false;
}

/* ---- The target's end ---- */

static bool may_reach(const struct ch3rma_rail *rail, const struct ch3rma_rail_info *peer,
                      bool through_router)
{
    const struct ch3rma_port *port = &rail->device.port;
    if (rail->probe_mr == NULL || peer->qp_num == 0 || peer->link != port->link)
        return false;
    return through_router ? port->routed != 0 : peer->fabric == short_fabric_name(port);
}

/* Gives each offer that is still open the first rail that suits it, and is not `taken`. */
static void pair_rails(struct ch3rma_incoming_rails *rails, uint64_t request_id,
                       bool through_router, bool taken[CH3RMA_FURTHER_RAILS])
{
    for (uint32_t offer = 0; offer < CH3RMA_FURTHER_RAILS; offer++) {
        const struct ch3rma_rail_info *peer = &rails->offered.rail[offer];
        struct ch3rma_qp *qp = &rails->qps[offer];
        for (uint32_t own = 0; own < ch3rma_rails.count && qp->ibv == NULL; own++) {
            if (taken[own] || !may_reach(&ch3rma_rails.rail[own], peer, through_router))
                continue;
            qp->sender = &ch3rma_rails.rail[own].target;
            rails->own_rail[offer] = own;
            taken[own] =
                ch3rma_qp_create(qp) == CH3RMA_OK && ch3rma_rail_connect(qp, peer, request_id);
        }
    }
}

void ch3rma_incoming_rails_accept(struct ch3rma_incoming_rails *rails, uint64_t request_id)
{
    bool taken[CH3RMA_FURTHER_RAILS] = {false};
    pair_rails(rails, request_id, false, taken);
    pair_rails(rails, request_id, true, taken);
}

struct ch3rma_rail_list ch3rma_incoming_rails_describe(const struct ch3rma_incoming_rails *rails)
{
    struct ch3rma_rail_list list = {.first_gigabits = ch3rma_rail_gigabits(&ch3rma_device)};
    for (uint32_t offer = 0; offer < CH3RMA_FURTHER_RAILS; offer++)
        list.rail[offer] = ch3rma_rail_describe(&rails->qps[offer], rails->own_rail[offer]);
    return list;
}

void ch3rma_incoming_rails_close(struct ch3rma_incoming_rails *rails)
{
    for (uint32_t offer = 0; offer < CH3RMA_FURTHER_RAILS; offer++)
        ch3rma_qp_destroy(&rails->qps[offer]);
}
