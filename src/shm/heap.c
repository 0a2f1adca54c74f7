/* A chunk has 64 pages, so each set of its pages is one word.
 *
 * The program may have changed the protection of a block that it frees. Restoring that takes a
 * system call, so freed pages wait in quarantine until one call can serve many. */
#include "shm/heap.h"

#include "shm/capacity.h"
#include "shm/file.h"
#include "util/numa.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_QUARANTINED_PAGES = 32, MOST_IDLE_PAGES = 512 };

struct ch3rma_chunk {
    char *memory;
    uint64_t taken; /* allocated or quarantined */
    uint64_t quarantined;
    uint64_t dirty; /* may be resident, and may hold other bytes than zeros */
};

struct pages {
    int first, count;
};

static uint64_t mask_of(struct pages pages)
{
    return UINT64_MAX >> (CH3RMA_CHUNK_PAGES - pages.count) << pages.first;
}

static size_t bytes_of(int pages)
{
    return (size_t)pages * (size_t)getpagesize();
}

static int pages_for(uint64_t bytes)
{
    return (int)((bytes + bytes_of(1) - 1) / bytes_of(1));
}

/* Takes the lowest run of pages out of a set that is not empty. */
static struct pages take_run(uint64_t *set)
{
    struct pages run = {.first = __builtin_ctzll(*set)};
    const uint64_t beyond = ~(*set >> run.first);
    run.count = beyond == 0 ? CH3RMA_CHUNK_PAGES : __builtin_ctzll(beyond);
    *set &= ~mask_of(run);
    return run;
}

ch3rma_status ch3rma_heap_open(struct ch3rma_heap *heap, uint64_t reserved,
                               void (*invalidate)(const void *start, size_t bytes))
{
    *heap = (struct ch3rma_heap){.first_position = ch3rma_round_up(reserved, ch3rma_chunk_bytes()),
                                 .invalidate = invalidate};
    return ch3rma_segment_create(&heap->segment, heap->first_position);
}

void ch3rma_heap_close(struct ch3rma_heap *heap, bool keep_chunks)
{
    ch3rma_segment_close(&heap->segment, keep_chunks);
    free(heap->chunks);
    *heap = (struct ch3rma_heap){0};
}

static uint64_t position_of(const struct ch3rma_heap *heap, size_t chunk)
{
    return heap->first_position + chunk * ch3rma_chunk_bytes();
}

static ch3rma_status add_chunk(struct ch3rma_heap *heap)
{
    struct ch3rma_chunk *grown = reallocarray(heap->chunks, heap->chunk_count + 1, sizeof *grown);
    if (grown == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for the shared heap's list");
    heap->chunks = grown;
    char *memory = NULL;
    ch3rma_status status =
        ch3rma_file_grow(heap->segment.name.descriptor, position_of(heap, heap->chunk_count + 1));
    if (status == CH3RMA_OK)
        status =
            ch3rma_segment_locate(&heap->segment, position_of(heap, heap->chunk_count), &memory);
    if (status != CH3RMA_OK)
        return status;
    ch3rma_numa_place(memory, ch3rma_chunk_bytes());
    heap->chunks[heap->chunk_count++] = (struct ch3rma_chunk){.memory = memory};
    return CH3RMA_OK;
}

static bool find_room(const struct ch3rma_chunk *chunk, struct pages *pages)
{
    uint64_t starts = ~chunk->taken;
    for (int k = 1; k < pages->count; k++)
        starts &= starts >> 1;
    if (starts != 0)
        pages->first = __builtin_ctzll(starts);
    return starts != 0;
}

ch3rma_status ch3rma_heap_allocate(struct ch3rma_heap *heap, uint64_t bytes, char **start,
                                   uint64_t *position)
{
    struct pages pages = {.count = pages_for(bytes)};
    while (heap->first_with_room < heap->chunk_count &&
           heap->chunks[heap->first_with_room].taken == UINT64_MAX)
        heap->first_with_room++;
    size_t index = heap->first_with_room;
    while (index < heap->chunk_count && !find_room(&heap->chunks[index], &pages))
        index++;
    const ch3rma_status status = index == heap->chunk_count ? add_chunk(heap) : CH3RMA_OK;
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_chunk *chunk = &heap->chunks[index];
    const uint64_t reused = chunk->dirty & mask_of(pages);
    *start = chunk->memory + bytes_of(pages.first);
    *position = position_of(heap, index) + bytes_of(pages.first);
    if (reused != 0)
        memset(*start, 0, bytes_of(pages.count));
    heap->idle_pages -= (size_t)__builtin_popcountll(reused);
    chunk->taken |= mask_of(pages);
    chunk->dirty |= mask_of(pages);
    return CH3RMA_OK;
}

/* Pages whose protection cannot be restored stay taken for good. */
static void end_quarantine(struct ch3rma_heap *heap)
{
    for (size_t index = 0; index < heap->chunk_count; index++) {
        struct ch3rma_chunk *chunk = &heap->chunks[index];
        while (chunk->quarantined != 0) {
            const struct pages run = take_run(&chunk->quarantined);
            if (mprotect(chunk->memory + bytes_of(run.first), bytes_of(run.count),
                         PROT_READ | PROT_WRITE) != 0)
                continue;
            chunk->taken &= ~mask_of(run);
            heap->idle_pages += (size_t)run.count;
            heap->first_with_room = ch3rma_min(heap->first_with_room, index);
        }
    }
    heap->quarantined_pages = 0;
}

/* Gives idle pages back to the system, from the end, which is the last to be used again. */
static void purge(struct ch3rma_heap *heap)
{
    for (size_t index = heap->chunk_count; index-- > 0 && heap->idle_pages > MOST_IDLE_PAGES / 2;) {
        struct ch3rma_chunk *chunk = &heap->chunks[index];
        for (uint64_t idle = chunk->dirty & ~chunk->taken; idle != 0;) {
            const struct pages run = take_run(&idle);
            char *start = chunk->memory + bytes_of(run.first);
            heap->invalidate(start, bytes_of(run.count));
            if (madvise(start, bytes_of(run.count), MADV_REMOVE) != 0)
                continue;
            chunk->dirty &= ~mask_of(run);
            heap->idle_pages -= (size_t)run.count;
        }
    }
}

void ch3rma_heap_free(struct ch3rma_heap *heap, uint64_t position, uint64_t bytes)
{
    const uint64_t page = (position - heap->first_position) / bytes_of(1);
    const struct pages pages = {(int)(page % CH3RMA_CHUNK_PAGES), pages_for(bytes)};
    heap->chunks[page / CH3RMA_CHUNK_PAGES].quarantined |= mask_of(pages);
    heap->quarantined_pages += (size_t)pages.count;
    if (heap->quarantined_pages < MOST_QUARANTINED_PAGES)
        return;
    end_quarantine(heap);
    if (heap->idle_pages > MOST_IDLE_PAGES && !ch3rma_capacity_is_strict())
        purge(heap);
}
