#include "layout/cursor.h"

#include "layout/columns.h"
#include "layout/list.h"
#include "util/bytes.h"
#include "util/compiler.h"

/* Between two sides that both have short blocks, of different lengths, data goes through a stage:
 * two kernel calls for many blocks cost less than one call for each. */
enum { STAGE_BYTES = 4096, STAGED_BLOCK_BYTES = 64, STAGED_BLOCKS = 8 };

/* Unsigned, because the step past the last block or item may wrap. */
static inline int64_t stepped(int64_t offset, uint64_t steps, int64_t stride)
{
    return (int64_t)((uint64_t)offset + steps * (uint64_t)stride);
}

static inline void start_run(struct ch3rma_cursor *cursor, char *base, struct ch3rma_run run)
{
    cursor->base = base;
    cursor->layout = NULL;
    cursor->items_left = 0;
    cursor->item_offset = 0;
    cursor->next_run = 0;
    cursor->rest = run;
    cursor->used = 0;
}

/* All the items as one run; false if they do not make one. */
static inline bool join_items(const struct ch3rma_layout *layout, uint64_t items,
                              struct ch3rma_run *run)
{
    if (layout->dense) {
        const uint64_t bytes = layout->size * items;
        *run = (struct ch3rma_run){.offset = layout->low, .length = bytes, .count = bytes > 0};
        return true;
    }
    if (layout->run_count != 1)
        return false;
    *run = layout->runs[0];
    if (run->count == 1)
        run->stride = layout->extent;
    else if (items != 1 && stepped(0, run->count, run->stride) != layout->extent)
        return false;
    run->count *= items;
    return true;
}

void ch3rma_cursor_start(struct ch3rma_cursor *cursor, const struct ch3rma_buffer *buffer)
{
    struct ch3rma_run run = {0};
    if (buffer->count == 0 || join_items(buffer->layout, buffer->count, &run)) {
        start_run(cursor, buffer->base, run);
    } else {
        start_run(cursor, buffer->base, (struct ch3rma_run){0});
        cursor->items_left = buffer->count;
    }
    cursor->layout = buffer->layout;
}

void ch3rma_cursor_start_block(struct ch3rma_cursor *cursor, char *base, uint64_t bytes)
{
    start_run(cursor, base, (struct ch3rma_run){.length = bytes, .count = bytes > 0});
}

/* Makes sure that `rest` has a block; false at the end. */
static inline bool refill(struct ch3rma_cursor *cursor)
{
    if (cursor->rest.count > 0)
        return true;
    if (cursor->items_left == 0)
        return false;
    const struct ch3rma_layout *layout = cursor->layout;
    cursor->rest = layout->runs[cursor->next_run];
    cursor->rest.offset += cursor->item_offset;
    if (++cursor->next_run == layout->run_count) {
        cursor->next_run = 0;
        cursor->items_left--;
        cursor->item_offset = stepped(cursor->item_offset, 1, layout->extent);
    }
    return true;
}

static inline char *position(const struct ch3rma_cursor *cursor)
{
    return ch3rma_displace(cursor->base, cursor->rest.offset + (int64_t)cursor->used);
}

static inline uint64_t left_in_block(const struct ch3rma_cursor *cursor)
{
    return cursor->rest.length - cursor->used;
}

/* How many whole blocks lie next within `limit` bytes. Divides only if the run is cut short. */
static inline uint64_t blocks_within(const struct ch3rma_cursor *cursor, uint64_t limit)
{
    const struct ch3rma_run *rest = &cursor->rest;
    if (cursor->used > 0 || limit < rest->length)
        return 0;
    return rest->count * rest->length <= limit ? rest->count : limit / rest->length;
}

static inline void pass_blocks(struct ch3rma_cursor *cursor, uint64_t blocks)
{
    cursor->rest.offset = stepped(cursor->rest.offset, blocks, cursor->rest.stride);
    cursor->rest.count -= blocks;
}

/* No further than the end of the block. */
static inline void pass_bytes(struct ch3rma_cursor *cursor, uint64_t bytes)
{
    cursor->used += bytes;
    if (cursor->used == cursor->rest.length) {
        cursor->used = 0;
        pass_blocks(cursor, 1);
    }
}

__attribute__((always_inline)) static inline bool take(struct ch3rma_cursor *cursor, uint64_t limit,
                                                       struct ch3rma_run *run)
{
    if (!refill(cursor))
        return false;
    const uint64_t blocks = blocks_within(cursor, limit);
    run->offset = cursor->rest.offset + (int64_t)cursor->used;
    run->stride = cursor->rest.stride;
    if (blocks > 0) {
        run->length = cursor->rest.length;
        run->count = blocks;
        pass_blocks(cursor, blocks);
    } else {
        run->length = ch3rma_min(left_in_block(cursor), limit);
        run->count = 1;
        pass_bytes(cursor, run->length);
    }
    return true;
}

