/* What the agent's thread sleeps on: the completion channel, device events and an eventfd. */
#include "gen2/target.h"

#include "gen2/origin.h"
#include "util/bytes.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static struct ch3rma_gen2_target *const target = &ch3rma_gen2_target;

ch3rma_status ch3rma_gen2_channel_open(void)
{
    target->channel = ibv_create_comp_channel(ch3rma_device.context);
    if (target->channel == NULL)
        return CH3RMA_DEVICE_FAIL("make a completion channel", errno);
    target->interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (target->interrupt_fd < 0)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "cannot make an eventfd (%s)", strerror(errno));
    return ch3rma_device_set_nonblocking(target->channel->fd);
}

void ch3rma_gen2_channel_close(void)
{
    if (target->channel == NULL)
        return;
    ch3rma_device_check_release("its channel", ibv_destroy_comp_channel(target->channel));
    if (target->interrupt_fd >= 0)
        ch3rma_device_check_release("an eventfd", close(target->interrupt_fd));
    target->channel = NULL;
}

ch3rma_status ch3rma_net_arm(void)
{
    const int error = ibv_req_notify_cq(target->recv_cq, 0);
    return error == 0 ? CH3RMA_OK : CH3RMA_DEVICE_FAIL("signal arrivals", error);
}

/* Takes one. A second that is waiting only ends the next sleep at once. */
static void consume_cq_event(void)
{
    struct ibv_cq *cq = NULL;
    void *context = NULL;
    if (ibv_get_cq_event(target->channel, &cq, &context) == 0)
        ibv_ack_cq_events(cq, 1);
}

/* 0 stands for never. */
static uint64_t sooner(uint64_t one, uint64_t other)
{
    return one == 0 || other == 0 ? one + other : ch3rma_min(one, other);
}

uint64_t ch3rma_net_maintain(void)
{
    ch3rma_receive_rings_grow();
    const uint64_t origin_due = ch3rma_outgoing_progress_in_agent();
    const uint64_t target_due = atomic_load_explicit(&target->next_due, memory_order_relaxed);
    if (target_due == 0)
        return origin_due;
    const uint64_t now = ch3rma_now();
    return sooner(origin_due, target_due > now ? target_due - now : 1);
}

void ch3rma_net_sleep(uint64_t timeout_nanoseconds)
{
    timeout_nanoseconds = sooner(timeout_nanoseconds, ch3rma_net_maintain());
    enum { CQ_EVENT, ASYNC_EVENT, INTERRUPT, SOURCES };
    /* A dead device's descriptors may stay readable for ever, so they are left out. */
    const bool works = ch3rma_device_fault() == NULL;
    struct pollfd sources[SOURCES] = {
        [CQ_EVENT] = {.fd = works ? target->channel->fd : -1, .events = POLLIN},
        [ASYNC_EVENT] = {.fd = works ? ch3rma_device.context->async_fd : -1, .events = POLLIN},
        [INTERRUPT] = {.fd = target->interrupt_fd, .events = POLLIN}};
    const struct timespec timeout = ch3rma_timespec(timeout_nanoseconds);
    if (ppoll(sources, SOURCES, timeout_nanoseconds != 0 ? &timeout : NULL, NULL) <= 0)
        return; /* waking for nothing is harmless */
    if (sources[CQ_EVENT].revents != 0)
        consume_cq_event();
    if (sources[ASYNC_EVENT].revents != 0)
        ch3rma_device_read_events();
    eventfd_t count = 0;
    if (sources[INTERRUPT].revents != 0)
        (void)eventfd_read(target->interrupt_fd, &count); /* a failure ends the next sleep too */
}

void ch3rma_net_interrupt(void)
{
    if (target->channel != NULL)
        (void)eventfd_write(target->interrupt_fd, 1); /* fails only if one is pending already */
}
