/* This process's own segment, and the blocks that are cut from its heap. For the application's
 * threads, one at a time. */
#ifndef CH3RMA_SHM_ARENA_H
#define CH3RMA_SHM_ARENA_H

#include "shm/segment.h"

struct ch3rma_block {
    char *start;     /* aligned as asked, and at least to a cache line */
    uint64_t offset; /* of `start` */
    uint64_t first_offset;
    int size_class;
};

extern struct ch3rma_segment ch3rma_arena;

/* Does nothing if it is open. */
ch3rma_status ch3rma_arena_open(uint32_t neighbours);
void ch3rma_arena_close(void);

/* The memory is not cleared, and not yet placed on a NUMA node. */
ch3rma_status ch3rma_arena_allocate(uint64_t bytes, uint64_t alignment,
                                    struct ch3rma_block **block);
void ch3rma_arena_free(struct ch3rma_block *block);

#endif