bool ch3rma_cursor_next(struct ch3rma_cursor *cursor, uint64_t limit, struct ch3rma_run *run)
{
    return take(cursor, limit, run);
}

/* Between two runs: takes those that are one block each, short of the item's last. */
static uint32_t list_single_blocks(struct ch3rma_cursor *cursor, uintptr_t low,
                                   struct ch3rma_listed_block *list, uint32_t most, uint64_t *left)
{
    const struct ch3rma_layout *layout = cursor->layout;
    const struct ch3rma_run *runs = layout->runs + cursor->next_run;
    const uint64_t item = (uintptr_t)cursor->base + (uint64_t)cursor->item_offset - low;
    const uint64_t limit = ch3rma_min(most, layout->run_count - 1 - cursor->next_run);
    uint64_t bytes = *left;
    uint32_t count = 0;
    for (; count < limit && runs[count].count == 1 && runs[count].length < bytes; count++) {
        const uint64_t length = runs[count].length;
        list[count] = (struct ch3rma_listed_block){(uint32_t)(item + (uint64_t)runs[count].offset),
                                                   (uint32_t)length};
        bytes -= length;
    }
    cursor->next_run += count;
    *left = bytes;
    return count;
}

uint32_t ch3rma_cursor_list(struct ch3rma_cursor *cursor, uintptr_t low,
                            struct ch3rma_listed_block *list, uint32_t most, uint64_t *bytes)
{
    struct ch3rma_cursor walker = *cursor; /* a copy can stay in registers */
    uint64_t left = *bytes;
    uint32_t count = 0;
    for (; count < most && left > 0 && refill(&walker); count++) {
        const uint64_t length = ch3rma_min(left_in_block(&walker), left);
        list[count].offset = (uint32_t)((uintptr_t)position(&walker) - low);
        list[count].length = (uint32_t)length;
        pass_bytes(&walker, length);
        left -= length;
        if (walker.rest.count == 0 && walker.items_left != 0)
            count += list_single_blocks(&walker, low, list + count + 1, most - count - 1, &left);
    }
    *cursor = walker;
    *bytes -= left;
    return count;
}

/* Passes whole items at once if the cursor is between two; returns the bytes still to pass. */
static uint64_t skip_items(struct ch3rma_cursor *cursor, uint64_t bytes)
{
    if (cursor->rest.count > 0 || cursor->next_run > 0 || cursor->items_left == 0)
        return bytes;
    const uint64_t items = ch3rma_min(bytes / cursor->layout->size, cursor->items_left);
    cursor->items_left -= items;
    cursor->item_offset = stepped(cursor->item_offset, items, cursor->layout->extent);
    return bytes - items * cursor->layout->size;
}

void ch3rma_cursor_skip(struct ch3rma_cursor *cursor, uint64_t bytes)
{
    struct ch3rma_run run;
    bytes = skip_items(cursor, bytes);
    while (bytes > 0 && take(cursor, bytes, &run))
        bytes = skip_items(cursor, bytes - run.length * run.count);
}

/* Between a buffer's blocks and packed bytes; `packs` is a constant. */
CH3RMA_INLINE void apply(ch3rma_kernel *kernel, bool packs, char *blocks, ptrdiff_t stride,
                         char *packed, ptrdiff_t packed_stride, size_t length, size_t count)
{
    if (packs)
        kernel(packed, packed_stride, blocks, stride, length, count);
    else
        kernel(blocks, stride, packed, packed_stride, length, count);
}

/* An irregular type is mostly runs of one or two short blocks, which are not worth a call to copy.
 */
CH3RMA_INLINE void apply_to_run(ch3rma_kernel *kernel, bool packs, char *first,
                                const struct ch3rma_run *run, char *packed)
{
    const size_t length = run->length;
    if (kernel != ch3rma_copy_blocks || run->count > 2) {
        apply(kernel, packs, first, run->stride, packed, (ptrdiff_t)length, length, run->count);
        return;
    }
    char *second = run->count == 2 ? first + run->stride : NULL;
    ch3rma_copy(packs ? packed : first, packs ? first : packed, length);
    if (second != NULL)
        ch3rma_copy(packs ? packed + length : second, packs ? second : packed + length, length);
}

/* Moves whole items, if the cursor is between two, and returns their bytes. */
CH3RMA_INLINE uint64_t move_items(struct ch3rma_cursor *cursor, char *packed, uint64_t bytes,
                                  ch3rma_kernel *kernel, bool packs)
{
    const struct ch3rma_layout *layout = cursor->layout;
    if (cursor->rest.count > 0 || cursor->next_run > 0 || cursor->items_left == 0 ||
        bytes < layout->size)
        return 0;
    char *item = ch3rma_displace(cursor->base, cursor->item_offset);
    const struct ch3rma_run *run = layout->runs;
    uint64_t items = 1;
    if (ch3rma_has_columns(layout) && cursor->items_left >= CH3RMA_NARROWEST_TILE &&
        bytes / CH3RMA_NARROWEST_TILE >= layout->size) {
        items =
            ch3rma_min(ch3rma_min(cursor->items_left, bytes / layout->size), CH3RMA_WIDEST_TILE);
        items -= items % CH3RMA_NARROWEST_TILE;
        ch3rma_move_tile(layout, item, items, packed, kernel, packs);
    } else if (kernel != ch3rma_copy_blocks || !ch3rma_copy_list(layout, item, packed, packs)) {
        for (const struct ch3rma_run *end = run + layout->run_count; run < end; run++) {
            apply_to_run(kernel, packs, ch3rma_displace(item, run->offset), run, packed);
            packed += run->length * run->count;
        }
    }
    cursor->items_left -= items;
    cursor->item_offset = stepped(cursor->item_offset, items, layout->extent);
    return items * layout->size;
}

