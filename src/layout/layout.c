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

struct block {
    int64_t offset;
    uint64_t length;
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
CH3RMA_INLINE void append(struct ch3rma_layout *layout, struct block block)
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

CH3RMA_INLINE struct block block_of(const struct ch3rma_block_list *list, size_t k)
{
    const int64_t unit = list->units != NULL ? list->units[k] : list->unit;
    return (struct block){list->indices != NULL ? list->indices[k] * unit : list->addresses[k],
                          (uint64_t)(list->lengths[k * list->length_step] * unit)};
}

/* Whether the first few neither touch nor keep a stride, so that the others are unlikely to. */
static bool looks_irregular(const struct ch3rma_block_list *list)
{
    enum { SAMPLED = 8 };
    if (list->count < (size_t)2 * SAMPLED)
        return false;
    int joins = 0;
    uint64_t last_step = 0;
    struct block last = block_of(list, 0);
    for (size_t k = 1; k <= SAMPLED; k++) {
        const struct block block = block_of(list, k);
        const uint64_t step = (uint64_t)block.offset - (uint64_t)last.offset;
        joins += step == last.length || (step == last_step && block.length == last.length);
        last_step = step;
        last = block;
    }
    return joins <= SAMPLED / 4;
}

/* Gives each block a run of its own, several times as fast as looking for runs to join. False,
 * having added nothing, if a block is empty or its numbers are large enough to overflow. */
CH3RMA_INLINE bool append_unjoined_as(struct ch3rma_layout *layout, struct ch3rma_block_list list,
                                      size_t length_step, const uint8_t *units)
{
    struct ch3rma_run *runs = layout->runs + layout->run_count;
    const int64_t small = INT64_C(1) << 54;
    const bool empty = layout->size == 0;
    uint64_t size = layout->size;
    uint64_t shortest = UINT64_MAX;
    uint64_t longest = 0;
    int64_t low = empty ? INT64_MAX : layout->low;
    int64_t high = empty ? INT64_MIN : layout->high;
    bool wraps = false;
    list.length_step = length_step;
    list.units = units;
    for (size_t k = 0; k < list.count; k++) {
        const struct block block = block_of(&list, k);
        int64_t end = 0;
        wraps |= __builtin_add_overflow(block.offset, (int64_t)block.length, &end) &&
                 list.indices == NULL; /* ints are too small for that */
        size += block.length;
        shortest = ch3rma_min(shortest, block.length);
        longest = ch3rma_max(longest, block.length);
        low = block.offset < low ? block.offset : low;
        high = end > high ? end : high;
        runs[k] = (struct ch3rma_run){.offset = block.offset, .length = block.length, .count = 1};
    }
    if (wraps || shortest == 0 || longest > (uint64_t)small || size > INT64_MAX || low < -small ||
        high > small)
        return false;
    if (empty || layout->shortest != 0) {
        layout->shortest = empty ? shortest : ch3rma_min(layout->shortest, shortest);
        layout->longest = ch3rma_max(layout->longest, longest);
    }
    layout->size = size;
    layout->low = low;
    layout->high = high;
    layout->run_count += list.count;
    layout->blocks += list.count;
    return true;
}

/* With constants, each copy of the loop loses the loads and comparisons that it does not need. */
static bool append_unjoined(struct ch3rma_layout *layout, const struct ch3rma_block_list *list)
{
    if (list->units != NULL)
        return append_unjoined_as(layout, *list, list->length_step, list->units);
    if (list->indices != NULL && list->length_step == 0) /* here the loop knows both */
        return append_unjoined_as(layout, *list, 0, NULL);
    return list->length_step == 0 ? append_unjoined_as(layout, *list, 0, NULL)
                                  : append_unjoined_as(layout, *list, 1, NULL);
}

CH3RMA_INLINE ch3rma_status append_joined(struct ch3rma_layout *layout, struct block block)
{
    if (block.length == 0)
        return CH3RMA_OK;
    if (!widen_bounds(layout, block.offset, block.length))
        return beyond_addresses(block.offset, block.length);
    layout->shortest = 0;
    append(layout, block);
    return CH3RMA_OK;
}

static ch3rma_status make_room(struct ch3rma_layout *layout, size_t blocks)
{
    return layout->run_capacity - layout->run_count < blocks ? ch3rma_layout_reserve(layout, blocks)
                                                             : CH3RMA_OK;
}

ch3rma_status ch3rma_layout_add_list(struct ch3rma_layout *layout,
                                     const struct ch3rma_block_list *list)
{
    ch3rma_status status = make_room(layout, list->count);
    if (status != CH3RMA_OK || (looks_irregular(list) && append_unjoined(layout, list)))
        return status;
    struct ch3rma_layout growing = *layout; /* a copy can stay in registers */
    for (size_t k = 0; k < list->count && status == CH3RMA_OK; k++)
        status = append_joined(&growing, block_of(list, k));
    *layout = growing;
    return status;
}

ch3rma_status ch3rma_layout_add(struct ch3rma_layout *layout, int64_t offset, uint64_t length)
{
    const ch3rma_status status = make_room(layout, length != 0);
    return status != CH3RMA_OK ? status : append_joined(layout, (struct block){offset, length});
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
    if (layout->run_count <= SHORTEST_LIST || layout->blocks > 2 * layout->run_count)
        layout->shortest = layout->longest = 0;
    else if (layout->shortest == 0) /* it is known already if no blocks were joined */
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
