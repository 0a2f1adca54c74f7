/* Blocks are powers of two, aligned to their size, so none straddles a zone. The file is sparse:
 * what rounding adds to a large block is never touched and costs no memory. */
#include "shm/arena.h"

#include "shm/capacity.h"
#include "shm/ring.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    SMALLEST_CLASS = 6,
    SMALLEST_RETURNED_CLASS = 16, /* whole pages of any size */
    LARGEST_KEPT_CLASS = 21,
    KEPT_BYTES = 32 << 20, /* freed memory that stays resident, for quick reuse */
    KEPT = 1,              /* marks such a block, in the low bit of its offset */
};

struct free_list {
    uint64_t *offsets;
    size_t count;
    size_t blocks;   /* of this class, free or not */
    size_t capacity; /* at least `blocks`, so that freeing cannot fail */
};

struct ch3rma_segment ch3rma_arena;

static struct free_list free_lists[CH3RMA_HEAP_BITS];
static uint64_t heap_used;
static uint64_t kept_bytes;

ch3rma_status ch3rma_arena_open(uint32_t neighbours)
{
    if (ch3rma_arena.porch != NULL)
        return CH3RMA_OK;
    heap_used = CH3RMA_CACHE_LINE; /* offset 0 means "none" */
    return ch3rma_segment_create(&ch3rma_arena, neighbours, sizeof(struct ch3rma_ring));
}

void ch3rma_arena_close(void)
{
    for (int size_class = 0; size_class < CH3RMA_HEAP_BITS; size_class++)
        free(free_lists[size_class].offsets);
    memset(free_lists, 0, sizeof free_lists);
    kept_bytes = 0;
    ch3rma_segment_close(&ch3rma_arena);
}

static bool add_free_block(int size_class, uint64_t offset)
{
    struct free_list *list = &free_lists[size_class];
    if (list->blocks == list->capacity) {
        const size_t capacity = 2 * list->capacity + 8;
        uint64_t *offsets = realloc(list->offsets, capacity * sizeof *offsets);
        if (offsets == NULL)
            return false;
        list->offsets = offsets;
        list->capacity = capacity;
    }
    list->blocks++;
    list->offsets[list->count++] = offset;
    return true;
}

/* The gap that alignment leaves becomes smaller free blocks. */
static bool extend_heap(int size_class)
{
    while (free_lists[size_class].count == 0) {
        const int alignment = __builtin_ctzll(heap_used);
        const int next = alignment < size_class ? alignment : size_class;
        if (!add_free_block(next, heap_used))
            return false;
        heap_used += UINT64_C(1) << next;
    }
    return true;
}

static ch3rma_status take_block(struct ch3rma_block *block, uint64_t alignment)
{
    struct free_list *list = &free_lists[block->size_class];
    if (!extend_heap(block->size_class))
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for the shared heap's lists");
    const uint64_t entry = list->offsets[list->count - 1];
    char *first = NULL;
    block->first_offset = entry & ~(uint64_t)KEPT;
    const ch3rma_status status = ch3rma_segment_locate(&ch3rma_arena, block->first_offset, &first);
    if (status != CH3RMA_OK)
        return status;
    list->count--;
    if (entry & KEPT)
        kept_bytes -= UINT64_C(1) << block->size_class;
    const uint64_t skipped = ch3rma_round_up((uintptr_t)first, alignment) - (uintptr_t)first;
    block->start = first + skipped;
    block->offset = block->first_offset + skipped;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_arena_allocate(uint64_t bytes, uint64_t alignment, struct ch3rma_block **block)
{
    const uint64_t largest = UINT64_C(1) << (CH3RMA_HEAP_BITS - 2);
    if (bytes > largest || alignment > largest)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "%" PRIu64 " bytes are more than any heap holds",
                           ch3rma_max(bytes, alignment));
    ch3rma_status status = ch3rma_capacity_check(bytes);
    if (status != CH3RMA_OK)
        return status;
    alignment = ch3rma_max(alignment, CH3RMA_CACHE_LINE);
    const uint64_t padded = alignment > CH3RMA_CACHE_LINE ? bytes + alignment : bytes;
    struct ch3rma_block *made = malloc(sizeof *made);
    if (made == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for a shared block's record");
    made->size_class = 64 - __builtin_clzll(ch3rma_max(padded, 1 << SMALLEST_CLASS) - 1);
    status = take_block(made, alignment);
    if (status == CH3RMA_OK)
        status = ch3rma_capacity_commit(ch3rma_arena.descriptor,
                                        ch3rma_arena.porch->heap_start + made->offset, bytes);
    else
        made->start = NULL;
    if (status == CH3RMA_OK)
        *block = made;
    else if (made->start != NULL)
        ch3rma_arena_free(made);
    else
        free(made);
    return status;
}

void ch3rma_arena_free(struct ch3rma_block *block)
{
    struct free_list *list = &free_lists[block->size_class];
    const uint64_t bytes = UINT64_C(1) << block->size_class;
    uint64_t entry = block->first_offset;
    if (block->size_class >= SMALLEST_RETURNED_CLASS) {
        char *first = block->start - (block->offset - block->first_offset);
        const bool keep = block->size_class <= LARGEST_KEPT_CLASS && kept_bytes < KEPT_BYTES;
        if (keep || madvise(first, bytes, MADV_REMOVE) != 0) {
            kept_bytes += bytes;
            entry |= KEPT;
        }
    }
    list->offsets[list->count++] = entry;
    free(block);
}
