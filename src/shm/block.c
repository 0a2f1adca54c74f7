#include "shm/block.h"

#include "dreg/dreg.h"
#include "shm/file.h"
#include "util/memcheck.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Sizes and alignments below this cannot overflow when they are added and rounded. */
static const uint64_t LARGEST_BLOCK = UINT64_C(1) << 56;

/* An even name is a position in a heap, in units of half the smallest page. An odd one stands for a
 * descriptor. */
static const uint64_t POSITION_UNIT = 2048;

static uint32_t name_of_file(int descriptor)
{
    return (uint32_t)descriptor << 1 | 1;
}

static int descriptor_named(uint32_t name)
{
    return (int)(name >> 1);
}

bool ch3rma_block_fits_heap(uint64_t bytes, uint64_t alignment)
{
    return bytes <= CH3RMA_HEAP_BLOCK_BYTES && alignment <= (uint64_t)getpagesize();
}

static ch3rma_status map_file(struct ch3rma_file file, uint64_t alignment,
                              struct ch3rma_block *block)
{
    void *memory = NULL;
    const ch3rma_status status = ch3rma_file_map(file, 0, block->bytes, alignment, &memory);
    if (status != CH3RMA_OK)
        return status;
    block->start = memory;
    block->kind = file.descriptor == CH3RMA_NO_FILE ? CH3RMA_BLOCK_PRIVATE : CH3RMA_BLOCK_FILE;
    if (block->kind == CH3RMA_BLOCK_FILE)
        ch3rma_dreg_add_shared(memory, block->bytes);
    return CH3RMA_OK;
}

static ch3rma_status allocate_file(uint64_t alignment, struct ch3rma_block *block)
{
    struct ch3rma_file file = {0};
    ch3rma_status status = ch3rma_file_create(block->bytes, &file.descriptor);
    if (status != CH3RMA_OK)
        return status;
    block->name = name_of_file(file.descriptor);
    block->keeps_descriptor = true;
    status = map_file(file, alignment, block);
    if (status != CH3RMA_OK)
        ch3rma_block_seal(block);
    return status;
}

/* A memory checker finds overruns and uses after free only in what malloc gave. */
static ch3rma_status allocate_checked(uint64_t alignment, struct ch3rma_block *block)
{
    void *memory = NULL;
    if (posix_memalign(&memory, ch3rma_max(alignment, CH3RMA_CACHE_LINE), block->bytes) != 0)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for %" PRIu64 " bytes", block->bytes);
    block->start = memset(memory, 0, block->bytes);
    block->kind = CH3RMA_BLOCK_MALLOC;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_block_allocate(struct ch3rma_heap *heap, uint64_t bytes, uint64_t alignment,
                                    enum ch3rma_sharing sharing, struct ch3rma_block *block)
{
    *block = (struct ch3rma_block){.bytes = bytes};
    if (bytes >= LARGEST_BLOCK || alignment >= LARGEST_BLOCK)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "%" PRIu64 " bytes are more than can be mapped",
                           ch3rma_max(bytes, alignment));
    if (sharing == CH3RMA_SHARE_NOT)
        return ch3rma_memcheck_is_active()
                   ? allocate_checked(alignment, block)
                   : map_file((struct ch3rma_file){.descriptor = CH3RMA_NO_FILE}, alignment, block);
    if (sharing == CH3RMA_SHARE_AS_FILE || !ch3rma_block_fits_heap(bytes, alignment))
        return allocate_file(alignment, block);
    uint64_t position = 0;
    const ch3rma_status status = ch3rma_heap_allocate(heap, bytes, &block->start, &position);
    block->name = (uint32_t)(position / POSITION_UNIT);
    block->kind = status == CH3RMA_OK ? CH3RMA_BLOCK_HEAP : CH3RMA_BLOCK_NONE;
    return status;
}

ch3rma_status ch3rma_block_map(struct ch3rma_segment *owner, uint32_t name, uint64_t bytes,
                               uint64_t alignment, struct ch3rma_block *block)
{
    *block = (struct ch3rma_block){.bytes = bytes, .name = name};
    if (name % 2 == 0)
        return ch3rma_segment_locate(owner, name * POSITION_UNIT, &block->start);
    return map_file((struct ch3rma_file){owner->name.process, descriptor_named(name)}, alignment,
                    block);
}

void ch3rma_block_seal(struct ch3rma_block *block)
{
    if (block->keeps_descriptor)
        (void)close(descriptor_named(block->name)); /* Linux frees it whatever this returns */
    block->keeps_descriptor = false;
}

void ch3rma_block_release(struct ch3rma_heap *heap, struct ch3rma_block *block)
{
    ch3rma_block_seal(block);
    if (block->kind == CH3RMA_BLOCK_HEAP) {
        ch3rma_heap_free(heap, block->name * POSITION_UNIT, block->bytes);
    } else if (block->kind == CH3RMA_BLOCK_MALLOC) {
        free(block->start);
    } else if (block->kind != CH3RMA_BLOCK_NONE) {
        if (block->kind == CH3RMA_BLOCK_FILE)
            ch3rma_dreg_remove_shared(block->start, block->bytes);
        heap->invalidate(block->start, block->bytes);
        (void)munmap(block->start, block->bytes); /* if it fails, only address space is lost */
    }
    *block = (struct ch3rma_block){0};
}

void ch3rma_block_withdraw(const struct ch3rma_heap *heap, char *start, uint64_t bytes)
{
    const uint64_t into_page = (uintptr_t)start % (uint64_t)getpagesize();
    heap->invalidate(start, bytes);
    /* It fails only if it would split a mapping, and so only where the program changed nothing. */
    (void)mprotect(start - into_page, into_page + bytes, PROT_READ | PROT_WRITE);
}
