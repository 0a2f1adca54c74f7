/* Opens active messages, and posts them to the ring or the QP. */
#include "am/channel.h"

#include "util/wait.h"

#include <stdio.h>

/* On a node the two cores work on neighbouring AMs at once. The first AMs after a pause are short,
 * so that the target starts early; later ones are long, so that each costs little. */
enum { SHORTEST_RING_AM = 2048, LONGEST_RING_AM = 16384 };

ch3rma_status ch3rma_channel_health(const struct ch3rma_channel *channel)
{
    if (!channel->failed)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "lost rank %d of MPI_COMM_WORLD: %s", channel->job_rank,
                       channel->why_failed);
}

ch3rma_status ch3rma_channel_fail(struct ch3rma_channel *channel)
{
    if (channel->failed)
        return ch3rma_channel_health(channel);
    channel->failed = true;
    (void)snprintf(channel->why_failed, sizeof channel->why_failed, "%s", ch3rma_explanation());
    channel->posted += channel->open != NULL;
    channel->open = NULL;
    channel->last_command = NULL;
    if (channel->connection != NULL) {
        /* Otherwise a peer that is still there could reply into buffers that others now use. */
        ch3rma_net_disconnect(channel->connection);
        for (uint64_t number = channel->completed; number != channel->posted; number++)
            ch3rma_net_am_put(ch3rma_am_numbered(channel, number)->buffer);
    }
    channel->completed = channel->posted;
    ch3rma_am_drop_destinations(channel);
    return ch3rma_channel_health(channel);
}

ch3rma_status ch3rma_am_post(struct ch3rma_channel *channel)
{
    struct ch3rma_outgoing *outgoing = channel->open;
    if (outgoing == NULL)
        return CH3RMA_OK;
    struct ch3rma_am *am = &outgoing->am;
    const uint64_t number = channel->posted++;
    channel->open = NULL;
    channel->last_command = NULL;
    if (am->reply_bytes != 0)
        channel->fetching_until = channel->posted;
    if (channel->connection != NULL)
        return ch3rma_channel_check(channel,
                                    ch3rma_net_am_send(channel->connection, outgoing->buffer,
                                                       am->command_bytes, am->reply_bytes));
    ch3rma_ring_post(channel->ring, number, am);
    /* One that went into its slot keeps a line too, so that every AM marks its place. */
    channel->data_head +=
        ch3rma_ring_padded(am->command_bytes) + ch3rma_ring_padded(am->reply_bytes);
    return CH3RMA_OK;
}

/* Finds a stretch of the ring's data that no outstanding AM uses. */
static bool place_in_ring(struct ch3rma_channel *channel, struct ch3rma_outgoing *outgoing)
{
    const uint64_t outstanding = channel->posted - channel->completed;
    if (outstanding == CH3RMA_RING_SLOTS)
        return false;
    channel->limit = outstanding == 0
                         ? SHORTEST_RING_AM
                         : (uint32_t)ch3rma_min(2 * (uint64_t)channel->limit, LONGEST_RING_AM);
    const uint32_t needed = 2 * channel->limit;
    if (outstanding == 0) {
        channel->data_head = 0;
    } else {
        const uint32_t tail = ch3rma_am_numbered(channel, channel->completed)->data_start;
        if (channel->data_head > tail && channel->data_head + needed > CH3RMA_RING_DATA_BYTES)
            channel->data_head = 0;
        if (channel->data_head <= tail && channel->data_head + needed > tail)
            return false;
    }
    outgoing->data_start = channel->data_head;
    outgoing->am.commands = channel->ring->data + channel->data_head;
    return true;
}

static bool place_in_buffer(struct ch3rma_channel *channel, struct ch3rma_outgoing *outgoing)
{
    if (channel->posted - channel->completed == CH3RMA_RING_SLOTS)
        return false;
    outgoing->buffer = ch3rma_net_am_get(channel->connection);
    if (outgoing->buffer == NULL)
        return false;
    outgoing->am.commands = outgoing->buffer->commands;
    outgoing->am.reply = outgoing->buffer->reply;
    channel->limit = CH3RMA_NET_AM_BYTES;
    return true;
}

static bool place(struct ch3rma_channel *channel, struct ch3rma_outgoing *outgoing)
{
    return channel->ring != NULL ? place_in_ring(channel, outgoing)
                                 : place_in_buffer(channel, outgoing);
}

ch3rma_status ch3rma_am_open(struct ch3rma_channel *channel, const struct ch3rma_am_target *to)
{
    (void)ch3rma_am_post(channel); /* an error fails the channel */
    struct ch3rma_outgoing *outgoing = ch3rma_am_numbered(channel, channel->posted);
    struct ch3rma_wait wait = {.scope = CH3RMA_WAIT_IN_OPERATION};
    while (!channel->failed && !place(channel, outgoing)) {
        ch3rma_wait_round(&wait);
        ch3rma_am_collect(channel);
        if (ch3rma_wait_has_stalled(&wait))
            ch3rma_wait_tell_stall(&wait,
                                   "answers, before it can send more to MPI_COMM_WORLD rank %d",
                                   channel->job_rank);
    }
    if (channel->failed)
        return ch3rma_channel_health(channel);
    const bool remote = channel->ring == NULL;
    outgoing->to = *to;
    outgoing->needs_agent = false;
    outgoing->status = NULL;
    outgoing->am.command_bytes = ch3rma_am_header_bytes(remote);
    outgoing->am.reply_bytes = 0;
    memcpy(outgoing->am.commands, &to->header, sizeof to->header);
    if (remote)
        memcpy(outgoing->am.commands + sizeof to->header, &to->secret, sizeof to->secret);
    channel->open = outgoing;
    return CH3RMA_OK;
}
