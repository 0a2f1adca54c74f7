/* Builds layouts. Until it is finished, a layout's last run is one open block, which may still
 * grow; only when the next block does not touch it can it join the stride of the run before. */
#include "layout/layout.h"

#include "layout/cursor.h"
#include "util/bytes.h"
#include "util/compiler.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    SHORT_INT_DATA_BYTES = sizeof(short) + sizeof(int),
    MOST_RESERVED = 1024,
    SHORTEST_LIST = 8
};

ch3rma_status ch3rma_layout_begin(enum ch3rma_element element, int64_t extent,
                                  struct ch3rma_layout **layout)
{
    struct ch3rma_layout *made = malloc(sizeof *made);
    if (!made)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory to describe a datatype");
    *made = (struct ch3rma_layout){
        .extent = extent, .element = element, .whole = made, .references = 1};
    *layout = made;
    return CH3RMA_OK;
}

static int64_t last_block_offset(const struct ch3rma_run *run)
{
    return run->offset + (int64_t)(run->count - 1) * run->stride;
}

CH3RMA_INLINE void close_block(struct ch3rma_layout *layout)
{
    if (layout->run_count < 2)
        return;
    const struct ch3rma_run *block = &layout->runs[layout->run_count - 1];
    struct ch3rma_run *run = &layout->runs[layout->run_count - 2];
    const int64_t stride = block->offset - last_block_offset(run);
    if (block->length != run->length || (run->count > 1 && stride != run->stride))
        return;
    run->stride = stride;
    run->count++;
    layout->run_count--;
}

ch3rma_status ch3rma_layout_reserve(struct ch3rma_layout *layout, size_t blocks)
{
    /* Blocks may join into few runs, and a layout lasts. */
    const size_t capacity =
        ch3rma_min(ch3rma_max(blocks, 1), MOST_RESERVED) + 2 * layout->run_capacity;
    struct ch3rma_run *runs = reallocarray(layout->runs, capacity, sizeof *runs);
    if (!runs)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM,
                           "no memory to describe a datatype of over %" PRIu64 " blocks",
                           layout->blocks);
    layout->runs = runs;
    layout->run_capacity = capacity;
    return CH3RMA_OK;
}

/* False unless the size, and the distance between any two bytes, still fit an int64_t. */
CH3RMA_INLINE bool widen_bounds(struct ch3rma_layout *layout, int64_t offset, uint64_t length)
{
    int64_t end = 0;
    int64_t size = 0;
    int64_t width = 0;
    if (__builtin_add_overflow(offset, length, &end) ||
        __builtin_add_overflow(layout->size, length, &size))
        return false;
    if (layout->size == 0 || offset < layout->low)
        layout->low = offset;
    if (layout->size == 0 || end > layout->high)
        layout->high = end;
    layout->size = (uint64_t)size;
    return !__builtin_sub_overflow(layout->high, layout->low, &width);
}

static ch3rma_status beyond_addresses(int64_t offset, uint64_t length)
{
    return CH3RMA_FAIL(CH3RMA_ERR_TYPE,
                       "a datatype's block of %" PRIu64 " bytes at offset %" PRId64
                       " takes it beyond 64-bit addresses",
                       length, offset);
}

/* There is room for one more run. */
CH3RMA_INLINE void append(struct ch3rma_layout *layout, struct ch3rma_type_block block)
{
    if (layout->run_count > 0) {
        struct ch3rma_run *open = &layout->runs[layout->run_count - 1];
        if (open->offset + (int64_t)open->length == block.offset) {
            open->length += block.length;
            return;
        }
        close_block(layout);
    }
    layout->runs[layout->run_count++] =
        (struct ch3rma_run){.offset = block.offset, .length = block.length, .count = 1};
    layout->blocks++;
}

/* Whether the first few neither touch nor keep a stride, so that the others are unlikely to. */
static bool look_irregular(const struct ch3rma_type_block *blocks, size_t count)
{
    enum { SAMPLED = 8 };
    if (count < (size_t)2 * SAMPLED)
        return false;
    int joins = 0;
    for (const struct ch3rma_type_block *block = blocks + 2; block < blocks + 2 + SAMPLED;
         block++) {
        const uint64_t step = (uint64_t)block->offset - (uint64_t)block[-1].offset;
        joins += step == block[-1].length ||
                 (step == (uint64_t)block[-1].offset - (uint64_t)block[-2].offset &&
                  block->length == block[-1].length);
    }
    return joins <= SAMPLED / 4;
}

/* Gives each block a run of its own, several times as fast as looking for runs to join. False,
 * having added nothing, if a block is empty or its numbers are large enough to overflow. */
static bool append_unjoined(struct ch3rma_layout *layout, const struct ch3rma_type_block *blocks,
                            size_t count)
{
    struct ch3rma_run *runs = layout->runs + layout->run_count;
    const uint64_t small = UINT64_C(1) << 54;
    uint64_t magnitudes = 0; /* below `small` if each offset and length is */
    uint64_t size = layout->size;
    int64_t low = size == 0 ? INT64_MAX : layout->low;
    int64_t high = size == 0 ? INT64_MIN : layout->high;
    int64_t width = 0;
    for (size_t k = 0; k < count; k++) {
        const struct ch3rma_type_block block = blocks[k];
        const int64_t end = (int64_t)((uint64_t)block.offset + block.length);
        magnitudes |= (block.length - 1) | ((uint64_t)block.offset + small / 2);
        size += block.length;
        low = block.offset < low ? block.offset : low;
        high = end > high ? end : high;
        runs[k] = (struct ch3rma_run){.offset = block.offset, .length = block.length, .count = 1};
    }
    if (magnitudes >= small || size > INT64_MAX || __builtin_sub_overflow(high, low, &width))
        return false;
    layout->size = size;
    layout->low = low;
    layout->high = high;
    layout->run_count += count;
    layout->blocks += count;
    return true;
}

