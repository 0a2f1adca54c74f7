#include "gen2/inbox.h"

#include "gen2/contact.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { GREETING_RECEIVES = 64 };

struct ch3rma_inbox ch3rma_inbox;
static struct ch3rma_net_region region;
static int interruptions = -1;

char *ch3rma_inbox_message(uint64_t id)
{
    return region.start + id * CH3RMA_RECEIVE_BYTES;
}

static int post_receive(uint64_t id)
{
    struct ibv_sge buffer = {.addr = (uintptr_t)ch3rma_inbox_message(id),
                             .length = CH3RMA_RECEIVE_BYTES,
                             .lkey = region.local_key};
    struct ibv_recv_wr request = {.wr_id = id, .sg_list = &buffer, .num_sge = 1};
    struct ibv_recv_wr *refused = NULL;
    return ibv_post_srq_recv(ch3rma_inbox.receives, &request, &refused);
}

void ch3rma_inbox_recycle(uint64_t id)
{
    if (post_receive(id) != 0)
        ch3rma_device_give_up("it cannot receive frames");
}

static ch3rma_status open_arrivals(void)
{
    interruptions = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (interruptions < 0)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "cannot make an eventfd (%s)", strerror(errno));
    ch3rma_inbox.channel = ibv_create_comp_channel(ch3rma_device.context);
    if (ch3rma_inbox.channel == NULL)
        return CH3RMA_DEVICE_FAIL("make a completion channel", errno);
    ch3rma_inbox.arrivals = ibv_create_cq(ch3rma_device.context, (int)ch3rma_inbox.capacity, NULL,
                                          ch3rma_inbox.channel, 0);
    if (ch3rma_inbox.arrivals == NULL)
        return CH3RMA_DEVICE_FAIL("make a completion queue", errno);
    return ch3rma_set_nonblocking(ch3rma_inbox.channel->fd);
}

static ch3rma_status open_receives(uint32_t count)
{
    const ch3rma_status status =
        ch3rma_net_region_open(&region, (size_t)count * CH3RMA_RECEIVE_BYTES, CH3RMA_ACCESS_LOCAL);
    if (status != CH3RMA_OK)
        return status;
    struct ibv_srq_init_attr wanted = {.attr = {.max_wr = count, .max_sge = 1}};
    ch3rma_inbox.receives = ibv_create_srq(ch3rma_device.domain, &wanted);
    if (ch3rma_inbox.receives == NULL)
        return CH3RMA_DEVICE_FAIL("make a shared receive queue", errno);
    int error = 0;
    for (uint32_t id = 0; id < count && error == 0; id++)
        error = post_receive(id);
    return error == 0 ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("post a receive", error);
}

ch3rma_status ch3rma_inbox_open(size_t frames)
{
    const struct ibv_device_attr *limits = &ch3rma_device.limits;
    const uint32_t half = (uint32_t)limits->max_cqe / 2;
    const uint32_t for_frames =
        ch3rma_at_most(half, ch3rma_at_most((uint32_t)limits->max_srq_wr, frames));
    const uint32_t for_greetings =
        ch3rma_at_most(half, ch3rma_at_most((uint32_t)limits->max_qp_wr, GREETING_RECEIVES));
    ch3rma_inbox.capacity = for_frames + for_greetings;
    ch3rma_status status = open_arrivals();
    if (status == CH3RMA_OK)
        status = open_receives(for_frames);
    if (status == CH3RMA_OK)
        status = ch3rma_contact_open(ch3rma_inbox.arrivals, for_greetings);
    return status;
}

void ch3rma_inbox_close(void)
{
    ch3rma_contact_close();
    if (ch3rma_inbox.receives != NULL)
        ch3rma_device_check_release("its receive queue", ibv_destroy_srq(ch3rma_inbox.receives));
    if (ch3rma_inbox.arrivals != NULL)
        ch3rma_device_check_release("a completion queue", ibv_destroy_cq(ch3rma_inbox.arrivals));
    if (ch3rma_inbox.channel != NULL)
        ch3rma_device_check_release("its channel", ibv_destroy_comp_channel(ch3rma_inbox.channel));
    if (interruptions >= 0)
        ch3rma_device_check_release("an eventfd", close(interruptions));
    ch3rma_net_region_close(&region);
    ch3rma_inbox = (struct ch3rma_inbox){0};
    interruptions = -1;
}

ch3rma_status ch3rma_net_arm(void)
{
    const int error = ibv_req_notify_cq(ch3rma_inbox.arrivals, 0);
    return error == 0 ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("signal arrivals", error);
}

/* One that is left over ends the next sleep at once. */
static void consume_completion_event(void)
{
    struct ibv_cq *cq = NULL;
    void *context = NULL;
    if (ibv_get_cq_event(ch3rma_inbox.channel, &cq, &context) == 0)
        ibv_ack_cq_events(cq, 1);
}

void ch3rma_net_sleep(uint64_t timeout_nanoseconds)
{
    enum { ARRIVAL, EVENT, INTERRUPTION, SOURCES };
    /* A dead device's descriptors may stay readable for ever. */
    const bool works = ch3rma_device_fault() == NULL;
    struct pollfd sources[SOURCES] = {
        [ARRIVAL] = {.fd = works ? ch3rma_inbox.channel->fd : -1, .events = POLLIN},
        [EVENT] = {.fd = works ? ch3rma_device.context->async_fd : -1, .events = POLLIN},
        [INTERRUPTION] = {.fd = interruptions, .events = POLLIN}};
    const struct timespec timeout = ch3rma_timespec(timeout_nanoseconds);
    if (ppoll(sources, SOURCES, timeout_nanoseconds != 0 ? &timeout : NULL, NULL) <= 0)
        return; /* waking for nothing is harmless */
    if (sources[ARRIVAL].revents != 0)
        consume_completion_event();
    if (sources[EVENT].revents != 0)
        ch3rma_device_read_events();
    eventfd_t count = 0;
    if (sources[INTERRUPTION].revents != 0)
        (void)eventfd_read(interruptions, &count); /* or it ends the next sleep too */
}

void ch3rma_net_interrupt(void)
{
    if (interruptions >= 0)
        (void)eventfd_write(interruptions, 1); /* fails only if one is pending already */
}
