/* The route through the target's agent, for one short block. */
#ifndef CH3RMA_RMA_RELAY_H
#define CH3RMA_RMA_RELAY_H

#include "ch3/rma/window.h"

enum { CH3RMA_SHORT_BYTES = 512 };

/* `from` is NULL if the request carries nothing, `compare` unless it swaps, `result` unless it
 * fetches. Nothing is sent if it fails. */
static inline ch3rma_status ch3rma_relay_short(struct ch3rma_window *window, int rank,
                                               struct ch3rma_request request, const void *from,
                                               const void *compare, void *result)
{
    struct ch3rma_link *link = ch3rma_link_of(window, rank);
    const struct ch3rma_addressee to = ch3rma_addressee_of(window, rank);
    const uint32_t bytes = ch3rma_padded(request.length);
    ch3rma_status status = ch3rma_link_make_room(link, &to, sizeof request + 2 * bytes, bytes);
    if (status == CH3RMA_OK && result != NULL)
        status = ch3rma_sinks_add_block(&link->sinks, result, request.length);
    if (status != CH3RMA_OK)
        return status;
    char *operands = ch3rma_link_append(link, request, NULL);
    if (from != NULL)
        ch3rma_copy(operands, from, request.length);
    if (compare != NULL)
        ch3rma_copy(operands + request.length, compare, request.length);
    ch3rma_link_note_work(link);
    return CH3RMA_OK;
}

#endif
