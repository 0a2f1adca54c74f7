#include "ep/cma.h"

#include "shm/cma.h"

/* The kernel pins pages anew for each block: past this many, waking the agent is quicker. */
enum { MOST_BLOCKS = 8 };

bool ch3rma_ep_has_cma(struct ch3rma_ep *ep)
{
    if (ep->cma == CH3RMA_CMA_UNTRIED)
        ep->cma = ch3rma_cma_reaches(&ep->segment) ? CH3RMA_CMA_WORKS : CH3RMA_CMA_DENIED;
    return ep->cma == CH3RMA_CMA_WORKS;
}

/* One block, which the origin knows to be in the window. */
static bool is_plain(const struct ch3rma_am_target *to, const struct ch3rma_command *command,
                     enum ch3rma_command_kind kind)
{
    return command->kind == kind && (command->flags & ~CH3RMA_COMMAND_HAS_REQUEST) == 0 &&
           (to->regions == NULL ||
            ch3rma_region_list_covers(to->regions, command->address, command->length));
}

/* Gives up without harm: puts and gets can be applied again. */
static enum ch3rma_am_status apply(const struct ch3rma_ep *ep,
                                   const struct ch3rma_outgoing *outgoing)
{
    struct iovec here[MOST_BLOCKS];
    struct iovec there[MOST_BLOCKS];
    const struct ch3rma_am *am = &outgoing->am;
    const bool writes = am->reply_bytes == 0;
    const char *end = am->commands + am->command_bytes;
    char *reply = am->reply;
    size_t count = 0;
    struct ch3rma_decoded decoded;
    for (char *at = am->commands + ch3rma_am_header_bytes(false); ch3rma_decode(at, end, &decoded);
         at = decoded.next) {
        const struct ch3rma_command *command = &decoded.command;
        if (command->kind == CH3RMA_COMMAND_PULL || command->kind == CH3RMA_COMMAND_PUSH)
            return CH3RMA_AM_REFUSED;
        if (count == MOST_BLOCKS ||
            !is_plain(&outgoing->to, command, writes ? CH3RMA_COMMAND_PUT : CH3RMA_COMMAND_GET))
            return CH3RMA_AM_PENDING;
        here[count] = (struct iovec){writes ? decoded.operands : reply, command->length};
        there[count++] = (struct iovec){ch3rma_pointer(command->address), command->length};
        reply += ch3rma_padded(decoded.fetched_bytes);
    }
    return ch3rma_cma_move(ep->segment.name.process, writes, here, there, count)
               ? CH3RMA_AM_DONE
               : CH3RMA_AM_PENDING;
}

bool ch3rma_ep_apply_by_cma(struct ch3rma_ep *ep)
{
    struct ch3rma_ring *ring = ep->ring;
    const uint64_t number = ep->channel.completed;
    struct ch3rma_outgoing *oldest = ch3rma_am_numbered(&ep->channel, number);
    if (oldest->needs_agent || !ch3rma_ep_has_cma(ep) || !ch3rma_ring_begin_serving(ring))
        return false;
    /* One AM only: the rank may be back before the next, and is quicker. */
    enum ch3rma_am_status status = ch3rma_ring_status(ring, number);
    if (status == CH3RMA_AM_PENDING && (status = apply(ep, oldest)) != CH3RMA_AM_PENDING)
        ch3rma_ring_reply(ring, status);
    ch3rma_ring_end_serving(ring);
    oldest->needs_agent = true;
    return status != CH3RMA_AM_PENDING;
}
