/* The memory of a window, a control block or a table, which reads as zeros when it is new.
 *
 * A small shared block lies in its owner's heap. A large one is a file of its own, which goes when
 * the last process unmaps it: so it takes no more address space than its size, and its pages never
 * change under anybody's registration cache. Under the host lock. */
#ifndef CH3RMA_SHM_BLOCK_H
#define CH3RMA_SHM_BLOCK_H

#include "shm/heap.h"

enum ch3rma_block_kind {
    CH3RMA_BLOCK_NONE, /* or a part of a neighbour's heap: nothing to release */
    CH3RMA_BLOCK_HEAP,
    CH3RMA_BLOCK_FILE,
    CH3RMA_BLOCK_PRIVATE,
    CH3RMA_BLOCK_MALLOC,
};

struct ch3rma_block {
    char *start;
    uint64_t bytes;
    uint32_t name; /* by which a neighbour maps it; never 0 if it is shared */
    enum ch3rma_block_kind kind;
    bool keeps_descriptor;
};

enum ch3rma_sharing {
    CH3RMA_SHARE_NOT,
    CH3RMA_SHARE,         /* its owner releases it only when no neighbour uses it any more */
    CH3RMA_SHARE_AS_FILE, /* each process may use it until its own release */
};

/* `alignment` is a power of two, or 0; a block starts at least on a cache line. */
bool ch3rma_block_fits_heap(uint64_t bytes, uint64_t alignment);

ch3rma_status ch3rma_block_allocate(struct ch3rma_heap *heap, uint64_t bytes, uint64_t alignment,
                                    enum ch3rma_sharing sharing, struct ch3rma_block *block);

/* Maps a neighbour's block, until that calls ch3rma_block_seal. */
ch3rma_status ch3rma_block_map(struct ch3rma_segment *owner, uint32_t name, uint64_t bytes,
                               uint64_t alignment, struct ch3rma_block *block);

/* Once every neighbour has mapped it: closes its descriptor, if it has one. */
void ch3rma_block_seal(struct ch3rma_block *block);

void ch3rma_block_release(struct ch3rma_heap *heap, struct ch3rma_block *block);

/* For the part of a neighbour's heap that a window showed to the program: undoes what the program
 * may have done to it, and tells the host that the neighbour may replace its pages. */
void ch3rma_block_withdraw(const struct ch3rma_heap *heap, char *start, uint64_t bytes);

#endif
