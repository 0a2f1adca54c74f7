#include "gen2/device.h"

#include "util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    SQ_DEPTH = 127, /* drivers add one, then round up to a power of two */
    RQ_DEPTH = 16,  /* and so the AMs that a connection may have in flight */
    /* The watchdog sees only whole work requests complete, so none may take long on a busy link. */
    MAX_MESSAGE = 16 << 20,
    HOP_LIMIT = 64,
};

struct ch3rma_device ch3rma_device;

static ch3rma_status fail(const struct ch3rma_device *device, const char *action, int error)
{
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "%s cannot %s (%s)%s", device->port.device, action,
                       strerror(error), error == ENOMEM ? "; is `ulimit -l` too low?" : "");
}

void ch3rma_device_explain(const char *action, int error)
{
    (void)fail(&ch3rma_device, action, error);
}

void ch3rma_device_check_release(const char *what, int error)
{
    if (error != 0)
        ch3rma_say("%s cannot release %s (%s)", ch3rma_device.port.device, what,
                   strerror(error > 0 ? error : errno));
}

ch3rma_status ch3rma_device_set_nonblocking(int descriptor)
{
    const int flags = fcntl(descriptor, F_GETFL);
    if (flags < 0 || fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) != 0)
        return CH3RMA_DEVICE_FAIL("stop a descriptor from blocking", errno);
    return CH3RMA_OK;
}

static ch3rma_status open_context(struct ch3rma_device *device)
{
    int count = 0;
    int error = ENODEV;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (devices == NULL)
        return fail(device, "be listed", errno);
    for (int i = 0; i < count && device->context == NULL; i++) {
        if (strcmp(ibv_get_device_name(devices[i]), device->port.device) == 0) {
            device->context = ibv_open_device(devices[i]);
            error = errno;
        }
    }
    ibv_free_device_list(devices);
    if (device->context == NULL)
        return fail(device, "be opened", error);
    return ch3rma_device_set_nonblocking(device->context->async_fd);
}

