#include "ep/cma.h"

#include "agent/agent.h"
#include "shm/cma.h"
#include "util/clock.h"

/* The kernel pins pages anew for each block: past this many, waking the agent is quicker. */
enum { MOST_BLOCKS = 8 };

/* The kernel writes all or none of a block that lies in one page, of which this is the least size.
 */
enum { PAGE_BYTES = 4096 };

enum { MOST_SKIPPED_WAITS = 24 };

bool ch3rma_ep_has_cma(struct ch3rma_ep *ep)
{
    if (ep->cma == CH3RMA_CMA_UNTRIED)
        ep->cma = ch3rma_cma_reaches(&ep->segment) ? CH3RMA_CMA_WORKS : CH3RMA_CMA_DENIED;
    return ep->cma == CH3RMA_CMA_WORKS;
}

bool ch3rma_ep_neighbour_is_sending(const struct ch3rma_ep *ep)
{
    return ch3rma_agent_has_am_from(ep->segment.name.process);
}

/* One block, which the origin knows to be in the window. */
static bool is_plain(const struct ch3rma_am_target *to, const struct ch3rma_command *command,
                     enum ch3rma_command_kind kind)
{
    return command->kind == kind && (command->flags & ~CH3RMA_COMMAND_HAS_REQUEST) == 0 &&
           (to->regions == NULL ||
            ch3rma_region_list_covers(to->regions, command->address, command->length));
}

/* One accumulate or atomic, under the target's accumulate lock, as its agent would apply it. */
static bool update(const struct ch3rma_ep *ep, const struct ch3rma_outgoing *outgoing,
                   const struct ch3rma_decoded *decoded)
{
    const struct ch3rma_command *command = &decoded->command;
    const pid_t process = ep->segment.name.process;
    const size_t bytes = command->length;
    char data[PAGE_BYTES];
    if (command->address % PAGE_BYTES + bytes > PAGE_BYTES ||
        !is_plain(&outgoing->to, command, command->kind) ||
        !ch3rma_acc_lock_try(outgoing->to.acc_lock))
        return false;
    bool done = ch3rma_cma_move_block(process, false, (uintptr_t)data, command->address, bytes);
    if (done)
        memcpy(outgoing->am.reply, data, decoded->fetched_bytes);
    const bool swaps = command->kind == CH3RMA_COMMAND_SWAP;
    if (done && (swaps ? memcmp(data, decoded->operands + bytes, bytes) == 0
                       : command->op != CH3RMA_OP_NO_OP)) {
        ch3rma_kernel *kernel =
            swaps ? ch3rma_copy_blocks : ch3rma_kernels[command->op][command->element];
        kernel(data, 0, decoded->operands, 0, bytes, 1);
        done = ch3rma_cma_move_block(process, true, (uintptr_t)data, command->address, bytes);
    }
    ch3rma_acc_lock_release(outgoing->to.acc_lock);
    return done;
}

/* Gives up without harm: an update is the only command of its AM, and puts and gets can be applied
 * again. */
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
        if (command->kind >= CH3RMA_COMMAND_ACCUMULATE && command->kind <= CH3RMA_COMMAND_SWAP)
            return count == 0 && decoded.next == end && update(ep, outgoing, &decoded)
                       ? CH3RMA_AM_DONE
                       : CH3RMA_AM_PENDING;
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

static bool apply_oldest(struct ch3rma_ep *ep, uint64_t *took)
{
    struct ch3rma_ring *ring = ep->ring;
    const uint64_t number = ep->channel.completed;
    struct ch3rma_outgoing *oldest = ch3rma_am_numbered(&ep->channel, number);
    if (oldest->needs_agent || !ch3rma_ep_has_cma(ep) || !ch3rma_ring_begin_serving(ring))
        return false;
    const uint64_t began = ch3rma_now();
    /* One AM only: the rank may be back before the next, and is quicker. */
    enum ch3rma_am_status status = ch3rma_ring_status(ring, number);
    if (status == CH3RMA_AM_PENDING && (status = apply(ep, oldest)) != CH3RMA_AM_PENDING)
        ch3rma_ring_reply(ring, status);
    ch3rma_ring_end_serving(ring);
    oldest->needs_agent = true;
    if (status == CH3RMA_AM_PENDING)
        return false;
    *took = ch3rma_now() - began;
    ch3rma_patience_note_cma(&ep->patience, *took);
    return true;
}

/* A wait that finds the neighbour away costs several times what one that finds it there saves. So
 * the number of flushes that do not wait rises quickly, and halves at each one that does. */
bool ch3rma_ep_apply_by_cma(struct ch3rma_ep *ep)
{
    uint64_t took = 0;
    if (!apply_oldest(ep, &took))
        return false;
    ep->waits_skipped = ch3rma_min(4 * ep->waits_skipped + 2, MOST_SKIPPED_WAITS);
    ep->waits_to_skip = ep->waits_skipped;
    return true;
}

static void skip_wait(struct ch3rma_ep *ep)
{
    const struct ch3rma_channel *channel = &ep->channel;
    if (ch3rma_ep_neighbour_is_sending(ep)) {
        ep->waits_to_skip = ep->waits_skipped = 0;
    } else if (--ep->waits_to_skip == 0) {
        ep->waits_skipped /= 2;
        ep->waits_to_skip = ep->waits_skipped;
    } else if (channel->completed + 1 == channel->posted) {
        uint64_t took = 0;
        (void)apply_oldest(ep, &took); /* if not, the flush waits */
        ep->detour += took;
    }
}

static uint32_t ams_exchanged(const struct ch3rma_ep *ep)
{
    return (uint32_t)(ep->channel.completed + ch3rma_agent_ring_traffic());
}

void ch3rma_ep_begin_flush(struct ch3rma_ep *ep)
{
    if (ch3rma_patience_is_tried(&ep->patience))
        ch3rma_patience_begin(&ep->patience, ch3rma_now(), ams_exchanged(ep));
    if (ep->patience.limit != 0)
        ep->waits_to_skip = ep->waits_skipped = 0;
    else if (ep->waits_to_skip != 0)
        skip_wait(ep);
}

void ch3rma_ep_end_flush(struct ch3rma_ep *ep)
{
    ch3rma_patience_end(&ep->patience, ch3rma_now(), ams_exchanged(ep));
}
