/* Opens frames and hands them to the ring or the network. */
#include "agent/link.h"

#include "agent/agent.h"
#include "util/pace.h"
#include "util/stall.h"

#include <stdio.h>

/* On a node the two cores work on neighbouring frames at once. The first frames after a pause are
 * short, so that the target starts early; later ones are long, so that each costs little. */
enum { SHORTEST_RING_FRAME = 2048, LONGEST_RING_FRAME = 16384 };

ch3rma_status ch3rma_link_health(const struct ch3rma_link *link)
{
    if (!link->broken)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "lost rank %d of MPI_COMM_WORLD: %s", link->job_rank,
                       link->why_broken);
}

ch3rma_status ch3rma_link_break(struct ch3rma_link *link)
{
    if (link->broken)
        return ch3rma_link_health(link);
    link->broken = true;
    (void)snprintf(link->why_broken, sizeof link->why_broken, "%s", ch3rma_explanation());
    link->published += link->open != NULL;
    link->open = NULL;
    link->last_request = NULL;
    /* A connection that still works may yet answer into the buffers. */
    const bool returns_buffers = link->remote && ch3rma_net_health(link->connection) != CH3RMA_OK;
    for (; link->retired != link->published; link->retired++)
        if (returns_buffers)
            ch3rma_net_am_put(link->outgoing[link->retired % CH3RMA_RING_SLOTS].buffer);
    ch3rma_sinks_drop(&link->sinks);
    return ch3rma_link_health(link);
}

ch3rma_status ch3rma_link_publish(struct ch3rma_link *link)
{
    struct ch3rma_outgoing *outgoing = link->open;
    if (outgoing == NULL)
        return CH3RMA_OK;
    struct ch3rma_am *frame = &outgoing->frame;
    const uint64_t number = link->published++;
    link->open = NULL;
    link->last_request = NULL;
    if (frame->reply_bytes != 0)
        link->fetching_until = link->published;
    if (link->remote)
        return ch3rma_link_checked(link,
                                   ch3rma_net_am_send(link->connection, outgoing->buffer,
                                                         frame->command_bytes, frame->reply_bytes));
    ch3rma_ring_publish(link->ring, number, frame);
    /* One that went into its slot keeps a line too, so that every frame marks its place. */
    link->data_head += ch3rma_ring_reply_offset(frame->command_bytes) +
                       (uint32_t)ch3rma_round_up(frame->reply_bytes, CH3RMA_CACHE_LINE);
    return CH3RMA_OK;
}

/* Finds a stretch of the ring's data that no unanswered frame uses. */
static bool place_in_ring(struct ch3rma_link *link, struct ch3rma_outgoing *outgoing)
{
    const uint64_t waiting = link->published - link->retired;
    link->frame_limit = waiting == 0 ? SHORTEST_RING_FRAME
                                     : (uint32_t)ch3rma_min(2 * (uint64_t)link->frame_limit,
                                                                LONGEST_RING_FRAME);
    const uint32_t needed = 2 * link->frame_limit;
    if (waiting == 0) {
        link->data_head = 0;
    } else {
        const uint32_t tail = link->outgoing[link->retired % CH3RMA_RING_SLOTS].data_start;
        if (link->data_head > tail && link->data_head + needed > CH3RMA_RING_DATA_BYTES)
            link->data_head = 0;
        if (link->data_head <= tail && link->data_head + needed > tail)
            return false;
    }
    outgoing->data_start = link->data_head;
    outgoing->frame.commands = link->ring->data + link->data_head;
    return true;
}

static bool place_in_pool(struct ch3rma_link *link, struct ch3rma_outgoing *outgoing)
{
    outgoing->buffer = ch3rma_net_am_get();
    if (outgoing->buffer == NULL)
        return false;
    outgoing->frame.commands = outgoing->buffer->commands;
    outgoing->frame.reply = outgoing->buffer->reply;
    link->frame_limit = CH3RMA_NET_AM_BYTES;
    return true;
}

static bool place(struct ch3rma_link *link, struct ch3rma_outgoing *outgoing)
{
    if (link->published - link->retired == CH3RMA_RING_SLOTS)
        return false;
    return link->remote ? place_in_pool(link, outgoing) : place_in_ring(link, outgoing);
}

ch3rma_status ch3rma_link_open_frame(struct ch3rma_link *link, const struct ch3rma_addressee *to)
{
    ch3rma_status status = link->open != NULL ? ch3rma_link_publish(link) : CH3RMA_OK;
    if (status == CH3RMA_OK && (link->ring == NULL || link->broken))
        status = ch3rma_link_prepare(link);
    struct ch3rma_outgoing *outgoing = &link->outgoing[link->published % CH3RMA_RING_SLOTS];
    struct ch3rma_stall stall = {0};
    for (uint64_t round = 0; status == CH3RMA_OK && !place(link, outgoing); round++) {
        ch3rma_links_progress(round >= CH3RMA_EAGER_ROUNDS);
        ch3rma_agent_poll(false);
        ch3rma_pace(round);
        if (round >= CH3RMA_EAGER_ROUNDS && ch3rma_stall_is_due(&stall))
            ch3rma_stall_tell(&stall, "answers, before it can send more to MPI_COMM_WORLD rank %d",
                              link->job_rank);
        status = ch3rma_link_health(link);
    }
    if (status != CH3RMA_OK)
        return status;
    outgoing->to = *to;
    outgoing->needs_agent = false;
    outgoing->verdict = NULL;
    outgoing->frame.command_bytes = sizeof to->header;
    outgoing->frame.reply_bytes = 0;
    memcpy(outgoing->frame.commands, &to->header, sizeof to->header);
    link->open = outgoing;
    if (!link->busy)
        ch3rma_link_enlist(link, false);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_link_send(struct ch3rma_link *link, const struct ch3rma_addressee *to,
                               struct ch3rma_request request, void *answer)
{
    const uint32_t fetched = (uint32_t)ch3rma_fetched_bytes(&request, request.length);
    ch3rma_status status = ch3rma_link_make_room(link, to, sizeof request, ch3rma_padded(fetched));
    if (status == CH3RMA_OK && fetched != 0)
        status = ch3rma_sinks_add_block(&link->sinks, answer, fetched);
    if (status == CH3RMA_OK)
        (void)ch3rma_link_append(link, request, NULL);
    return status;
}
