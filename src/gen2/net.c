/* Opens and closes the parts of gen2 in order, and sizes their pools. */
#include "gen2/net.h"

#include "gen2/contact.h"
#include "gen2/inbox.h"
#include "gen2/origin.h"
#include "gen2/target.h"
#include "util/clock.h"

#include <sched.h>
#include <stdlib.h>

/* A unit is a frame, a receive, a share of the origin's bounce pool and half one of the target's.
 */
enum {
    UNIT_BYTES =
        sizeof(struct ch3rma_frame_slot) + CH3RMA_RECEIVE_BYTES + CH3RMA_POOL_UNIT_BYTES * 3 / 2,
    MIN_UNITS = 4,
    MAX_UNITS = 32,
    LIMIT_SHARE = 6, /* windows and the cache get the other five sixths */
};

static bool is_open;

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
    if (is_open) {
        fabrics[0] = ch3rma_device.port.subnet;
        fabrics[1] = ch3rma_device.port.routed;
        return CH3RMA_OK;
    }
    const struct ch3rma_port_wish wish = ch3rma_port_wish();
    struct ch3rma_ports *ports = NULL;
    ch3rma_status status = survey(&ports);
    if (status == CH3RMA_OK)
        status = ch3rma_port_fabrics(ports, &wish, fabrics);
    free(ports);
    return status;
}

static ch3rma_status open_nearest(uint64_t fabric)
{
    const struct ch3rma_port_wish wish = ch3rma_port_wish();
    uint64_t fabrics[CH3RMA_NET_FABRICS];
    struct ch3rma_ports *ports = NULL;
    ch3rma_status status = survey(&ports);
    if (status == CH3RMA_OK)
        status = ch3rma_port_fabrics(ports, &wish, fabrics); /* says why, if all are gone */
    if (status == CH3RMA_OK) {
        const struct ch3rma_port *port = ch3rma_port_nearest(ports, &wish, fabric);
        status = port != NULL ? ch3rma_device_open(port)
                              : CH3RMA_FAIL(CH3RMA_ERR_OTHER, "no RDMA port on the job's subnet");
    }
    free(ports);
    return status;
}

static size_t count_units(void)
{
    const size_t units = ch3rma_at_most(MAX_UNITS, ch3rma_dreg_limit() / LIMIT_SHARE / UNIT_BYTES);
    return units > MIN_UNITS ? units : MIN_UNITS;
}

static void close_parts(void)
{
    ch3rma_target_close();
    ch3rma_origin_close();
    ch3rma_device_close();
    is_open = false;
}

ch3rma_status ch3rma_net_open(uint64_t fabric, const struct ch3rma_net_hooks *hooks,
                              struct ch3rma_net_address *self)
{
    if (!is_open) {
        const size_t units = count_units();
        ch3rma_status status = open_nearest(fabric);
        if (status == CH3RMA_OK)
            status = ch3rma_origin_open(units, hooks->idle);
        if (status == CH3RMA_OK)
            status = ch3rma_target_open(units, hooks->apply);
        if (status != CH3RMA_OK) {
            close_parts();
            return status;
        }
        is_open = true;
    }
    *self = ch3rma_contact_address();
    return CH3RMA_OK;
}

/* A peer may still wait for a last flag or verdict. A quarter of the timeout covers its
 * retransmission, and bounds the wait for an acknowledgement from a peer that has left. */
static void let_work_finish(void)
{
    const uint64_t start = ch3rma_now();
    ch3rma_sender_ring(&ch3rma_origin_sender);
    while (ch3rma_origin_sender.busy_queues + ch3rma_target_sender.busy_queues > 0 &&
           ch3rma_device_fault() == NULL && ch3rma_now() - start < ch3rma_settings.timeout / 4) {
        (void)ch3rma_answer_settle();
        if (!ch3rma_net_poll())
            (void)sched_yield();
    }
}

void ch3rma_net_close(void)
{
    if (!is_open)
        return;
    let_work_finish();
    close_parts();
}

struct ch3rma_net_counts ch3rma_net_counts(void)
{
    const struct ch3rma_sender_counts *origin = &ch3rma_origin_sender.counts;
    const struct ch3rma_sender_counts *target = &ch3rma_target_sender.counts;
    return (struct ch3rma_net_counts){.connections_made = origin->connections,
                                      .connections_accepted = target->connections,
                                      .work_requests =
                                          origin->work_requests + target->work_requests,
                                      .doorbells = origin->doorbells + target->doorbells,
                                      .inline_bytes = origin->inline_bytes,
                                      .bounced_bytes = origin->bounced_bytes,
                                      .zero_copy_bytes = origin->zero_copy_bytes};
}
