/* The route to another node's memory that leaves the target alone: RDMA WRITE and READ. */
#include "ch3/rma/transfer.h"

#include "ch3/rma/flags.h"
#include "ch3/rma/flush.h"

#include <stdlib.h>

enum {
    /* Blocks that are smaller on average go packed to the agent. */
    SMALLEST_BLOCKS = 2048,
    /* Smaller transfers to a dynamic window are not worth the round trip for a key. */
    SMALLEST_DYNAMIC = 64 << 10,
    CACHED_KEYS = 64,
};

struct cached_key {
    int rank;
    struct ch3rma_region_key region;
};

struct ch3rma_key_cache {
    struct cached_key entries[CACHED_KEYS];
    unsigned next_victim;
    uint64_t detaches; /* where the target's count is read to */
};

ch3rma_status ch3rma_rdma_block(struct ch3rma_link *link, enum ch3rma_kind kind, char *here,
                                struct ch3rma_remote_address there, uint64_t bytes)
{
    const ch3rma_status status = kind == CH3RMA_PUT
                                     ? ch3rma_net_write(link->connection, there, here, bytes)
                                     : ch3rma_net_read(link->connection, here, there, bytes);
    ch3rma_link_note_work(link);
    return ch3rma_link_checked(link, status);
}

static bool spans(const struct cached_key *entry, int rank, uint64_t low, uint64_t high)
{
    return entry->rank == rank && low >= entry->region.start &&
           high - entry->region.start <= entry->region.size;
}

/* One stale key would kill the connection that all windows share. A detach that the program has
 * ordered before this operation shows in the target's count, which is read without waking it. */
static ch3rma_status revalidate(struct ch3rma_window *window, struct cached_key *entry)
{
    struct ch3rma_link *link = ch3rma_link_of(window, entry->rank);
    const struct ch3rma_window_row *row = ch3rma_row_of(window, entry->rank);
    uint64_t *detaches = &window->keys->detaches;
    ch3rma_status status = CH3RMA_OK;
    *detaches = UINT64_MAX;
    if (row->flags_pinned)
        status = ch3rma_rdma_block(link, CH3RMA_GET, (char *)detaches,
                                   ch3rma_flag_place(row, CH3RMA_DETACH_FLAG), sizeof *detaches);
    if (status == CH3RMA_OK)
        status = ch3rma_await_answer(window, entry->rank, CH3RMA_SYNC_FLUSH);
    if (*detaches != entry->region.detaches)
        entry->region.size = 0;
    return status;
}

static ch3rma_status fetch_key(struct ch3rma_window *window, int rank, uint64_t address,
                               struct cached_key *entry)
{
    const struct ch3rma_addressee to = ch3rma_addressee_of(window, rank);
    const struct ch3rma_request request = {
        .kind = CH3RMA_REQUEST_REGION, .length = sizeof entry->region, .address = address};
    *entry = (struct cached_key){.rank = rank};
    const ch3rma_status status =
        ch3rma_link_send(ch3rma_link_of(window, rank), &to, request, &entry->region);
    return status != CH3RMA_OK ? status : ch3rma_await_answer(window, rank, CH3RMA_SYNC_FLUSH);
}

static ch3rma_status find_region_key(struct ch3rma_window *window,
                                     const struct ch3rma_transfer *transfer, uint32_t *key,
                                     bool *found)
{
    const int rank = transfer->rank;
    int64_t first = 0;
    int64_t end = 0;
    if (window->keys == NULL)
        window->keys = calloc(1, sizeof *window->keys);
    if (window->keys == NULL ||
        !ch3rma_layout_span(transfer->target.layout, transfer->target.count, &first, &end))
        return CH3RMA_OK;
    const uint64_t low = (uintptr_t)transfer->target.base + (uint64_t)first;
    const uint64_t high = (uintptr_t)transfer->target.base + (uint64_t)end;
    struct cached_key *entry = NULL;
    for (int k = 0; k < CACHED_KEYS && entry == NULL; k++)
        if (spans(&window->keys->entries[k], rank, low, high))
            entry = &window->keys->entries[k];
    ch3rma_status status = entry == NULL ? CH3RMA_OK : revalidate(window, entry);
    if (entry == NULL)
        entry = &window->keys->entries[window->keys->next_victim++ % CACHED_KEYS];
    if (status == CH3RMA_OK && !spans(entry, rank, low, high))
        status = fetch_key(window, rank, low, entry);
    *key = (uint32_t)entry->region.key;
    *found = low < high && spans(entry, rank, low, high);
    return status;
}

/* The remote side of a work request is one block; here that may be several. */
static ch3rma_status move_block(struct ch3rma_link *link, enum ch3rma_kind kind,
                                struct ch3rma_cursor *here, struct ch3rma_remote_address there,
                                uint64_t bytes)
{
    ch3rma_status status = CH3RMA_OK;
    struct ch3rma_run run;
    while (status == CH3RMA_OK && bytes > 0 && ch3rma_cursor_next(here, bytes, &run)) {
        for (uint64_t k = 0; status == CH3RMA_OK && k < run.count; k++) {
            char *block = ch3rma_displace(here->base, run.offset + (int64_t)k * run.stride);
            status = ch3rma_rdma_block(link, kind, block, there, run.length);
            there.address += run.length;
            bytes -= run.length;
        }
    }
    return status;
}

static ch3rma_status move_blocks(struct ch3rma_link *link, const struct ch3rma_transfer *transfer,
                                 const struct ch3rma_buffer *local, uint32_t key)
{
    struct ch3rma_cursor here;
    struct ch3rma_cursor there;
    struct ch3rma_run run;
    ch3rma_status status = CH3RMA_OK;
    ch3rma_cursor_start(&here, local);
    ch3rma_cursor_start(&there, &transfer->target);
    for (uint64_t left = transfer->bytes;
         status == CH3RMA_OK && left > 0 && ch3rma_cursor_next(&there, left, &run);
         left -= run.length * run.count) {
        for (uint64_t k = 0; status == CH3RMA_OK && k < run.count; k++) {
            const int64_t offset = run.offset + (int64_t)k * run.stride;
            const struct ch3rma_remote_address place = {(uintptr_t)there.base + (uint64_t)offset, key};
            status = move_block(link, transfer->kind, &here, place, run.length);
        }
    }
    return status;
}

ch3rma_status ch3rma_try_rdma(struct ch3rma_window *window, const struct ch3rma_transfer *transfer,
                              bool *done)
{
    const struct ch3rma_window_row *row = ch3rma_row_of(window, transfer->rank);
    const struct ch3rma_buffer *local = ch3rma_origin_of(transfer);
    const uint64_t blocks = ch3rma_block_count(local) + ch3rma_block_count(&transfer->target) - 1;
    if (blocks > 1 && transfer->bytes / blocks < SMALLEST_BLOCKS)
        return CH3RMA_OK;
    struct ch3rma_link *link = ch3rma_link_of(window, transfer->rank);
    uint32_t key = row->key;
    *done = row->pinned;
    ch3rma_status status = ch3rma_link_prepare(link);
    if (status == CH3RMA_OK && window->exposure.dynamic && transfer->bytes >= SMALLEST_DYNAMIC)
        status = find_region_key(window, transfer, &key, done);
    if (status != CH3RMA_OK || !*done)
        return status;
    ch3rma_count_route(window, CH3RMA_ROUTE_RDMA);
    return move_blocks(link, transfer, local, key);
}
