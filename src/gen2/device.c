#include "gen2/device.h"

#include "util/numa.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

enum {
    QUEUE_DEPTH = 127, /* drivers add one, then round up to a power of two */
    HOP_LIMIT = 64,
    SOFT_ROCE_VENDOR = 0xffffff,
};

struct ch3rma_device ch3rma_device;
static bool dreg_is_open;

void ch3rma_device_explain(const char *action, int error)
{
    ch3rma_explain("%s cannot %s (%s)%s", ch3rma_device.port.device, action, strerror(error),
                   error == ENOMEM ? "; is `ulimit -l` too low?" : "");
}

void ch3rma_device_check_release(const char *what, int error)
{
    if (error != 0)
        ch3rma_say("%s cannot release %s (%s)", ch3rma_device.port.device, what,
                   strerror(error > 0 ? error : errno));
}

static int pin(void *start, size_t bytes, enum ch3rma_access access,
               struct ch3rma_registration *made)
{
    /* Never relaxed ordering: flags follow data. */
    static const unsigned rights[] = {
        [CH3RMA_ACCESS_SOURCE] = 0,
        [CH3RMA_ACCESS_LOCAL] = IBV_ACCESS_LOCAL_WRITE,
        [CH3RMA_ACCESS_REMOTE] =
            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
    };
    errno = 0;
    struct ibv_mr *region = ibv_reg_mr(ch3rma_device.domain, start, bytes, rights[access]);
    if (region == NULL)
        return errno != 0 ? errno : ENOMEM;
    *made = (struct ch3rma_registration){
        .handle = region, .local_key = region->lkey, .remote_key = region->rkey};
    return 0;
}

static int unpin(const struct ch3rma_registration *registration)
{
    return ibv_dereg_mr(registration->handle);
}

ch3rma_status ch3rma_set_nonblocking(int descriptor)
{
    const int flags = fcntl(descriptor, F_GETFL);
    if (flags < 0 || fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) != 0)
        return CH3RMA_DEVICE_FAIL("stop a descriptor from blocking", errno);
    return CH3RMA_OK;
}

static ch3rma_status open_context(void)
{
    int count = 0;
    int error = ENODEV;
    struct ibv_device **devices = ibv_get_device_list(&count);
    if (devices == NULL)
        return CH3RMA_DEVICE_FAIL("be listed", errno);
    for (int i = 0; i < count && ch3rma_device.context == NULL; i++) {
        if (strcmp(ibv_get_device_name(devices[i]), ch3rma_device.port.device) == 0) {
            ch3rma_device.context = ibv_open_device(devices[i]);
            error = errno;
        }
    }
    ibv_free_device_list(devices);
    if (ch3rma_device.context == NULL)
        return CH3RMA_DEVICE_FAIL("be opened", error);
    return ch3rma_set_nonblocking(ch3rma_device.context->async_fd);
}

