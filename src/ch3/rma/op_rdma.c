/* Puts and gets as RDMA WRITE and READ, which leave the target's CPU alone. */
#include "ch3/rma/op_transport.h"

#include "ch3/rma/sync.h"
#include "dreg/dreg.h"

#include <stdlib.h>

enum { CACHED_KEYS = 64, LONGEST_COPIED = 16 << 10 };

struct cached_key {
    int rank;
    struct ch3rma_region_key region;
};

struct ch3rma_key_cache {
    struct cached_key entries[CACHED_KEYS];
    unsigned next_victim;
};

static ch3rma_status move_block(struct ch3rma_channel *channel, enum ch3rma_kind kind, char *here,
                                uint64_t address, const struct ch3rma_rdma_keys *keys,
                                uint64_t bytes)
{
    struct ch3rma_connection *connection = channel->connection;
    const struct ch3rma_remote_address there = {address, keys->first_rail};
    return ch3rma_channel_check(
        channel, kind == CH3RMA_PUT
                     ? ch3rma_net_write_striped(connection, there, &keys->further, here, bytes)
                     : ch3rma_net_read_striped(connection, here, there, &keys->further, bytes));
}

/* ---- The keys that are not in the table ---- */

static bool spans(const struct cached_key *entry, int rank, uint64_t low, uint64_t high)
{
    return entry->rank == rank && low >= entry->region.start &&
           high - entry->region.start <= entry->region.size;
}

/* One stale key would kill the connection that all windows share. A detach that the program has
 * ordered before this operation shows in the target's count, which is read without waking it. */
static ch3rma_status revalidate(struct ch3rma_window *window, struct cached_key *key)
{
    const struct ch3rma_table_row *row = &window->table[key->rank];
    uint64_t detaches = UINT64_MAX;
    ch3rma_status status = CH3RMA_OK;
    struct ch3rma_channel *channel = &ch3rma_ep_of(window, key->rank)->channel;
    const struct ch3rma_remote_address count = ch3rma_flag_address(
        (struct ch3rma_remote_address){row->address, row->key}, CH3RMA_DETACH_FLAG);
    if (row->pinned)
        status = ch3rma_channel_check(
            channel, ch3rma_net_read(channel->connection, &detaches, count, sizeof detaches));
    if (status == CH3RMA_OK)
        status = ch3rma_await_replies(window, key->rank);
    if (detaches != key->region.detaches)
        key->region.size = 0;
    return status;
}

static ch3rma_status fetch_key(struct ch3rma_window *window, uint64_t address,
                               struct cached_key *key)
{
    const struct ch3rma_command command = {
        .kind = CH3RMA_COMMAND_REGION_KEY, .length = sizeof key->region, .address = address};
    ch3rma_status status = CH3RMA_OK;
    do {
        status = ch3rma_send_command(window, key->rank, command, &key->region);
        if (status == CH3RMA_OK)
            status = ch3rma_await_replies(window, key->rank);
    } while (status == CH3RMA_OK && key->region.ask_again);
    return status;
}

/* It works on a copy of the entry, which other threads may replace while this one waits. */
ch3rma_status ch3rma_find_region_key(struct ch3rma_window *window,
                                     const struct ch3rma_operation *op,
                                     struct ch3rma_rdma_keys *keys, bool *found)
{
    int64_t first = 0;
    int64_t end = (int64_t)op->bytes;
    if (window->keys == NULL)
        window->keys = calloc(1, sizeof *window->keys);
    if (window->keys == NULL ||
        (!ch3rma_is_contiguous(op) &&
         !ch3rma_layout_span(op->target.layout, op->target.count, &first, &end)))
        return CH3RMA_OK;
    const uint64_t low = (uintptr_t)op->target.base + (uint64_t)first;
    const uint64_t high = (uintptr_t)op->target.base + (uint64_t)end;
    struct cached_key *entries = window->keys->entries;
    unsigned index = 0;
    while (index < CACHED_KEYS && !spans(&entries[index], op->rank, low, high))
        index++;
    struct cached_key entry = {.rank = op->rank};
    ch3rma_status status = CH3RMA_OK;
    if (index == CACHED_KEYS) {
        index = window->keys->next_victim++ % CACHED_KEYS;
    } else {
        entry = entries[index];
        status = revalidate(window, &entry);
    }
    if (status == CH3RMA_OK && !spans(&entry, op->rank, low, high))
        status = fetch_key(window, low, &entry);
    entries[index] = entry;
    *keys = (struct ch3rma_rdma_keys){entry.region.key, entry.region.rail_keys};
    *found = low < high && spans(&entry, op->rank, low, high);
    return status;
}

