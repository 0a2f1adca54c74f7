/* Copies many short blocks at irregular places. */
#ifndef CH3RMA_LAYOUT_LIST_H
#define CH3RMA_LAYOUT_LIST_H

#include "layout/cursor.h"

#include <string.h>

/* Between one item and its packed bytes. False, having done nothing, for another kind of layout. */
bool ch3rma_copy_list(const struct ch3rma_layout *layout, char *item, char *packed, bool packs);

struct ch3rma_listed_blocks {
    const char *list; /* of struct ch3rma_listed_block */
    uint64_t count;
    uint64_t shortest, longest;
};

static inline struct ch3rma_listed_block ch3rma_listed_block_at(const char *list, uint64_t k)
{
    struct ch3rma_listed_block block;
    memcpy(&block, list + k * sizeof block, sizeof block);
    return block;
}

/* The same for any blocks, whose offsets count from `base`. */
void ch3rma_copy_listed(const struct ch3rma_listed_blocks *blocks, char *base, char *packed,
                        bool packs);

#endif