ch3rma_status ch3rma_layout_add_blocks(struct ch3rma_layout *layout,
                                       const struct ch3rma_type_block *blocks, size_t count)
{
    if (layout->run_capacity - layout->run_count < count) {
        const ch3rma_status status = ch3rma_layout_reserve(layout, count);
        if (status != CH3RMA_OK)
            return status;
    }
    if (look_irregular(blocks, count) && append_unjoined(layout, blocks, count))
        return CH3RMA_OK;
    struct ch3rma_layout growing = *layout; /* a copy can stay in registers */
    for (const struct ch3rma_type_block *block = blocks; block < blocks + count; block++) {
        if (block->length == 0)
            continue;
        if (!widen_bounds(&growing, block->offset, block->length))
            return beyond_addresses(block->offset, block->length);
        append(&growing, *block);
    }
    *layout = growing;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_layout_add(struct ch3rma_layout *layout, int64_t offset, uint64_t length)
{
    return ch3rma_layout_add_blocks(layout, &(struct ch3rma_type_block){offset, length},
                                    length != 0);
}

ch3rma_status ch3rma_layout_fill(struct ch3rma_layout *layout, struct ch3rma_run blocks)
{
    int64_t size = 0;
    int64_t last = 0;
    if (__builtin_mul_overflow(blocks.count, blocks.length, &size) ||
        __builtin_mul_overflow(blocks.count - 1, blocks.stride, &last) ||
        __builtin_add_overflow(last, blocks.offset, &last))
        return beyond_addresses(blocks.offset, blocks.length);
    if (blocks.count == 1 || blocks.stride == (int64_t)blocks.length)
        return ch3rma_layout_add(layout, blocks.offset, (uint64_t)size);
    const ch3rma_status status = ch3rma_layout_add(layout, blocks.offset, blocks.length);
    if (status != CH3RMA_OK)
        return status;
    if (!widen_bounds(layout, last, blocks.length))
        return beyond_addresses(last, blocks.length);
    layout->runs[0] = blocks;
    layout->blocks = blocks.count;
    layout->size = (uint64_t)size;
    return CH3RMA_OK;
}

static void measure_list(struct ch3rma_layout *layout)
{
    uint64_t shortest = UINT64_MAX;
    uint64_t longest = 0;
    for (size_t k = 0; k < layout->run_count; k++) {
        shortest = ch3rma_min(shortest, layout->runs[k].length);
        longest = ch3rma_max(longest, layout->runs[k].length);
    }
    layout->shortest = shortest;
    layout->longest = longest;
}

static void seal(struct ch3rma_layout *layout)
{
    close_block(layout);
    if (layout->run_count > SHORTEST_LIST && layout->blocks <= 2 * layout->run_count)
        measure_list(layout);
    layout->dense =
        layout->blocks == 0 || (layout->blocks == 1 && layout->extent == (int64_t)layout->size);
}

/* Every element starts at its short, so it is enough to find each sixth byte of the data. */
static ch3rma_status add_short_int_view(struct ch3rma_layout *layout)
{
    if (layout->size % SHORT_INT_DATA_BYTES != 0)
        return CH3RMA_FAIL(CH3RMA_ERR_TYPE, "%" PRIu64 " bytes are no whole number of %s",
                           layout->size, "MPI_SHORT_INT");
    ch3rma_status status = ch3rma_layout_begin(layout->element, layout->extent, &layout->whole);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_cursor cursor;
    struct ch3rma_run first_byte;
    ch3rma_cursor_start(&cursor, &(struct ch3rma_buffer){.count = 1, .layout = layout});
    while (ch3rma_cursor_next(&cursor, 1, &first_byte)) {
        status = ch3rma_layout_add(layout->whole, first_byte.offset,
                                   ch3rma_element_bytes[CH3RMA_ELEMENT_SHORT_INT]);
        if (status != CH3RMA_OK)
            return status;
        ch3rma_cursor_skip(&cursor, SHORT_INT_DATA_BYTES - 1);
    }
    seal(layout->whole);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_layout_finish(struct ch3rma_layout *layout)
{
    seal(layout);
    return layout->element == CH3RMA_ELEMENT_SHORT_INT ? add_short_int_view(layout) : CH3RMA_OK;
}

void ch3rma_layout_hold(struct ch3rma_layout *layout)
{
    layout->references++;
}

/* Returns the separate view that a freed layout held, if any. */
static struct ch3rma_layout *drop_reference(struct ch3rma_layout *layout)
{
    if (--layout->references > 0)
        return NULL;
    struct ch3rma_layout *view = layout->whole == layout ? NULL : layout->whole;
    free(layout->runs);
    free(layout);
    return view;
}

void ch3rma_layout_release(struct ch3rma_layout *layout)
{
    while (layout)
        layout = drop_reference(layout);
}

bool ch3rma_layout_span(const struct ch3rma_layout *layout, uint64_t count, int64_t *low,
                        int64_t *high)
{
    if (count == 0 || layout->size == 0) {
        *low = *high = 0;
        return true;
    }
    int64_t bytes = 0;
    int64_t last_item = 0;
    return !__builtin_mul_overflow(count, layout->size, &bytes) &&
           !__builtin_mul_overflow(count - 1, layout->extent, &last_item) &&
           !__builtin_add_overflow(layout->low, last_item < 0 ? last_item : 0, low) &&
           !__builtin_add_overflow(layout->high, last_item > 0 ? last_item : 0, high);
}
