/* An open port: its protection domain, its limits, its address vectors and its events. */
#ifndef CH3RMA_GEN2_DEVICE_H
#define CH3RMA_GEN2_DEVICE_H

#include "gen2/port.h"

#include <infiniband/verbs.h>
#include <stdatomic.h>

enum {
    CH3RMA_DEVICE_MAX_INLINE = 220, /* with its headers, four of mlx5's 64-byte WQE blocks */
};

/* Written only while gen2 opens or closes, but for the atomic fields, which any thread may set. */
struct ch3rma_device {
    bool dreg_is_open, net_is_open;
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ch3rma_port port;
    struct ibv_device_attr limits;
    int comp_vector; /* for the CQs that have a channel */
    enum ibv_mtu mtu;
    bool needs_grh;
    bool fences_stall; /* IBV_SEND_FENCE can hang the QP, and must not be used */
    uint32_t max_message;
    uint32_t sq_depth, rq_depth;
    uint32_t inline_bytes; /* to ask for; a QP may get less */
    char timeout_text[CH3RMA_PROBLEM_BYTES];
    _Atomic uint64_t port_event_at;
    const char *_Atomic port_event; /* the latest that can break connections, or NULL */
    const char *_Atomic fault;      /* why it is out of service; NULL while it works */
};

/* The first rail, which the functions below mean unless they take a device. */
extern struct ch3rma_device ch3rma_device;

/* Closing undoes an open that failed half way, as it does throughout gen2. */
ch3rma_status ch3rma_device_open(struct ch3rma_device *device, const struct ch3rma_port *port,
                                 struct ch3rma_partition partition);
void ch3rma_device_close(struct ch3rma_device *device);

/* Explains that the device could not do something, and why. */
__attribute__((cold)) void ch3rma_device_explain(const char *action, int error);
#define CH3RMA_DEVICE_FAIL(action, error) (ch3rma_device_explain(action, error), CH3RMA_ERR_OTHER)

/* For a release, where nothing can be done about a failure but to say so. */
void ch3rma_device_check_release(const char *what, int error);

/* Any thread may call these three. */
void ch3rma_device_give_up(const char *reason);
void ch3rma_device_read_events(void);

/* What is wrong with the port, or was lately, in a constant text; NULL if nothing. */
const char *ch3rma_device_port_trouble(void);

/* Acquire orders this load before the reads of the text, which was written before it was set. */
static inline const char *ch3rma_device_fault(void)
{
    return atomic_load_explicit(&ch3rma_device.fault, memory_order_acquire);
}

/* Vendors' libraries have other values for devices that answer in their own byte order. */
static inline bool ch3rma_device_has_atomics(const struct ch3rma_device *device)
{
    const enum ibv_atomic_cap cap = device->limits.atomic_cap;
    return cap == IBV_ATOMIC_HCA || cap == IBV_ATOMIC_GLOB;
}

ch3rma_status ch3rma_device_set_nonblocking(int descriptor);

struct ibv_ah_attr ch3rma_device_ah_attr(const struct ch3rma_device *device,
                                         const struct ch3rma_net_address *peer);

static inline uint32_t ch3rma_at_most(uint32_t limit, uint64_t value)
{
    return value < limit ? (uint32_t)value : limit;
}

#endif
