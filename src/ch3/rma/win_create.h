/* What the steps of a window's creation share. */
#ifndef CH3RMA_RMA_WIN_CREATE_H
#define CH3RMA_RMA_WIN_CREATE_H

#include "ch3/rma/window.h"

struct ch3rma_creation {
    const struct ch3rma_window_params *params;
    struct ch3rma_comm *comm; /* NULL if this rank has no context for the communicator */
    struct ch3rma_window *window;
    struct ch3rma_window_row mine;
    struct ch3rma_window_row *rows; /* everybody's, as last exchanged */
    struct ch3rma_block node_memory;
    char why_unpinned[CH3RMA_MESSAGE_BYTES];
};

/* The window takes over the block. */
static inline ch3rma_status ch3rma_creation_hold(const struct ch3rma_creation *creation,
                                                 ch3rma_status made,
                                                 const struct ch3rma_block *block)
{
    if (made == CH3RMA_OK)
        made = ch3rma_winlist_hold(&creation->window->exposure, &ch3rma_context.heap, *block);
    return ch3rma_or_decline(made);
}

/* ---- Allocated memory (win_memory.c) ----
 * A rank allocates its own part if it is small, or if the rank has no neighbours. The node's leader
 * allocates all other parts as one block, which each rank of the node maps once. */

ch3rma_status ch3rma_memory_allocate_own(struct ch3rma_creation *creation);

/* Whether a rank of any node waits for its leader. */
bool ch3rma_memory_needs_leader(const struct ch3rma_creation *creation);
ch3rma_status ch3rma_memory_allocate_for_node(struct ch3rma_creation *creation);

/* Sets the address of every target on this node, this rank's included. */
ch3rma_status ch3rma_memory_map_node(struct ch3rma_creation *creation);

#endif
