/* A datatype, flattened once into strided runs. */
#ifndef CH3RMA_LAYOUT_LAYOUT_H
#define CH3RMA_LAYOUT_LAYOUT_H

#include "layout/kernel.h"
#include "util/status.h"

/* `count` blocks of `length` bytes, `stride` apart. Neither length nor count is 0. */
struct ch3rma_run {
    int64_t offset;
    uint64_t length;
    uint64_t count;
    int64_t stride;
};

enum { CH3RMA_MOST_BLOCKS_AT_ONCE = 256 };

/* At most that many blocks, as MPI's constructors give them. Lengths and indices count units. */
struct ch3rma_block_list {
    size_t count;
    const int *lengths;
    size_t length_step; /* 0 if all have the first length; otherwise 1 */
    const int *indices; /* or NULL, and then */
    const intptr_t *addresses;
    const uint8_t *units; /* bytes, for each block; or NULL, and then */
    uint8_t unit;
};

/* Only the application's threads, one at a time, use layouts. */
struct ch3rma_layout {
    uint64_t size;              /* bytes of data in one item */
    int64_t extent;             /* from one item to the next */
    int64_t low;                /* the first byte that one item touches */
    int64_t high;               /* one past the last */
    uint64_t blocks;            /* in one item */
    bool dense;                 /* any number of items are one block that starts at `low` */
    uint64_t shortest, longest; /* of its blocks, if it has many short runs; otherwise 0 */
    enum ch3rma_element element;
    /* The view for reductions, in which no block splits an element. It is the layout itself,
     * except for SHORT_INT, where each element's padding counts as data. */
    struct ch3rma_layout *whole;
    size_t references;
    size_t run_count, run_capacity;
    struct ch3rma_run *runs;
};

/* `count` items at `base`, which may be MPI_BOTTOM. */
struct ch3rma_buffer {
    char *base;
    uint64_t count;
    struct ch3rma_layout *layout;
};

/* Starts an empty layout with one reference. Add its blocks in type-map order, then finish it.
 * After a failure, release it. */
ch3rma_status ch3rma_layout_begin(enum ch3rma_element element, int64_t extent,
                                  struct ch3rma_layout **layout);
ch3rma_status ch3rma_layout_add(struct ch3rma_layout *layout, int64_t offset, uint64_t length);
ch3rma_status ch3rma_layout_add_list(struct ch3rma_layout *layout,
                                     const struct ch3rma_block_list *list);
ch3rma_status ch3rma_layout_finish(struct ch3rma_layout *layout);

/* Makes room for this many more blocks, up to a bound, so that adding them seldom reallocates. */
ch3rma_status ch3rma_layout_reserve(struct ch3rma_layout *layout, size_t blocks);

/* In place of adding them, gives an empty layout all its blocks at once. */
ch3rma_status ch3rma_layout_fill(struct ch3rma_layout *layout, struct ch3rma_run blocks);

void ch3rma_layout_hold(struct ch3rma_layout *layout);
void ch3rma_layout_release(struct ch3rma_layout *layout);

/* The bytes [low, high) that `count` items touch; false if that, or their size, overflows. */
bool ch3rma_layout_span(const struct ch3rma_layout *layout, uint64_t count, int64_t *low,
                        int64_t *high);

#endif