static ch3rma_status read_limits(struct ch3rma_device *device)
{
    struct ibv_port_attr port;
    int error = ibv_query_device(device->context, &device->limits);
    if (error == 0)
        error = ibv_query_port(device->context, (uint8_t)device->port.number, &port);
    if (error != 0)
        return fail(device, "be queried", error);
    device->mtu = (enum ibv_mtu)__builtin_ctz(device->port.mtu_bytes / 128);
    /* Each vector is an interrupt that one core takes, so the node's ranks spread over them. */
    if (device->context->num_comp_vectors > 0)
        device->comp_vector = getpid() % device->context->num_comp_vectors;
    device->max_message = ch3rma_at_most(MAX_MESSAGE, port.max_msg_sz);
    device->needs_grh =
        port.link_layer == IBV_LINK_LAYER_ETHERNET || (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
    /* When Soft-RoCE retransmits a fenced request, it also awaits the READs posted after it, which
     * cannot start before it. So there the sender waits for earlier READs instead of fencing. */
    device->fences_stall = device->port.is_soft_roce;
    device->sq_depth = ch3rma_at_most(SQ_DEPTH, (uint64_t)device->limits.max_qp_wr);
    device->sq_depth = ch3rma_at_most(device->sq_depth, (uint64_t)device->limits.max_cqe / 2);
    device->rq_depth = ch3rma_at_most(RQ_DEPTH, device->sq_depth);
    return CH3RMA_OK;
}

/* No query tells how much may go inline, nor whether there are reliable connections at all. */
static ch3rma_status try_rc_qp(struct ch3rma_device *device)
{
    static const uint32_t inline_sizes[] = {CH3RMA_DEVICE_MAX_INLINE, 128, 96, 64, 32, 16, 8, 0};
    struct ibv_cq *cq = ibv_create_cq(device->context, (int)device->sq_depth, NULL, NULL, 0);
    if (cq == NULL)
        return fail(device, "make a completion queue", errno);

    struct ibv_qp *qp = NULL;
    for (size_t i = 0; i < sizeof inline_sizes / sizeof *inline_sizes && qp == NULL; i++) {
        struct ibv_qp_init_attr attr = {.send_cq = cq,
                                        .recv_cq = cq,
                                        .qp_type = IBV_QPT_RC,
                                        .cap = {.max_send_wr = device->sq_depth,
                                                .max_send_sge = 1,
                                                .max_inline_data = inline_sizes[i]}};
        qp = ibv_create_qp(device->pd, &attr);
        device->inline_bytes = ch3rma_at_most(device->max_message, inline_sizes[i]);
    }
    const int error = errno;
    if (qp != NULL)
        ch3rma_device_check_release("a queue pair", ibv_destroy_qp(qp));
    ch3rma_device_check_release("a completion queue", ibv_destroy_cq(cq));
    return qp != NULL ? CH3RMA_OK : fail(device, "make reliable connections", error);
}

ch3rma_status ch3rma_device_open(struct ch3rma_device *device, const struct ch3rma_port *port,
                                 struct ch3rma_partition partition)
{
    device->port = *port;
    device->port.pkey = partition.key;
    device->port.pkey_index = partition.index;
    atomic_store(&device->fault, NULL);
    atomic_store(&device->port_event, NULL);
    (void)snprintf(
        device->timeout_text, sizeof device->timeout_text,
        "no answer within %.3g s (CH3RMA_TIMEOUT); its process has ended, or the link is cut",
        (double)ch3rma_settings.timeout / (double)CH3RMA_SECOND);

    /* Old kernels let a fork move pinned pages away from the parent. This fails if the host has
     * registered memory already, and then the host's choice stands. */
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        (void)ibv_fork_init();

    ch3rma_status status = open_context(device);
    if (status == CH3RMA_OK)
        status = read_limits(device);
    if (status != CH3RMA_OK)
        return status;
    device->pd = ibv_alloc_pd(device->context);
    if (device->pd == NULL)
        return fail(device, "make a protection domain", errno);
    return try_rc_qp(device);
}

void ch3rma_device_close(struct ch3rma_device *device)
{
    if (device->pd != NULL)
        ch3rma_device_check_release("its protection domain", ibv_dealloc_pd(device->pd));
    if (device->context != NULL)
        ch3rma_device_check_release("its context", ibv_close_device(device->context));
    device->pd = NULL;
    device->context = NULL;
}

void ch3rma_device_give_up(const char *reason)
{
    const char *none = NULL;
    if (atomic_compare_exchange_strong(&ch3rma_device.fault, &none, reason))
        ch3rma_say("%s is out of service: %s", ch3rma_device.port.device, reason);
}

/* None is fatal: a port may come back, and a change need not concern this job's entry of a table.
 * If connections time out soon after one, their errors give it as the reason. */
static void note_port_event(enum ibv_event_type type, int port)
{
    static const struct {
        enum ibv_event_type type;
        const char *news, *reason;
    } events[] = {
        {IBV_EVENT_PORT_ERR, "has gone down", "that port was down"},
        {IBV_EVENT_PORT_ACTIVE, "is up again", "that port was down"},
        {IBV_EVENT_LID_CHANGE, "has a new LID", "that port's LID has changed"},
        {IBV_EVENT_GID_CHANGE, NULL, "no answer since that port's GIDs changed"},
        {IBV_EVENT_PKEY_CHANGE, NULL, "no answer since that port's partitions changed"},
    };
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
        if (events[i].type != type || port != ch3rma_device.port.number)
            continue;
        atomic_store(&ch3rma_device.port_event_at, ch3rma_now());
        atomic_store(&ch3rma_device.port_event, events[i].reason);
        if (events[i].news != NULL)
            ch3rma_say("%s:%d %s", ch3rma_device.port.device, port, events[i].news);
    }
}

/* A QP's failure needs no handling here, since it flushes that QP's receives. */
void ch3rma_device_read_events(void)
{
    struct ibv_async_event event;
    while (ibv_get_async_event(ch3rma_device.context, &event) == 0) {
        const enum ibv_event_type type = event.event_type;
        if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR)
            ch3rma_device_give_up(ibv_event_type_str(type));
        else
            note_port_event(type, event.element.port_num);
        ibv_ack_async_event(&event);
    }
}

/* A wait may begin its probes a second after the event, and they take the timeout to fail. */
const char *ch3rma_device_port_trouble(void)
{
    struct ibv_port_attr port;
    if (ibv_query_port(ch3rma_device.context, (uint8_t)ch3rma_device.port.number, &port) == 0 &&
        port.state != IBV_PORT_ACTIVE)
        return "that port is down";
    const char *reason = atomic_load(&ch3rma_device.port_event);
    const uint64_t event_at = atomic_load(&ch3rma_device.port_event_at);
    return ch3rma_now() - event_at < 2 * (ch3rma_settings.timeout + CH3RMA_SECOND) ? reason : NULL;
}

struct ibv_ah_attr ch3rma_device_ah_attr(const struct ch3rma_device *device,
                                         const struct ch3rma_net_address *peer)
{
    struct ibv_ah_attr attr = {.dlid = peer->lid,
                               .sl = (uint8_t)ch3rma_settings.service_level,
                               .port_num = (uint8_t)device->port.number};
    if (device->needs_grh) {
        attr.is_global = 1;
        memcpy(attr.grh.dgid.raw, peer->gid, sizeof peer->gid);
        attr.grh.sgid_index = (uint8_t)device->port.gid_index;
        attr.grh.hop_limit = HOP_LIMIT;
        attr.grh.traffic_class = device->port.traffic_class;
    }
    return attr;
}
