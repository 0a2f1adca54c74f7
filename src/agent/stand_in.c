#include "agent/stand_in.h"

#include "shm/cma.h"

/* The kernel pins pages anew for each block: past this many, waking the agent is quicker. */
enum { MOST_BLOCKS = 8 };

bool ch3rma_link_has_cma(struct ch3rma_link *link)
{
    if (link->cma == CH3RMA_CMA_UNTRIED)
        link->cma = ch3rma_cma_reaches(&link->segment) ? CH3RMA_CMA_WORKS : CH3RMA_CMA_DENIED;
    return link->cma == CH3RMA_CMA_WORKS;
}

/* One block, which the origin knows to be in the window. */
static bool is_plain(const struct ch3rma_addressee *to, const struct ch3rma_request *request,
                     enum ch3rma_request_kind kind)
{
    return request->kind == kind && request->flags == 0 &&
           (to->regions == NULL ||
            ch3rma_region_list_covers(to->regions, request->address, request->length));
}

/* Gives up without harm: puts and gets can be applied again. */
static enum ch3rma_am_status serve(const struct ch3rma_link *link,
                                 const struct ch3rma_outgoing *outgoing)
{
    struct iovec here[MOST_BLOCKS];
    struct iovec there[MOST_BLOCKS];
    const struct ch3rma_am *frame = &outgoing->frame;
    const bool writes = frame->reply_bytes == 0;
    const char *end = frame->commands + frame->command_bytes;
    char *reply = frame->reply;
    size_t count = 0;
    struct ch3rma_decoded decoded;
    for (char *at = frame->commands + sizeof outgoing->to.header; ch3rma_decode(at, end, &decoded);
         at = decoded.next) {
        const struct ch3rma_request *request = &decoded.request;
        if (request->kind == CH3RMA_REQUEST_PULL || request->kind == CH3RMA_REQUEST_PUSH)
            return CH3RMA_AM_REFUSED;
        if (count == MOST_BLOCKS ||
            !is_plain(&outgoing->to, request, writes ? CH3RMA_REQUEST_PUT : CH3RMA_REQUEST_GET))
            return CH3RMA_AM_PENDING;
        here[count] = (struct iovec){writes ? decoded.operands : reply, request->length};
        there[count++] = (struct iovec){ch3rma_pointer(request->address), request->length};
        reply += ch3rma_padded(decoded.fetched_bytes);
    }
    return ch3rma_cma_move(link->segment.name.process, writes, here, there, count)
               ? CH3RMA_AM_DONE
               : CH3RMA_AM_PENDING;
}

bool ch3rma_stand_in(struct ch3rma_link *link)
{
    struct ch3rma_ring *ring = link->ring;
    struct ch3rma_outgoing *oldest = &link->outgoing[link->retired % CH3RMA_RING_SLOTS];
    if (oldest->needs_agent || !ch3rma_link_has_cma(link) || !ch3rma_ring_begin_serving(ring))
        return false;
    /* One frame only: the rank may be back before the next, and is quicker. */
    enum ch3rma_am_status verdict = ch3rma_ring_verdict(ring, link->retired);
    if (verdict == CH3RMA_AM_PENDING && (verdict = serve(link, oldest)) != CH3RMA_AM_PENDING)
        ch3rma_ring_answer(ring, verdict);
    ch3rma_ring_end_serving(ring);
    oldest->needs_agent = true;
    return verdict != CH3RMA_AM_PENDING;
}
