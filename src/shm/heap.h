/* Small blocks of whole pages in this process's segment. Neighbours keep its chunks mapped, so a
 * window that needs no more than this is made and freed without a system call. Under the host lock.
 */
#ifndef CH3RMA_SHM_HEAP_H
#define CH3RMA_SHM_HEAP_H

#include "shm/segment.h"

enum { CH3RMA_HEAP_BLOCK_BYTES = 65536 }; /* the largest */

struct ch3rma_chunk;

struct ch3rma_heap {
    struct ch3rma_segment segment;
    uint64_t first_position; /* of the chunks, which lie end to end */
    /* Told before pages that the program has seen are replaced. */
    void (*invalidate)(const void *start, size_t bytes);
    struct ch3rma_chunk *chunks;
    size_t chunk_count;
    size_t first_with_room; /* no earlier chunk has a free page */
    size_t quarantined_pages;
    size_t idle_pages; /* free, but still resident */
};

/* Creates the segment, with `reserved` bytes in front of the chunks. */
ch3rma_status ch3rma_heap_open(struct ch3rma_heap *heap, uint64_t reserved,
                               void (*invalidate)(const void *start, size_t bytes));
void ch3rma_heap_close(struct ch3rma_heap *heap, bool keep_chunks);

/* Its pages read as zeros, and are writable. */
ch3rma_status ch3rma_heap_allocate(struct ch3rma_heap *heap, uint64_t bytes, char **start,
                                   uint64_t *position);
void ch3rma_heap_free(struct ch3rma_heap *heap, uint64_t position, uint64_t bytes);

#endif
