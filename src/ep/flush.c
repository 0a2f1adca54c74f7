/* Tickets: how a flush or a request learns that an endpoint's work is complete. */
#include "ep/endpoint.h"

ch3rma_status ch3rma_ep_mark(struct ch3rma_ep *ep, enum ch3rma_level level,
                             struct ch3rma_ticket *ticket)
{
    struct ch3rma_channel *channel = &ep->channel;
    const bool local = level == CH3RMA_LEVEL_LOCAL;
    const bool visible = level == CH3RMA_LEVEL_VISIBLE || (!local && !ep->remote);
    *ticket = (struct ch3rma_ticket){.ep = ep, .flushes = visible ? ep->issued : 0};
    /* An AM that only carries data is locally complete already, and may wait for more commands. */
    if (channel->open != NULL && (!local || channel->open->am.reply_bytes != 0)) {
        const ch3rma_status status = ch3rma_am_post(channel);
        if (status != CH3RMA_OK)
            return status;
    }
    ticket->ams = local ? channel->fetching_until : channel->posted;
    if (channel->connection == NULL)
        return CH3RMA_OK;
    return ch3rma_channel_check(
        channel, ch3rma_net_mark(channel->connection,
                                 visible ? CH3RMA_COMPLETE_REMOTE : CH3RMA_COMPLETE_LOCAL,
                                 &ticket->work_requests));
}

bool ch3rma_ticket_test(const struct ch3rma_ticket *ticket)
{
    struct ch3rma_ep *ep = ticket->ep;
    struct ch3rma_channel *channel = &ep->channel;
    if (channel->completed < ticket->ams)
        ch3rma_am_collect(channel);
    if (channel->completed < ticket->ams ||
        (ep->remote && !ch3rma_net_reached(channel->connection, ticket->work_requests))) {
        if (ep->remote && !channel->failed)
            (void)ch3rma_channel_check(channel, ch3rma_net_health(channel->connection));
    } else if (!channel->failed) {
        ep->flushed = ch3rma_max(ep->flushed, ticket->flushes);
        return true;
    }
    return channel->failed;
}
