/* Pins a window that spans nodes. What is not pinned is served through the agent.
 *
 * Pinning makes every page resident, where the program may only ever touch a few. So a window with
 * absent pages is pinned after the first exchange, if they fit what the node had left before any of
 * its ranks began. */
#include "ch3/rma/win_create.h"

#include "dreg/dreg.h"
#include "util/memory_left.h"

#include <inttypes.h>

enum { SPARED_PART = 8 }; /* of what is left */

static void pin(struct ch3rma_creation *creation, ch3rma_status status)
{
    struct ch3rma_exposure *exposure = &creation->window->exposure;
    if (ch3rma_context.memcheck)
        status = CH3RMA_FAIL(CH3RMA_DECLINED, "a memory checker would not see RDMA");
    if (status == CH3RMA_OK)
        status = ch3rma_winlist_pin_memory(exposure, &creation->mine.key);
    creation->mine.pinned = status == CH3RMA_OK;
    memcpy(creation->why_unpinned, ch3rma_explanation(), sizeof creation->why_unpinned);
    if (creation->params->flavor == CH3RMA_FLAVOR_ALLOCATE)
        ch3rma_dreg_trust(exposure->memory_pin); /* only MPI_Win_free unmaps it */
}

void ch3rma_creation_pin_or_defer(struct ch3rma_creation *creation)
{
    struct ch3rma_window_row *mine = &creation->mine;
    mine->absent_bytes = ch3rma_waits_for_leader(mine)
                             ? mine->size
                             : ch3rma_memory_absent(ch3rma_pointer(mine->address), mine->size);
    if (mine->absent_bytes == 0)
        pin(creation, CH3RMA_OK);
    else
        creation->memory_left = ch3rma_memory_left();
}

/* The node's other ranks may be doing the same on other communicators. */
void ch3rma_creation_pin_deferred(struct ch3rma_creation *creation)
{
    const uint64_t own = creation->mine.absent_bytes;
    const uint64_t left = creation->memory_left - creation->memory_left / SPARED_PART;
    if (own == 0)
        return;
    uint64_t mean = 0;
    for (int k = 0; k < creation->comm->neighbour_count; k++)
        mean += creation->rows[k].absent_bytes / (uint64_t)creation->comm->neighbour_count;
    creation->lacks_memory = !ch3rma_memory_fits_share(ch3rma_min(own, mean), left);
    pin(creation, creation->lacks_memory
                      ? CH3RMA_FAIL(CH3RMA_DECLINED,
                                    "the node's ranks have only %" PRIu64 " bytes of memory left",
                                    creation->memory_left)
                      : CH3RMA_OK);
}

void ch3rma_creation_advise_on_pinning(const struct ch3rma_creation *creation)
{
    const struct ch3rma_window *window = creation->window;
    if (window->tally != NULL && !creation->mine.pinned)
        window->tally->unpinned_bytes = creation->mine.size;
    if (creation->all.first_unpinned < 0 || ch3rma_context.advised_on_pinning)
        return;
    ch3rma_context.advised_on_pinning = true;
    if (creation->all.first_unpinned == creation->comm->rank && !ch3rma_context.memcheck)
        ch3rma_say("a window of %" PRIu64 " bytes cannot be pinned (%s), so its data is copied: %s "
                   "for full speed",
                   creation->mine.size, creation->why_unpinned,
                   creation->lacks_memory ? "give the job more memory"
                                          : "raise ulimit -l or CH3RMA_PIN_LIMIT");
}
