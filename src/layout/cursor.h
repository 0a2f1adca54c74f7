/* Walks the data of a buffer in type-map order. */
#ifndef CH3RMA_LAYOUT_CURSOR_H
#define CH3RMA_LAYOUT_CURSOR_H

#include "layout/layout.h"

/* A plain value: a copy walks on from the same place. It does not hold its layout. */
struct ch3rma_cursor {
    char *base;
    const struct ch3rma_layout *layout;
    uint64_t items_left;
    int64_t item_offset;
    size_t next_run;
    struct ch3rma_run rest; /* what is left of the current run */
    uint64_t used;          /* bytes of its first block already walked */
};

/* base + offset, which C leaves undefined when the base is MPI_BOTTOM. */
static inline char *ch3rma_displace(const char *base, int64_t offset)
{
    return (char *)((uintptr_t)base + (uintptr_t)offset);
}

void ch3rma_cursor_start(struct ch3rma_cursor *cursor, const struct ch3rma_buffer *buffer);

/* A cursor over one block. */
void ch3rma_cursor_start_block(struct ch3rma_cursor *cursor, char *base, uint64_t bytes);

/* Takes the longest next run of at most `limit` (> 0) bytes: whole blocks, or a part of one. Its
 * offset counts from `base`. Items that continue one stride come as one run. False at the end. */
bool ch3rma_cursor_next(struct ch3rma_cursor *cursor, uint64_t limit, struct ch3rma_run *run);

struct ch3rma_listed_block {
    uint32_t offset, length;
};

/* Takes the next blocks, `most` of them and `*bytes` at most, and sets `*bytes` to their sum. Their
 * offsets count from `low`, which lies less than 4 GiB before any. Returns how many. */
uint32_t ch3rma_cursor_list(struct ch3rma_cursor *cursor, uintptr_t low,
                            struct ch3rma_listed_block *list, uint32_t most, uint64_t *bytes);

/* Each of these moves its cursors on by `bytes`, which they must have left. */
void ch3rma_cursor_skip(struct ch3rma_cursor *cursor, uint64_t bytes);
void ch3rma_cursor_pack(struct ch3rma_cursor *from, char *to, uint64_t bytes,
                        ch3rma_kernel *kernel);
void ch3rma_cursor_unpack(struct ch3rma_cursor *to, const char *from, uint64_t bytes,
                          ch3rma_kernel *kernel);
void ch3rma_cursor_transfer(struct ch3rma_cursor *to, struct ch3rma_cursor *from, uint64_t bytes,
                            ch3rma_kernel *kernel);

#endif
