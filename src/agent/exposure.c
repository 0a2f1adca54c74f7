#include "agent/exposure.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

static struct ch3rma_exposure **table;
static uint32_t capacity;
static uint32_t live;
static uint32_t first_free; /* no free number is lower */

ch3rma_status ch3rma_exposure_add(struct ch3rma_exposure *exposure)
{
    if (live == capacity) {
        const uint32_t larger = 2 * capacity + 16;
        struct ch3rma_exposure **grown = realloc(table, larger * sizeof(void *));
        if (grown == NULL)
            return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "out of memory for the table of windows");
        memset(grown + capacity, 0, (larger - capacity) * sizeof(void *));
        table = grown;
        capacity = larger;
    }
    while (table[first_free] != NULL)
        first_free++;
    exposure->number = first_free;
    table[first_free] = exposure;
    live++;
    return CH3RMA_OK;
}

struct ch3rma_exposure *ch3rma_exposure_find(uint32_t number)
{
    return number < capacity ? table[number] : NULL;
}

void ch3rma_exposure_remove(struct ch3rma_exposure *exposure)
{
    if (ch3rma_exposure_find(exposure->number) != exposure)
        return;
    tdestroy(exposure->regions, free);
    exposure->regions = NULL;
    table[exposure->number] = NULL;
    if (exposure->number < first_free)
        first_free = exposure->number;
    if (--live == 0) {
        free(table);
        table = NULL;
        capacity = 0;
    }
}

/* Overlapping regions compare equal. */
static int compare_regions(const void *left, const void *right)
{
    const struct ch3rma_region *a = left;
    const struct ch3rma_region *b = right;
    if (a->start < b->start)
        return b->start - a->start >= a->size ? -1 : 0;
    return a->start - b->start >= b->size ? 1 : 0;
}

static struct ch3rma_region *find_region(const struct ch3rma_exposure *exposure, uint64_t start,
                                         uint64_t size)
{
    const struct ch3rma_region wanted = {.start = start, .size = size};
    struct ch3rma_region *const *found = tfind(&wanted, &exposure->regions, compare_regions);
    return found == NULL ? NULL : *found;
}

ch3rma_status ch3rma_exposure_attach(struct ch3rma_exposure *exposure, uint64_t start,
                                     uint64_t size)
{
    const struct ch3rma_region *other = find_region(exposure, start, size);
    if (other != NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_ATTACH,
                           "%" PRIu64 " bytes at %#" PRIx64 " overlap the %" PRIu64
                           " attached at %#" PRIx64,
                           size, start, other->size, other->start);
    struct ch3rma_region *region = malloc(sizeof *region);
    if (region != NULL) {
        *region = (struct ch3rma_region){.start = start, .size = size};
        if (tsearch(region, &exposure->regions, compare_regions) != NULL) {
            ch3rma_region_list_add(&exposure->control->regions, start, size);
            return CH3RMA_OK;
        }
    }
    free(region);
    return CH3RMA_FAIL(CH3RMA_ERR_ATTACH, "out of memory for the list of attached regions");
}

ch3rma_status ch3rma_exposure_detach(struct ch3rma_exposure *exposure, uint64_t start)
{
    struct ch3rma_region *region = find_region(exposure, start, 1);
    /* Hosts drop an attach of no bytes before it gets here, but pass its detach on. */
    if (region == NULL)
        return CH3RMA_OK;
    if (region->start != start)
        return CH3RMA_FAIL(CH3RMA_ERR_ATTACH,
                           "%#" PRIx64 " is not the start of the region attached at %#" PRIx64,
                           start, region->start);
    ch3rma_region_list_remove(&exposure->control->regions, start);
    if (region->pinned) {
        atomic_fetch_add(&exposure->control->flags[CH3RMA_DETACH_FLAG], 1);
        ch3rma_winlist_unpin_region(exposure->holdings, ch3rma_pointer(start));
    }
    (void)tdelete(region, &exposure->regions, compare_regions); /* it was just found */
    free(region);
    return CH3RMA_OK;
}

static bool contains(const struct ch3rma_region *region, uint64_t address, uint64_t length)
{
    const uint64_t within = address - region->start;
    return within <= region->size && length <= region->size - within;
}

/* A block may run on from one region into an adjacent one. */
static bool covers_block(const struct ch3rma_exposure *exposure, uint64_t address, uint64_t length)
{
    if (!exposure->dynamic)
        return contains(&exposure->memory, address, length);
    for (;;) {
        const struct ch3rma_region *region = find_region(exposure, address, 1);
        if (region == NULL || contains(region, address, length))
            return region != NULL;
        const uint64_t covered = region->start + region->size - address;
        address += covered;
        length -= covered;
    }
}

static bool covers_span(const struct ch3rma_exposure *exposure, uint64_t address, uint64_t length,
                        struct ch3rma_stride blocks)
{
    int64_t reach = 0;
    if (__builtin_mul_overflow(blocks.count - 1, blocks.stride, &reach) || reach == INT64_MIN)
        return false;
    if (reach >= 0)
        return covers_block(exposure, address, (uint64_t)reach + length);
    return covers_block(exposure, address + (uint64_t)reach, (uint64_t)-reach + length);
}

bool ch3rma_exposure_covers(const struct ch3rma_exposure *exposure, uint64_t address,
                            uint64_t length, struct ch3rma_stride blocks)
{
    if (blocks.count == 1)
        return covers_block(exposure, address, length);
    if (covers_span(exposure, address, length, blocks))
        return true;
    if (!exposure->dynamic || blocks.stride == 0)
        return false;
    /* The gaps between the blocks need not be attached. */
    for (uint64_t k = 0; k < blocks.count; k++)
        if (!covers_block(exposure, address + k * (uint64_t)blocks.stride, length))
            return false;
    return true;
}

struct ch3rma_region_key ch3rma_exposure_key(struct ch3rma_exposure *exposure, uint64_t address)
{
    struct ch3rma_region *region = find_region(exposure, address, 1);
    if (region != NULL && !region->pinned)
        region->pinned =
            ch3rma_winlist_pin(exposure->holdings, CH3RMA_PIN_REGION, ch3rma_pointer(region->start),
                               region->size, &region->key) == CH3RMA_OK;
    if (region == NULL || !region->pinned)
        return (struct ch3rma_region_key){0};
    return (struct ch3rma_region_key){
        .start = region->start,
        .size = region->size,
        .detaches = atomic_load(&exposure->control->flags[CH3RMA_DETACH_FLAG]),
        .key = region->key};
}
