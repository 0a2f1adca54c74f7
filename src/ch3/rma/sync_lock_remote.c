/* Locks on other nodes, which the targets' agents take and release for us. */
#include "ch3/rma/sync_lock.h"

#include "ch3/rma/op_transport.h"
#include "util/clock.h"

static ch3rma_status send_with_lock(struct ch3rma_lock_request *request, uint8_t flags,
                                    uint64_t since, uint64_t deadline,
                                    ch3rma_lock_companion *companion, void *context)
{
    struct ch3rma_channel *channel = &request->ep->channel;
    ch3rma_status status = ch3rma_open_am(request->window, request->rank);
    if (status != CH3RMA_OK)
        return status;
    /* Without a notification it cannot be queued, and the caller will try again. */
    request->notification = ch3rma_net_notification_get();
    const bool queues = request->notification != NULL;
    const uint64_t address = queues ? ch3rma_net_notification_address(request->notification) : 0;
    const uint64_t now = ch3rma_now();
    const uint64_t patience = queues ? ch3rma_max(deadline, now) - now : 0;
    const struct ch3rma_command command = {.kind = CH3RMA_COMMAND_LOCK,
                                           .flags = flags,
                                           .length = (uint32_t)(patience / CH3RMA_MICROSECOND),
                                           .address = now - since};
    request->reply = CH3RMA_AM_PENDING;
    channel->open->status = &request->reply;
    memcpy(ch3rma_am_append(channel, command, NULL), &address, sizeof address);
    /* Half an epoch must not leave, and the AM cannot be taken back. */
    status = companion == NULL ? CH3RMA_OK : ch3rma_channel_check(channel, companion(context));
    return status != CH3RMA_OK ? status : ch3rma_am_post(channel);
}

ch3rma_status ch3rma_lock_request_send(struct ch3rma_lock_request *request, uint8_t flags,
                                       uint64_t since, uint64_t deadline,
                                       ch3rma_lock_companion *companion, void *context)
{
    request->reply = CH3RMA_AM_MALFORMED;
    ch3rma_status status = ch3rma_target_prepare(request->window, request->rank);
    if (status == CH3RMA_OK)
        status = ch3rma_ep_lock(ch3rma_ep_of(request->window, request->rank));
    if (status != CH3RMA_OK)
        return status;
    request->ep = ch3rma_ep_of(request->window, request->rank);
    status = send_with_lock(request, flags, since, deadline, companion, context);
    ch3rma_ep_unlock(request->ep);
    return status;
}

static enum ch3rma_am_status outcome_of(struct ch3rma_lock_request *request)
{
    if (request->reply == CH3RMA_AM_MALFORMED)
        return request->reply;
    struct ch3rma_channel *channel = &request->ep->channel;
    ch3rma_am_collect(channel);
    enum ch3rma_am_status outcome =
        request->reply == CH3RMA_AM_FAULT ? CH3RMA_AM_DONE : request->reply;
    if (outcome == CH3RMA_AM_QUEUED)
        outcome = ch3rma_net_notification_status(request->notification);
    if (outcome == CH3RMA_AM_PENDING &&
        (channel->failed ||
         ch3rma_channel_check(channel, ch3rma_net_health(channel->connection)) != CH3RMA_OK))
        return CH3RMA_AM_MALFORMED;
    return outcome;
}

enum ch3rma_am_status ch3rma_lock_request_test(struct ch3rma_lock_request *request)
{
    const enum ch3rma_am_status outcome = outcome_of(request);
    if (outcome != CH3RMA_AM_PENDING && request->notification != NULL) {
        ch3rma_net_notification_put(request->notification);
        request->notification = NULL;
    }
    return outcome;
}

/* An AM arrives behind its connection's writes and waits for its reads, so its reply is also the
 * epoch's flush. */
ch3rma_status ch3rma_remote_unlock(struct ch3rma_window *window, int rank, uint8_t flags)
{
    const struct ch3rma_command command = {.kind = CH3RMA_COMMAND_UNLOCK, .flags = flags};
    struct ch3rma_ep *ep = ch3rma_ep_of(window, rank);
    if (ch3rma_ep_lock(ep) == CH3RMA_OK) {
        if (ch3rma_send_command(window, rank, command, NULL) == CH3RMA_OK)
            (void)ch3rma_am_post(&ep->channel); /* any error fails the channel */
        ch3rma_ep_unlock(ep);
    }
    return ch3rma_flush_endpoint(window, rank, CH3RMA_LEVEL_APPLIED, CH3RMA_SYNC_FLUSH);
}