ch3rma_status ch3rma_find_rail_keys(struct ch3rma_window *window, int rank,
                                    struct ch3rma_rail_keys *keys)
{
    struct ch3rma_remote_target *remote = ch3rma_remote_of(window, rank);
    if (!remote->has_rail_keys &&
        ch3rma_net_has_rails(ch3rma_ep_of(window, rank)->channel.connection)) {
        struct cached_key entry = {.rank = rank};
        const ch3rma_status status = fetch_key(window, 0, &entry);
        if (status != CH3RMA_OK)
            return status;
        remote->rail_keys = entry.region.rail_keys;
        remote->has_rail_keys = true;
    }
    *keys = remote->rail_keys;
    return CH3RMA_OK;
}

/* ---- Transfers ---- */

/* The remote side of a work request is one block; here that may be several. */
static ch3rma_status move_to_block(struct ch3rma_channel *channel, enum ch3rma_kind kind,
                                   struct ch3rma_cursor *here, uint64_t there,
                                   const struct ch3rma_rdma_keys *keys, uint64_t bytes)
{
    ch3rma_status status = CH3RMA_OK;
    struct ch3rma_run run;
    while (status == CH3RMA_OK && bytes > 0 && ch3rma_cursor_next(here, bytes, &run)) {
        for (uint64_t k = 0; status == CH3RMA_OK && k < run.count; k++) {
            char *block = ch3rma_displace(here->base, run.offset + (int64_t)k * run.stride);
            status = move_block(channel, kind, block, there, keys, run.length);
            there += run.length;
            bytes -= run.length;
        }
    }
    return status;
}

static ch3rma_status move_all(struct ch3rma_channel *channel, const struct ch3rma_operation *op,
                              const struct ch3rma_rdma_keys *keys)
{
    if (ch3rma_is_contiguous(op))
        return move_block(channel, op->kind, ch3rma_origin_of(op)->base, (uintptr_t)op->target.base,
                          keys, op->bytes);
    struct ch3rma_cursor here;
    struct ch3rma_cursor there;
    struct ch3rma_run run;
    ch3rma_status status = CH3RMA_OK;
    ch3rma_cursor_start(&here, ch3rma_origin_of(op));
    ch3rma_cursor_start(&there, &op->target);
    for (uint64_t left = op->bytes;
         status == CH3RMA_OK && left > 0 && ch3rma_cursor_next(&there, left, &run);
         left -= run.length * run.count) {
        for (uint64_t k = 0; status == CH3RMA_OK && k < run.count; k++) {
            const int64_t offset = run.offset + (int64_t)k * run.stride;
            const uint64_t block = (uintptr_t)there.base + (uint64_t)offset;
            status = move_to_block(channel, op->kind, &here, block, keys, run.length);
        }
    }
    return status;
}

/* A program that still uses a window has not freed its memory, so that needs no watching now. */
ch3rma_status ch3rma_op_by_rdma(struct ch3rma_window *window, const struct ch3rma_operation *op,
                                const struct ch3rma_rdma_keys *keys)
{
    struct ch3rma_pin *own = op->bytes > LONGEST_COPIED ? window->exposure.memory_pin : NULL;
    ch3rma_dreg_trust(own);
    const ch3rma_status status = move_all(&ch3rma_ep_of(window, op->rank)->channel, op, keys);
    ch3rma_dreg_distrust(own);
    return status;
}
