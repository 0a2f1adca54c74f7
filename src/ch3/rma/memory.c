/* MPI_Alloc_mem gives shared memory, so that a window created over it is mapped by the node. */
#include "ch3/rma/process.h"

#include "shm/arena.h"
#include "util/numa.h"
#include "config/settings.h"

#include <search.h>

static void *blocks; /* a search tree, by address */

static int compare_blocks(const void *left, const void *right)
{
    const uintptr_t a = (uintptr_t)((const struct ch3rma_block *)left)->start;
    const uintptr_t b = (uintptr_t)((const struct ch3rma_block *)right)->start;
    return (a > b) - (a < b);
}

void *ch3rma_memory_allocate(size_t bytes, size_t alignment)
{
    struct ch3rma_block *block = NULL;
    if (!ch3rma_settings.enable || ch3rma_process_open_arena() != CH3RMA_OK ||
        ch3rma_arena_allocate(bytes, alignment, &block) != CH3RMA_OK)
        return NULL;
    if (tsearch(block, &blocks, compare_blocks) == NULL) {
        ch3rma_arena_free(block);
        return NULL;
    }
    ch3rma_numa_place(block->start, bytes);
    return block->start;
}

bool ch3rma_memory_free(void *memory)
{
    const struct ch3rma_block wanted = {.start = memory};
    struct ch3rma_block *const *found = tfind(&wanted, &blocks, compare_blocks);
    if (found == NULL)
        return false;
    struct ch3rma_block *block = *found;
    (void)tdelete(block, &blocks, compare_blocks); /* it was just found */
    ch3rma_arena_free(block);
    return true;
}

bool ch3rma_memory_in_use(void)
{
    return blocks != NULL;
}
