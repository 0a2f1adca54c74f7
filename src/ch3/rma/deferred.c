#include "ch3/rma/deferred.h"

#include <stdlib.h>

enum { MOST_DEFERRED = 4096 }; /* in one window */

static void for_each_layout(const struct ch3rma_transfer *transfer,
                            void (*act)(struct ch3rma_layout *layout))
{
    if (transfer->source.layout != NULL)
        act(transfer->source.layout);
    if (transfer->result.layout != NULL)
        act(transfer->result.layout);
    act(transfer->target.layout);
}

static void append(struct ch3rma_deferred_queue *queue, struct ch3rma_deferred *entry)
{
    entry->next = NULL;
    if (queue->first == NULL)
        queue->first = entry;
    else
        queue->last->next = entry;
    queue->last = entry;
    queue->count++;
}

bool ch3rma_defer(struct ch3rma_window *window, const struct ch3rma_transfer *transfer)
{
    struct ch3rma_deferred *entry =
        window->deferred.count < MOST_DEFERRED ? malloc(sizeof *entry) : NULL;
    if (entry == NULL)
        return false;
    entry->transfer = *transfer;
    for_each_layout(transfer, ch3rma_layout_hold);
    append(&window->deferred, entry);
    window->targets[transfer->rank].deferred = true;
    return true;
}

static struct ch3rma_deferred_queue extract(struct ch3rma_window *window, int rank)
{
    struct ch3rma_deferred_queue taken = {0};
    if (!window->targets[rank].deferred)
        return taken;
    struct ch3rma_deferred *entry = window->deferred.first;
    window->deferred = taken;
    window->targets[rank].deferred = false;
    while (entry != NULL) {
        struct ch3rma_deferred *next = entry->next;
        append(entry->transfer.rank == rank ? &taken : &window->deferred, entry);
        entry = next;
    }
    return taken;
}

/* A wrong address among them must not cost the others their turn, so it is kept as a fault. */
static ch3rma_status dispatch_late(struct ch3rma_window *window,
                                   const struct ch3rma_transfer *transfer)
{
    const ch3rma_status status = ch3rma_dispatch(window, transfer);
    if (status != CH3RMA_ERR_RANGE)
        return status;
    if (!window->fault.pending)
        window->fault =
            (struct ch3rma_fault){.pending = true,
                                  .rank = transfer->rank,
                                  .address = (uintptr_t)ch3rma_first_byte(&transfer->target),
                                  .bytes = transfer->bytes};
    return CH3RMA_OK;
}

ch3rma_status ch3rma_open_target(struct ch3rma_window *window, int rank)
{
    struct ch3rma_deferred_queue taken = extract(window, rank);
    ch3rma_status status = CH3RMA_OK;
    for (const struct ch3rma_deferred *entry = taken.first; entry != NULL && status == CH3RMA_OK;
         entry = entry->next)
        status = dispatch_late(window, &entry->transfer);
    ch3rma_deferred_discard(&taken);
    window->targets[rank].open = true;
    return status;
}

void ch3rma_deferred_drop(struct ch3rma_window *window, int rank)
{
    struct ch3rma_deferred_queue taken = extract(window, rank);
    ch3rma_deferred_discard(&taken);
}

void ch3rma_deferred_discard(struct ch3rma_deferred_queue *queue)
{
    while (queue->first != NULL) {
        struct ch3rma_deferred *entry = queue->first;
        queue->first = entry->next;
        for_each_layout(&entry->transfer, ch3rma_layout_release);
        free(entry);
    }
    queue->count = 0;
}
