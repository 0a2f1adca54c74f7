/* Opens and closes the parts of gen2 in order, and sizes their pools. */
#include "gen2/net.h"

#include "gen2/am_pool.h"
#include "gen2/rail.h"
#include "gen2/target.h"
#include "util/wait.h"

#include <stdio.h>
#include <stdlib.h>

/* Pools are sized in units. A unit is an AM buffer, as much of the receive rings, a unit of the
 * origin's bounce pool and half a unit of the target's. */
enum {
    UNIT_BYTES =
        sizeof(struct ch3rma_wire_slot) + CH3RMA_NET_AM_BYTES + CH3RMA_BOUNCE_UNIT_BYTES * 3 / 2,
    MIN_UNITS = 4, /* so that half of the smaller pool still holds the largest bounce buffer */
    MAX_UNITS = 32,
    LIMIT_SHARE = 6, /* of the pin limit; windows and the cache get the other five sixths */
    DEVICE_SHARE =
        2, /* of the device's QPs; the host's own transport and the kernel get the rest */
    FEWEST_QPS = 2,
    MOST_QPS = 8192,
    LEAST_PIN_LIMIT_PER_RAIL = 4 << 20,
};

/* Written before the device opens. */
static struct {
    uint32_t ranks, node_ranks, turn;
} job = {MOST_QPS, 1, 0};

void ch3rma_net_set_turn(int turn)
{
    job.turn = (uint32_t)turn;
}

void ch3rma_net_describe_job(int ranks, int node_ranks)
{
    job.ranks = (uint32_t)ranks;
    job.node_ranks = (uint32_t)node_ranks;
}

