/* What the steps of a window's creation share. */
#ifndef CH3RMA_RMA_WIN_CREATE_H
#define CH3RMA_RMA_WIN_CREATE_H

#include "ch3/rma/exchange.h"
#include "ch3/rma/window.h"

/* From the best to the worst. */
enum ch3rma_row_state {
    CH3RMA_ROW_PREPARED,
    CH3RMA_ROW_FAILED,
    CH3RMA_ROW_DECLINED_BEFORE,
    CH3RMA_ROW_WITHOUT_CONTEXT,
    CH3RMA_ROW_FOR_HOST
};

/* What each rank tells the others. */
struct ch3rma_window_row {
    uint64_t address;
    uint64_t size;
    uint64_t flags_address;
    uint64_t absent_bytes; /* that pinning will add; 0 if it pins before the first exchange */
    /* Names of blocks, or 0. The last two come from a node's leader. */
    uint32_t memory_name, control_name, node_memory_name, table_name;
    uint32_t unit;
    uint32_t number;
    uint32_t key, flags_key;
    bool pinned, flags_pinned;
    bool noncontiguous;
    uint8_t alignment_bits;
    uint8_t state;
    bool allocates;
    bool refuses_nic_atomics;
    bool planned; /* if all ranks ask for what this one does, it has nothing left to allocate */
};

_Static_assert(sizeof(struct ch3rma_window_row) <= CH3RMA_ROW_WORDS * sizeof(uint64_t), "it fits");

/* Of all ranks' rows in one exchange. */
struct ch3rma_summary {
    enum ch3rma_row_state worst;
    bool needs_leader, pins_later, refuses_nic_atomics; /* some rank does */
    bool unplanned;     /* some rank has not planned, or they ask for different things */
    int first_unpinned; /* or negative */
    int neighbours;     /* whose rows have come */
};

struct ch3rma_creation {
    const struct ch3rma_window_params *params;
    struct ch3rma_exchange *exchange;
    struct ch3rma_comm *comm; /* NULL if this rank has no context for the communicator */
    struct ch3rma_window *window;
    uint64_t number; /* among this process's windows */
    struct ch3rma_promise promise;
    struct ch3rma_window_row mine;
    struct ch3rma_window_row *rows; /* of comm->neighbours, as last exchanged */
    struct ch3rma_summary all;
    struct ch3rma_block node_memory;
    uint64_t memory_left;
    bool lacks_memory;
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

/* ---- The exchange of rows (win_exchange.c) ---- */

/* Collective. Returns the worst of all ranks' states. If the host fails, `mine` becomes that. */
enum ch3rma_row_state ch3rma_creation_exchange(struct ch3rma_creation *creation,
                                               enum ch3rma_row_state own, ch3rma_status *mine);

/* ---- Pinning (win_pin.c), in a window that spans nodes and is not dynamic ---- */

/* Before the first exchange, and after it once the memory is exposed. */
void ch3rma_creation_pin_or_defer(struct ch3rma_creation *creation);
void ch3rma_creation_pin_deferred(struct ch3rma_creation *creation);

void ch3rma_creation_advise_on_pinning(const struct ch3rma_creation *creation);

/* ---- Allocated memory (win_memory.c) ----
 * A rank allocates its own part if it is small, or if the rank has no neighbours. The node's leader
 * allocates all other parts as one block, which each rank of the node maps once. */

ch3rma_status ch3rma_memory_allocate_own(struct ch3rma_creation *creation);

static inline bool ch3rma_waits_for_leader(const struct ch3rma_window_row *row)
{
    return row->allocates && row->size != 0 && row->address == 0;
}

/* Before the first exchange. Under the hint same_size a leader need not wait for it, which spares
 * the second. If the hint is wrong, that block goes unused. */
void ch3rma_memory_plan_ahead(struct ch3rma_creation *creation);
ch3rma_status ch3rma_memory_allocate_for_node(struct ch3rma_creation *creation);

/* Sets the address of every target on this node, this rank's included. */
ch3rma_status ch3rma_memory_map_node(struct ch3rma_creation *creation);

#endif