CH3RMA_INLINE void move_packed(struct ch3rma_cursor *cursor, char *packed, uint64_t bytes,
                               ch3rma_kernel *kernel, bool packs)
{
    struct ch3rma_run run;
    for (uint64_t moved = 0; bytes > 0; packed += moved, bytes -= moved) {
        moved = move_items(cursor, packed, bytes, kernel, packs);
        if (moved != 0)
            continue;
        if (!take(cursor, bytes, &run))
            return;
        apply(kernel, packs, ch3rma_displace(cursor->base, run.offset), run.stride, packed,
              (ptrdiff_t)run.length, run.length, run.count);
        moved = run.length * run.count;
    }
}

void ch3rma_cursor_pack(struct ch3rma_cursor *from, char *to, uint64_t bytes, ch3rma_kernel *kernel)
{
    move_packed(from, to, bytes, kernel, true);
}

void ch3rma_cursor_unpack(struct ch3rma_cursor *to, const char *from, uint64_t bytes,
                          ch3rma_kernel *kernel)
{
    move_packed(to, (char *)from, bytes, kernel, false);
}

static inline bool has_short_blocks(const struct ch3rma_cursor *cursor)
{
    return cursor->rest.length <= STAGED_BLOCK_BYTES && cursor->rest.count >= STAGED_BLOCKS;
}

/* Ends on a block of the destination or on the limit, so that it splits no element. */
__attribute__((noinline)) static uint64_t move_through_stage(struct ch3rma_cursor *to,
                                                             struct ch3rma_cursor *from,
                                                             uint64_t limit, ch3rma_kernel *kernel)
{
    _Alignas(64) char stage[STAGE_BYTES];
    const uint64_t blocks = ch3rma_min(to->rest.count, STAGE_BYTES / to->rest.length);
    const uint64_t bytes = ch3rma_min(blocks * to->rest.length - to->used, limit);
    ch3rma_cursor_pack(from, stage, bytes, ch3rma_copy_blocks);
    ch3rma_cursor_unpack(to, stage, bytes, kernel);
    return bytes;
}

/* Moves as much as one pairing of the two sides allows, and returns how much that was. */
static inline uint64_t move_some(struct ch3rma_cursor *to, struct ch3rma_cursor *from,
                                 uint64_t limit, ch3rma_kernel *kernel)
{
    char *destination = position(to);
    char *source = position(from);
    const uint64_t length = to->rest.length;
    if (length == from->rest.length) {
        const uint64_t blocks = ch3rma_min(blocks_within(to, limit), blocks_within(from, limit));
        if (blocks > 0) {
            kernel(destination, to->rest.stride, source, from->rest.stride, length, blocks);
            pass_blocks(to, blocks);
            pass_blocks(from, blocks);
            return blocks * length;
        }
    }
    if (has_short_blocks(to) && has_short_blocks(from))
        return move_through_stage(to, from, limit, kernel);

    /* The side with more left in its block is a plain buffer to the other. */
    const bool source_is_longer = left_in_block(from) >= left_in_block(to);
    struct ch3rma_cursor *longer = source_is_longer ? from : to;
    const uint64_t bytes = ch3rma_min(left_in_block(longer), limit);
    pass_bytes(longer, bytes);
    if (source_is_longer)
        ch3rma_cursor_unpack(to, source, bytes, kernel);
    else
        ch3rma_cursor_pack(from, destination, bytes, kernel);
    return bytes;
}

void ch3rma_cursor_transfer(struct ch3rma_cursor *to, struct ch3rma_cursor *from, uint64_t bytes,
                            ch3rma_kernel *kernel)
{
    /* One side is most often a plain buffer. */
    if (from->rest.count == 1 && left_in_block(from) >= bytes) {
        ch3rma_cursor_unpack(to, position(from), bytes, kernel);
        pass_bytes(from, bytes);
        return;
    }
    if (to->rest.count == 1 && left_in_block(to) >= bytes) {
        ch3rma_cursor_pack(from, position(to), bytes, kernel);
        pass_bytes(to, bytes);
        return;
    }
    while (bytes > 0 && refill(to) && refill(from))
        bytes -= move_some(to, from, bytes, kernel);
}