static ch3rma_status survey(struct ch3rma_ports **ports)
{
    *ports = malloc(sizeof **ports);
    if (*ports == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the list of RDMA ports");
    return ch3rma_port_survey(*ports);
}

ch3rma_status ch3rma_net_survey(uint64_t fabrics[CH3RMA_NET_FABRICS])
{
    for (size_t i = 0; i < CH3RMA_NET_FABRICS; i++)
        fabrics[i] = 0;
    if (ch3rma_device.net_is_open) {
        fabrics[0] = ch3rma_device.port.subnet | ch3rma_device.port.pkey;
        if (ch3rma_device.port.routed != 0)
            fabrics[1] = ch3rma_device.port.routed | ch3rma_device.port.pkey;
        return CH3RMA_OK;
    }
    const struct ch3rma_port_criteria criteria = ch3rma_port_criteria();
    struct ch3rma_ports *ports = NULL;
    ch3rma_status status = survey(&ports);
    if (status == CH3RMA_OK)
        status = ch3rma_port_fabrics(ports, &criteria, fabrics);
    free(ports);
    return status;
}

static void describe(const struct ch3rma_port *port, uint16_t pkey,
                     char text[CH3RMA_NET_PORT_TEXT_BYTES])
{
    char gid[CH3RMA_GID_TEXT_BYTES];
    ch3rma_gid_text(port->gid, gid);
    (void)snprintf(text, CH3RMA_NET_PORT_TEXT_BYTES, "%.16s:%hhu (%.20s, %.39s, P_Key %#hx)",
                   port->device, (uint8_t)port->number, ch3rma_link_name(port->link), gid, pkey);
}

void ch3rma_net_describe_port(char text[CH3RMA_NET_PORT_TEXT_BYTES])
{
    const struct ch3rma_port_criteria criteria = ch3rma_port_criteria();
    uint64_t fabrics[CH3RMA_NET_FABRICS];
    struct ch3rma_ports *ports = NULL;
    (void)snprintf(text, CH3RMA_NET_PORT_TEXT_BYTES, "no port");
    if (ch3rma_device.net_is_open) {
        describe(&ch3rma_device.port, ch3rma_device.port.pkey, text);
    } else if (survey(&ports) == CH3RMA_OK &&
               ch3rma_port_fabrics(ports, &criteria, fabrics) == CH3RMA_OK) {
        const struct ch3rma_port *port = ch3rma_port_best(ports, &criteria, fabrics[0]);
        describe(port, port->partitions[0].key, text);
    }
    free(ports);
}

/* The RC QPs of this process, half of them for each side. Any rank of the node may use this device.
 */
static uint32_t count_qps(void)
{
    if (ch3rma_settings.queue_pairs != 0)
        return (uint32_t)ch3rma_settings.queue_pairs;
    const uint32_t share = (uint32_t)ch3rma_device.limits.max_qp / DEVICE_SHARE / job.node_ranks;
    return share > FEWEST_QPS ? ch3rma_at_most(MOST_QPS, share) : FEWEST_QPS;
}

/* The rails share the limits on QPs and on pinned memory. Unless they are asked for, only a rank
 * that is alone on its node takes any, since several ranks spread over the ports anyway. */
static void open_further_rails(const struct ch3rma_ports *ports,
                               const struct ch3rma_port_criteria *criteria, uint64_t fabric,
                               const struct ch3rma_port *first)
{
    const struct ch3rma_port *further[CH3RMA_MAX_PORTS];
    const bool chooses = ch3rma_settings.rails == 0 && job.node_ranks == 1;
    uint32_t rails = ch3rma_at_most(chooses ? CH3RMA_MOST_RAILS : (uint32_t)ch3rma_settings.rails,
                                    count_qps() / FEWEST_QPS);
    if (rails > 1)
        rails = ch3rma_at_most(rails, ch3rma_dreg_limit() / LEAST_PIN_LIMIT_PER_RAIL);
    size_t count =
        rails > 1 ? ch3rma_port_further_rails(ports, criteria, fabric, first, rails - 1, further)
                  : 0;
    while (chooses && count > 0 && further[count - 1]->megabits < first->megabits)
        count--;
    ch3rma_rails_open(further, count);
}

static ch3rma_status open_best(uint64_t fabric)
{
    struct ch3rma_port_criteria criteria = ch3rma_port_criteria();
    uint64_t fabrics[CH3RMA_NET_FABRICS];
    struct ch3rma_ports *ports = NULL;
    criteria.turn = job.turn;
    ch3rma_status status = survey(&ports);
    if (status == CH3RMA_OK)
        status = ch3rma_port_fabrics(ports, &criteria, fabrics); /* says why, if all are gone */
    if (status == CH3RMA_OK) {
        const struct ch3rma_port *port = ch3rma_port_best(ports, &criteria, fabric);
        status = port != NULL ? ch3rma_device_open(&ch3rma_device, port,
                                                   *ch3rma_port_partition(port, fabric))
                              : CH3RMA_FAIL(CH3RMA_ERR_OTHER, "no RDMA port on the job's subnet");
        if (status == CH3RMA_OK)
            open_further_rails(ports, &criteria, fabric, port);
    }
    free(ports);
    return status;
}

static size_t count_units(void)
{
    const size_t units =
        ch3rma_at_most(MAX_UNITS, ch3rma_rails_pin_limit() / LIMIT_SHARE / UNIT_BYTES);
    return units > MIN_UNITS ? units : MIN_UNITS;
}

static ch3rma_status open_parts(uint64_t fabric, ch3rma_am_handler *handler)
{
    ch3rma_status status = open_best(fabric);
    if (status == CH3RMA_OK)
        status = ch3rma_mr_open_cache();
    ch3rma_device.dreg_is_open = status == CH3RMA_OK;
    if (status != CH3RMA_OK)
        return status;
    const size_t units = count_units();
    const uint32_t qps = count_qps() / (1 + ch3rma_rails.count);
    ch3rma_outgoing_open(qps - qps / 2);
    status = ch3rma_am_pool_open(units);
    if (status == CH3RMA_OK)
        status = ch3rma_bounce_pool_open(&ch3rma_gen2_origin.sender.pool, units);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_rails_start(&ch3rma_gen2_origin.reply_mr);
    /* The receive CQ is sized for them all, so a small job reserves no more than it can use. */
    return ch3rma_gen2_target_open(units, ch3rma_at_most(job.ranks, qps / 2), handler,
                                   &ch3rma_gen2_origin.reply_mr);
}

static void close_parts(void)
{
    ch3rma_rails_stop();
    ch3rma_gen2_target_close();
    ch3rma_outgoing_close_all();
    ch3rma_am_pool_close();
    if (ch3rma_device.dreg_is_open)
        ch3rma_dreg_close();
    ch3rma_rails_close();
    ch3rma_device_close(&ch3rma_device);
    ch3rma_device.dreg_is_open = false;
    ch3rma_device.net_is_open = false;
}

ch3rma_status ch3rma_net_open(uint64_t fabric, ch3rma_am_handler *handler,
                              struct ch3rma_net_address *self)
{
    const ch3rma_status status =
        ch3rma_device.net_is_open ? CH3RMA_OK : open_parts(fabric, handler);
    if (status != CH3RMA_OK) {
        close_parts();
        return status;
    }
    ch3rma_device.net_is_open = true;
    *self = ch3rma_cm_address();
    return CH3RMA_OK;
}

/* Destroying a QP drops its unacknowledged work, and a peer may still wait for a last flag or
 * reply. A third of the timeout covers a retransmission, and bounds the wait for a peer that has
 * left and will never acknowledge. */
static void drain_send_queues(void)
{
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_AGENT};
    ch3rma_sender_ring_doorbell(&ch3rma_gen2_origin.sender);
    while (ch3rma_gen2_origin.sender.busy_qps + ch3rma_gen2_target.sender.busy_qps > 0 &&
           ch3rma_device_fault() == NULL &&
           ch3rma_wait_elapsed(&wait) < ch3rma_settings.timeout / 3) {
        (void)ch3rma_incoming_progress();
        (void)ch3rma_net_poll();
        ch3rma_wait_round(&wait);
    }
}

void ch3rma_net_close(void)
{
    if (!ch3rma_device.net_is_open)
        return;
    drain_send_queues();
    close_parts();
}

struct ch3rma_net_counts ch3rma_net_counts(void)
{
    const struct ch3rma_sender_counts *origin = &ch3rma_gen2_origin.sender.counts;
    const struct ch3rma_sender_counts *target = &ch3rma_gen2_target.sender.counts;
    struct ch3rma_net_counts counts = {.connections_made = origin->connections,
                                       .connections_accepted = target->connections,
                                       .work_requests =
                                           origin->work_requests + target->work_requests,
                                       .doorbells = origin->doorbells + target->doorbells,
                                       .inline_bytes = origin->inline_bytes,
                                       .bounced_bytes = origin->bounced_bytes,
                                       .zero_copy_bytes = origin->zero_copy_bytes};
    for (uint32_t i = 0; i < ch3rma_rails.count; i++) {
        const struct ch3rma_sender_counts *rail = &ch3rma_rails.rail[i].origin.counts;
        counts.work_requests += rail->work_requests;
        counts.doorbells += rail->doorbells;
        counts.zero_copy_bytes += rail->zero_copy_bytes;
    }
    return counts;
}