static ch3rma_status read_limits(void)
{
    struct ch3rma_device *device = &ch3rma_device;
    struct ibv_port_attr port;
    int error = ibv_query_device(device->context, &device->limits);
    if (error == 0)
        error = ibv_query_port(device->context, (uint8_t)device->port.number, &port);
    if (error != 0)
        return CH3RMA_DEVICE_FAIL("be queried", error);
    device->mtu = port.active_mtu;
    device->max_message = port.max_msg_sz;
    device->needs_global_route =
        port.link_layer == IBV_LINK_LAYER_ETHERNET || (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
    /* When Soft-RoCE sends a fenced request again, it also awaits the READs that came after it. */
    device->fences_stall = device->limits.vendor_id == SOFT_ROCE_VENDOR;
    device->queue_depth = ch3rma_at_most(QUEUE_DEPTH, (uint64_t)device->limits.max_qp_wr);
    device->queue_depth = ch3rma_at_most(device->queue_depth, (uint64_t)device->limits.max_cqe);
    return CH3RMA_OK;
}

/* No query tells how much may go inline, nor whether there are reliable connections at all. */
static ch3rma_status try_queue_pair(void)
{
    static const uint32_t inline_sizes[] = {CH3RMA_NET_MAX_INLINE, 128, 96, 64, 32, 16, 8, 0};
    struct ch3rma_device *device = &ch3rma_device;
    struct ibv_cq *completions =
        ibv_create_cq(device->context, (int)device->queue_depth, NULL, NULL, 0);
    if (completions == NULL)
        return CH3RMA_DEVICE_FAIL("make a completion queue", errno);

    struct ibv_qp *pair = NULL;
    for (size_t i = 0; i < sizeof inline_sizes / sizeof *inline_sizes && pair == NULL; i++) {
        struct ibv_qp_init_attr wanted = {.send_cq = completions,
                                          .recv_cq = completions,
                                          .qp_type = IBV_QPT_RC,
                                          .cap = {.max_send_wr = device->queue_depth,
                                                  .max_send_sge = 1,
                                                  .max_inline_data = inline_sizes[i]}};
        pair = ibv_create_qp(device->domain, &wanted);
        device->inline_bytes = ch3rma_at_most(device->max_message, inline_sizes[i]);
    }
    const int error = errno;
    if (pair != NULL)
        ch3rma_device_check_release("a queue pair", ibv_destroy_qp(pair));
    ch3rma_device_check_release("a completion queue", ibv_destroy_cq(completions));
    return pair != NULL ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("make reliable connections", error);
}

ch3rma_status ch3rma_device_open(const struct ch3rma_port *port)
{
    static const struct ch3rma_registrar registrar = {.pin = pin, .unpin = unpin};
    ch3rma_device.port = *port;
    atomic_store(&ch3rma_device.fault, NULL);

    /* Old kernels let a fork move pinned pages away from the parent. This fails if the host has
     * registered memory already, and then the host's choice stands. */
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        (void)ibv_fork_init();

    ch3rma_status status = open_context();
    if (status == CH3RMA_OK)
        status = read_limits();
    if (status != CH3RMA_OK)
        return status;
    ch3rma_device.domain = ibv_alloc_pd(ch3rma_device.context);
    if (ch3rma_device.domain == NULL)
        return CH3RMA_DEVICE_FAIL("make a protection domain", errno);
    status = try_queue_pair();
    if (status == CH3RMA_OK)
        status = ch3rma_dreg_open(&registrar);
    dreg_is_open = status == CH3RMA_OK;
    return status;
}

void ch3rma_device_close(void)
{
    if (dreg_is_open)
        ch3rma_dreg_close();
    if (ch3rma_device.domain != NULL)
        ch3rma_device_check_release("its protection domain", ibv_dealloc_pd(ch3rma_device.domain));
    if (ch3rma_device.context != NULL)
        ch3rma_device_check_release("its context", ibv_close_device(ch3rma_device.context));
    dreg_is_open = false;
    ch3rma_device.domain = NULL;
    ch3rma_device.context = NULL;
}

void ch3rma_device_give_up(const char *reason)
{
    const char *none = NULL;
    if (atomic_compare_exchange_strong(&ch3rma_device.fault, &none, reason))
        ch3rma_say("%s is out of service: %s", ch3rma_device.port.device, reason);
}

/* A port may come back before its connections time out, and a queue pair's failure also shows in
 * the completions of its origin, so neither is fatal here. */
void ch3rma_device_read_events(void)
{
    struct ibv_async_event event;
    while (ibv_get_async_event(ch3rma_device.context, &event) == 0) {
        const enum ibv_event_type type = event.event_type;
        if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR)
            ch3rma_device_give_up(ibv_event_type_str(type));
        else if (type == IBV_EVENT_PORT_ERR && event.element.port_num == ch3rma_device.port.number)
            ch3rma_say("%s:%d has gone down", ch3rma_device.port.device, event.element.port_num);
        ibv_ack_async_event(&event);
    }
}

struct ibv_ah_attr ch3rma_device_route(const struct ch3rma_net_address *peer)
{
    struct ibv_ah_attr route = {.dlid = peer->lid,
                                .sl = (uint8_t)ch3rma_settings.service_level,
                                .port_num = (uint8_t)ch3rma_device.port.number};
    if (ch3rma_device.needs_global_route) {
        route.is_global = 1;
        memcpy(route.grh.dgid.raw, peer->gid, sizeof peer->gid);
        route.grh.sgid_index = (uint8_t)ch3rma_device.port.gid_index;
        route.grh.hop_limit = HOP_LIMIT;
        route.grh.traffic_class = (uint8_t)ch3rma_settings.traffic_class;
    }
    return route;
}

ch3rma_status ch3rma_net_region_open(struct ch3rma_net_region *region, size_t bytes,
                                     enum ch3rma_access access)
{
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "cannot map %zu bytes of network buffers (%s)", bytes,
                           strerror(errno));
    *region = (struct ch3rma_net_region){.start = start, .bytes = bytes};
    ch3rma_numa_place(start, bytes);
    (void)madvise(start, bytes, MADV_DONTFORK); /* only spares a fork from copying them */
    const ch3rma_status status = ch3rma_dreg_pin_exact(start, bytes, access, &region->pin);
    if (status != CH3RMA_OK) {
        region->pin = NULL;
        return CH3RMA_FAIL(status, "no network buffers: %s", ch3rma_explanation());
    }
    region->local_key = ch3rma_pin_local_key(region->pin);
    return CH3RMA_OK;
}

void ch3rma_net_region_close(struct ch3rma_net_region *region)
{
    if (region->pin != NULL)
        ch3rma_dreg_release(region->pin);
    if (region->start != NULL)
        ch3rma_device_check_release("its buffers", munmap(region->start, region->bytes));
    *region = (struct ch3rma_net_region){0};
}
