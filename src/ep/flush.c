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

/* An AM for each short fetch would cost three trips of a cache line each. */
ch3rma_status ch3rma_ep_mark_request(struct ch3rma_ep *ep, struct ch3rma_ticket *ticket)
{
    enum { GATHERED_COMMAND_BYTES = 256, GATHERED_REPLY_BYTES = 1024 };
    const struct ch3rma_channel *channel = &ep->channel;
    const struct ch3rma_outgoing *open = channel->open;
    if (ep->remote || open == NULL || channel->completed == channel->posted ||
        open->am.reply_bytes == 0 || open->am.reply_bytes >= GATHERED_REPLY_BYTES ||
        open->am.command_bytes >= GATHERED_COMMAND_BYTES)
        return ch3rma_ep_mark(ep, CH3RMA_LEVEL_LOCAL, ticket);
    *ticket = (struct ch3rma_ticket){.ep = ep, .ams = channel->posted + 1};
    return CH3RMA_OK;
}

void ch3rma_ep_post_to_neighbour(struct ch3rma_ep *ep)
{
    if (!ep->remote && !ep->locked)
        (void)ch3rma_am_post(&ep->channel); /* in a ring it has its room already */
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
