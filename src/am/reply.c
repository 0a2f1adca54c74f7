/* Takes the replies to a channel's active messages, and delivers what they fetched. */
#include "am/channel.h"

#include "util/memcheck.h"

#include <inttypes.h>
#include <stdlib.h>

ch3rma_status ch3rma_am_expect_block(struct ch3rma_channel *channel, void *to, uint64_t bytes,
                                     bool *failed)
{
    struct ch3rma_destination *destination = *channel->spare_destinations;
    if (destination != NULL)
        *channel->spare_destinations = destination->next;
    else
        destination = malloc(sizeof *destination);
    if (destination == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for a pending fetch");
    destination->next = NULL;
    destination->bytes_left = bytes;
    destination->failed = failed;
    destination->block = to;
    destination->layout = NULL;
    if (channel->first_destination == NULL)
        channel->first_destination = destination;
    else
        channel->last_destination->next = destination;
    channel->last_destination = destination;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_am_expect_buffer(struct ch3rma_channel *channel,
                                      const struct ch3rma_buffer *to, uint64_t bytes,
                                      ch3rma_kernel *copy, bool *failed)
{
    const ch3rma_status status = ch3rma_am_expect_block(channel, NULL, bytes, failed);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_destination *destination = channel->last_destination;
    destination->layout = to->layout;
    destination->copy = copy;
    ch3rma_layout_hold(to->layout);
    ch3rma_cursor_start(&destination->cursor, to);
    return CH3RMA_OK;
}

static void drop_first_destination(struct ch3rma_channel *channel)
{
    struct ch3rma_destination *destination = channel->first_destination;
    if (destination->layout != NULL)
        ch3rma_layout_release(destination->layout);
    channel->first_destination = destination->next;
    destination->next = *channel->spare_destinations;
    *channel->spare_destinations = destination;
}

void ch3rma_am_drop_destinations(struct ch3rma_channel *channel)
{
    while (channel->first_destination != NULL)
        drop_first_destination(channel);
}

/* Gives the first destination what one command fetched; NULL leaves that part as it is. */
static void fill_destination(struct ch3rma_channel *channel, const char *from, uint64_t bytes)
{
    struct ch3rma_destination *destination = channel->first_destination;
    if (destination->layout == NULL) {
        if (from != NULL)
            ch3rma_copy(destination->block, from, bytes);
        destination->block += bytes;
    } else if (from != NULL) {
        ch3rma_cursor_unpack(&destination->cursor, from, bytes, destination->copy);
    } else {
        ch3rma_cursor_skip(&destination->cursor, bytes);
    }
    destination->bytes_left -= bytes;
    if (destination->bytes_left == 0)
        drop_first_destination(channel);
}

static void record_failure(struct ch3rma_channel *channel, const struct ch3rma_am_target *to,
                           const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    if (decoded->fetched_bytes != 0 && channel->first_destination->failed != NULL)
        *channel->first_destination->failed = true;
    /* A command that was skipped only repeats the failure of its check. */
    if (command->flags & CH3RMA_COMMAND_IF_CHECKED)
        return;
    ch3rma_explain("an earlier operation was not applied: %" PRIu64 " bytes at address %#" PRIx64
                   " are not attached at target %d",
                   command->length * decoded->blocks.count, command->address, to->rank);
    ch3rma_fault_record(command->flags & CH3RMA_COMMAND_HAS_REQUEST ? &to->faults->request
                                                                    : &to->faults->operation,
                        CH3RMA_ERR_RANGE);
}

/* The commands say how the reply divides. */
static void deliver(struct ch3rma_channel *channel, const struct ch3rma_outgoing *outgoing,
                    enum ch3rma_am_status status)
{
    const struct ch3rma_am *am = &outgoing->am;
    const struct ch3rma_destination *first = channel->first_destination;
    if (channel->memcheck)
        ch3rma_memcheck_received(am->reply, am->reply_bytes);
    if (status == CH3RMA_AM_DONE && first->layout == NULL &&
        ch3rma_round_up(first->bytes_left, sizeof(uint64_t)) == am->reply_bytes) {
        fill_destination(channel, am->reply, first->bytes_left);
        return;
    }
    const bool applied = status == CH3RMA_AM_DONE || status == CH3RMA_AM_FAULT;
    const char *end = am->commands + am->command_bytes;
    const char *reply = am->reply;
    struct ch3rma_decoded decoded;
    ch3rma_prefetch(reply, am->reply_bytes);
    for (char *at = am->commands + ch3rma_am_header_bytes(channel->ring == NULL);
         ch3rma_decode(at, end, &decoded); at = decoded.next) {
        const bool failed = (decoded.command.flags & CH3RMA_COMMAND_FAILED) != 0;
        if (failed)
            record_failure(channel, &outgoing->to, &decoded);
        if (decoded.fetched_bytes != 0)
            fill_destination(channel, applied && !failed ? reply : NULL, decoded.fetched_bytes);
        reply += ch3rma_padded(decoded.fetched_bytes);
    }
}

void ch3rma_am_collect(struct ch3rma_channel *channel)
{
    while (channel->completed != channel->posted) {
        const struct ch3rma_outgoing *outgoing = ch3rma_am_numbered(channel, channel->completed);
        const enum ch3rma_am_status status =
            channel->ring != NULL ? ch3rma_ring_status(channel->ring, channel->completed)
                                  : ch3rma_net_am_status(outgoing->buffer);
        if (status == CH3RMA_AM_PENDING)
            return;
        if (status >= CH3RMA_AM_MALFORMED) {
            ch3rma_explain("its agent could not apply a request");
            (void)ch3rma_channel_fail(channel); /* whoever waits finds that */
            return;
        }
        if (outgoing->am.reply_bytes != 0 || status == CH3RMA_AM_FAULT)
            deliver(channel, outgoing, status);
        if (outgoing->status != NULL)
            *outgoing->status = status;
        if (channel->ring == NULL)
            ch3rma_net_am_put(outgoing->buffer);
        channel->completed++;
    }
}
