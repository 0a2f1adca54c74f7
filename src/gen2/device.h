/* The open port: its limits, its registered regions, its address vectors and its events. */
#ifndef CH3RMA_GEN2_DEVICE_H
#define CH3RMA_GEN2_DEVICE_H

#include "dreg/dreg.h"
#include "gen2/port.h"

#include <infiniband/verbs.h>
#include <stdatomic.h>

enum {
    CH3RMA_NET_LINE_BYTES = 64,
    CH3RMA_NET_MAX_INLINE = 220, /* with its headers, four of mlx5's 64-byte queue blocks */
};

/* Constant while the device is open, but for `fault`. */
struct ch3rma_device {
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ch3rma_port port;
    struct ibv_device_attr limits;
    enum ibv_mtu mtu;
    bool needs_global_route;
    bool fences_stall; /* so a signal must not be posted until the READs before it are done */
    uint32_t max_message;
    uint32_t queue_depth;
    uint32_t inline_bytes;
    const char *_Atomic fault; /* why it is out of service; NULL while it works */
};

extern struct ch3rma_device ch3rma_device;

/* Opens dreg too. Closing undoes an open that failed half way, as it does throughout gen2. */
ch3rma_status ch3rma_device_open(const struct ch3rma_port *port);
void ch3rma_device_close(void);

/* Explains that the device could not do something, and why. */
__attribute__((cold)) void ch3rma_device_explain(const char *action, int error);
#define CH3RMA_DEVICE_FAIL(action, error) (ch3rma_device_explain(action, error), CH3RMA_ERR_OTHER)

/* For a release, where nothing can be done about a failure but to say so. */
void ch3rma_device_check_release(const char *what, int error);

/* Any thread may call these two. */
void ch3rma_device_give_up(const char *reason);
void ch3rma_device_read_events(void);

static inline const char *ch3rma_device_fault(void)
{
    return atomic_load_explicit(&ch3rma_device.fault, memory_order_acquire);
}

ch3rma_status ch3rma_set_nonblocking(int descriptor);

struct ibv_ah_attr ch3rma_device_route(const struct ch3rma_net_address *peer);

/* Zeroed, pinned memory on this rank's NUMA node. */
struct ch3rma_net_region {
    char *start;
    size_t bytes;
    struct ch3rma_pin *pin;
    uint32_t local_key;
};

ch3rma_status ch3rma_net_region_open(struct ch3rma_net_region *region, size_t bytes,
                                     enum ch3rma_access access);
void ch3rma_net_region_close(struct ch3rma_net_region *region);

static inline uint32_t ch3rma_at_most(uint32_t limit, uint64_t value)
{
    return value < limit ? (uint32_t)value : limit;
}

#endif
