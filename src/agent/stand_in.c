#include "agent/stand_in.h"

#include "shm/cma.h"
#include "util/settings.h"

/* The kernel pins pages anew for each block: past this many, waking the agent is quicker. */
enum { MOST_BLOCKS = 8 };

/* Fails without harm: puts and gets can be applied again. */
static bool move_frame(const struct ch3rma_link *link, const struct ch3rma_frame *frame)
{
    struct iovec here[MOST_BLOCKS];
    struct iovec there[MOST_BLOCKS];
    const bool writes = frame->reply_bytes == 0;
    const char *end = frame->requests + frame->request_bytes;
    char *reply = frame->reply;
    size_t count = 0;
    struct ch3rma_decoded decoded;
    for (char *at = frame->requests + sizeof(struct ch3rma_frame_header);
         ch3rma_decode(at, end, &decoded); at = decoded.next) {
        const struct ch3rma_request *request = &decoded.request;
        if (count == MOST_BLOCKS || writes != (request->kind == CH3RMA_REQUEST_PUT))
            return false;
        here[count] = (struct iovec){writes ? decoded.operands : reply, request->length};
        there[count++] = (struct iovec){ch3rma_pointer(request->address), request->length};
        reply += ch3rma_padded(decoded.fetched_bytes);
    }
    return ch3rma_cma_move(&link->segment, writes, here, there, count);
}

static bool may_use_cma(struct ch3rma_link *link)
{
    if (link->cma == CH3RMA_CMA_UNTRIED)
        link->cma = ch3rma_settings.cma && ch3rma_cma_reaches(&link->segment) ? CH3RMA_CMA_WORKS
                                                                              : CH3RMA_CMA_DENIED;
    return link->cma == CH3RMA_CMA_WORKS;
}

bool ch3rma_stand_in(struct ch3rma_link *link)
{
    struct ch3rma_ring *ring = link->ring;
    struct ch3rma_outgoing *oldest = &link->outgoing[link->retired % CH3RMA_RING_SLOTS];
    if (oldest->needs_agent || !may_use_cma(link) || !ch3rma_ring_begin_serving(ring))
        return false;
    /* One frame only: the rank may be back before the next, and is quicker. */
    const bool unanswered = ch3rma_ring_verdict(ring, link->retired) == CH3RMA_VERDICT_NONE;
    const bool served = unanswered && move_frame(link, &oldest->frame);
    if (served)
        ch3rma_ring_answer(ring, CH3RMA_VERDICT_DONE);
    ch3rma_ring_end_serving(ring);
    oldest->needs_agent = true;
    return served || !unanswered;
}
