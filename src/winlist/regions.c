#include "winlist/regions.h"

#include "dreg/dreg.h"
#include "util/bytes.h"
#include "util/clock.h"
#include "util/memcheck.h"
#include "util/memory_left.h"

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

struct ch3rma_region {
    uint64_t start;
    uint64_t size;
    struct ch3rma_pin *pin;
    uint64_t refused_until; /* after a registration has failed, none is tried before this time */
    /* It shared its start with an empty attach, and one of the two was detached. */
    bool maybe_detached;
};

/* The attaches at one address that are not exposed. */
struct shadowed {
    uint64_t start;
    uint64_t count, empty_count;
};

/* The one registration that an origin has asked for. */
static struct {
    /* Held during the registration, and by whoever changes a region. Taken before the winlist lock;
     * the agent never waits for it. */
    pthread_mutex_t lock;
    _Atomic bool requested;
    uint32_t window; /* these two under the winlist lock */
    uint64_t address;
} pinning = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Overlapping regions compare equal. */
static int compare_ranges(const void *left, const void *right)
{
    const struct ch3rma_region *a = left;
    const struct ch3rma_region *b = right;
    if (a->start < b->start)
        return b->start - a->start >= a->size ? -1 : 0;
    return a->start - b->start >= b->size ? 1 : 0;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct ch3rma_region *a = left;
    const struct ch3rma_region *b = right;
    return a->size != b->size ? compare_numbers(a->size, b->size)
                              : compare_numbers(a->start, b->start);
}

static int compare_starts(const void *left, const void *right)
{
    return compare_numbers(((const struct shadowed *)left)->start,
                           ((const struct shadowed *)right)->start);
}

static struct ch3rma_region *find_region(const struct ch3rma_exposure *exposure, uint64_t start,
                                         uint64_t size)
{
    const struct ch3rma_region wanted = {.start = start, .size = size};
    struct ch3rma_region *const *found =
        tfind(&wanted, &exposure->regions.by_address, compare_ranges);
    return found == NULL ? NULL : *found;
}

static bool contains(uint64_t start, uint64_t size, uint64_t address, uint64_t length)
{
    const uint64_t within = address - start;
    return within <= size && length <= size - within;
}

/* ---- The list of the largest, for neighbours ---- */

static void set_listed(struct ch3rma_exposure *exposure, int index, struct ch3rma_region *region)
{
    exposure->regions.listed[index] = region;
    ch3rma_region_list_set(&exposure->control->regions, index, region ? region->start : 0,
                           region ? region->size : 0);
}

/* The list is only a hint, so a region that finds no memory here is merely never listed. */
static void offer_to_list(struct ch3rma_exposure *exposure, struct ch3rma_region *region)
{
    const _Atomic uint64_t *sizes = exposure->control->regions.sizes;
    int smallest = 0;
    for (int k = 1; k < CH3RMA_LISTED_REGIONS; k++)
        if (sizes[k] < sizes[smallest])
            smallest = k;
    struct ch3rma_region *left_out = region;
    if (sizes[smallest] < region->size) {
        left_out = exposure->regions.listed[smallest];
        set_listed(exposure, smallest, region);
    }
    if (left_out != NULL)
        (void)tsearch(left_out, &exposure->regions.unlisted, compare_sizes);
}

/* A search that always turns right visits the largest member last. */
static int note_and_turn_right(const void *last_visited, const void *member)
{
    *(const void **)last_visited = member;
    return 1;
}

static void take_off_list(struct ch3rma_exposure *exposure, const struct ch3rma_region *region)
{
    struct ch3rma_regions *regions = &exposure->regions;
    (void)tdelete(region, &regions->unlisted, compare_sizes);
    for (int k = 0; k < CH3RMA_LISTED_REGIONS; k++) {
        if (regions->listed[k] != region)
            continue;
        void *largest = NULL;
        (void)tfind(&largest, &regions->unlisted, note_and_turn_right);
        if (largest != NULL)
            (void)tdelete(largest, &regions->unlisted, compare_sizes);
        set_listed(exposure, k, largest);
    }
}

/* ---- Attach and detach. The static functions need the pinning lock. ---- */

static ch3rma_status out_of_memory(void)
{
    return CH3RMA_FAIL(CH3RMA_ERR_ATTACH, "out of memory for the list of attached regions");
}

/* Origins read the count of detaches before they use a key that they have cached. */
static void unpin(struct ch3rma_exposure *exposure, struct ch3rma_region *region)
{
    struct ch3rma_pin *pin = region->pin;
    if (pin == NULL)
        return;
    ch3rma_winlist_lock();
    region->pin = NULL;
    atomic_fetch_add(&exposure->control->flags[CH3RMA_DETACH_FLAG], 1);
    ch3rma_winlist_unlock();
    ch3rma_dreg_unpin_window(pin);
}

static void withdraw(struct ch3rma_exposure *exposure, struct ch3rma_region *region)
{
    unpin(exposure, region);
    take_off_list(exposure, region);
    ch3rma_winlist_lock();
    (void)tdelete(region, &exposure->regions.by_address, compare_ranges);
    ch3rma_winlist_unlock();
    free(region);
}

static ch3rma_status expose(struct ch3rma_exposure *exposure, uint64_t start, uint64_t size)
{
    struct ch3rma_region *region = malloc(sizeof *region);
    if (region == NULL)
        return out_of_memory();
    *region = (struct ch3rma_region){.start = start, .size = size};
    ch3rma_winlist_lock();
    const bool added = tsearch(region, &exposure->regions.by_address, compare_ranges) != NULL;
    ch3rma_winlist_unlock();
    if (!added) {
        free(region);
        return out_of_memory();
    }
    offer_to_list(exposure, region);
    return CH3RMA_OK;
}

static ch3rma_status shadow(struct ch3rma_exposure *exposure, uint64_t start, bool empty)
{
    struct shadowed *fresh = malloc(sizeof *fresh);
    if (fresh == NULL)
        return out_of_memory();
    *fresh = (struct shadowed){.start = start};
    struct shadowed **found = tsearch(fresh, &exposure->regions.shadowed, compare_starts);
    if (found == NULL || *found != fresh)
        free(fresh);
    if (found == NULL)
        return out_of_memory();
    (*found)->count++;
    (*found)->empty_count += empty;
    return CH3RMA_OK;
}

/* A program that attaches memory again may have freed and reallocated it meanwhile, so no key from
 * before the attach survives it. */
static ch3rma_status attach(struct ch3rma_exposure *exposure, uint64_t start, uint64_t size)
{
    if (size == 0)
        return shadow(exposure, start, true);
    for (struct ch3rma_region *other; (other = find_region(exposure, start, size)) != NULL;) {
        if (!other->maybe_detached && contains(other->start, other->size, start, size)) {
            unpin(exposure, other);
            return shadow(exposure, start, false);
        }
        const ch3rma_status status = shadow(exposure, other->start, other->maybe_detached);
        if (status != CH3RMA_OK)
            return status;
        withdraw(exposure, other);
    }
    return expose(exposure, start, size);
}

/* Of several attaches at one address, the exposed one goes last, since the others may rely on it.
 */
static ch3rma_status detach(struct ch3rma_exposure *exposure, uint64_t start, uint64_t *size)
{
    struct ch3rma_region *region = find_region(exposure, start, 1);
    const bool starts_region = region != NULL && region->start == start;
    *size = starts_region ? region->size : 0;
    struct shadowed *const *found =
        tfind(&(struct shadowed){.start = start}, &exposure->regions.shadowed, compare_starts);
    if (found == NULL && starts_region)
        withdraw(exposure, region);
    else if (found == NULL && region != NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_ATTACH,
                           "%#" PRIx64 " is not the start of the region attached at %#" PRIx64,
                           start, region->start);
    if (found == NULL)
        return CH3RMA_OK;
    struct shadowed *shadowed = *found;
    const bool empty = shadowed->empty_count > 0;
    if (starts_region) {
        unpin(exposure, region);
        region->maybe_detached |= empty;
    }
    shadowed->empty_count -= empty;
    if (--shadowed->count == 0) {
        (void)tdelete(shadowed, &exposure->regions.shadowed, compare_starts);
        free(shadowed);
    }
    return CH3RMA_OK;
}

ch3rma_status ch3rma_regions_check_attach(const struct ch3rma_exposure *exposure, uint64_t start,
                                          uint64_t size)
{
    const struct ch3rma_region *other = size == 0 ? NULL : find_region(exposure, start, size);
    if (other == NULL || other->maybe_detached)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_ATTACH,
                       "%" PRIu64 " bytes at %#" PRIx64 " overlap the %" PRIu64
                       " attached at %#" PRIx64,
                       size, start, other->size, other->start);
}

/* A default mutex, used rightly, has no way to fail. */
ch3rma_status ch3rma_regions_attach(struct ch3rma_exposure *exposure, uint64_t start, uint64_t size)
{
    (void)pthread_mutex_lock(&pinning.lock);
    const ch3rma_status status = attach(exposure, start, size);
    (void)pthread_mutex_unlock(&pinning.lock);
    return status;
}

ch3rma_status ch3rma_regions_detach(struct ch3rma_exposure *exposure, uint64_t start,
                                    uint64_t *size)
{
    (void)pthread_mutex_lock(&pinning.lock);
    const ch3rma_status status = detach(exposure, start, size);
    (void)pthread_mutex_unlock(&pinning.lock);
    return status;
}

static void destroy_region(void *node)
{
    struct ch3rma_region *region = node;
    ch3rma_dreg_unpin_window(region->pin);
    free(region);
}

static void leave_alone(void *node)
{
    (void)node;
}

void ch3rma_regions_destroy(struct ch3rma_exposure *exposure)
{
    (void)pthread_mutex_lock(&pinning.lock);
    tdestroy(exposure->regions.unlisted, leave_alone);
    tdestroy(exposure->regions.by_address, destroy_region);
    tdestroy(exposure->regions.shadowed, free);
    exposure->regions = (struct ch3rma_regions){0};
    (void)pthread_mutex_unlock(&pinning.lock);
}

/* ---- What is exposed ---- */

/* A block may run on from one region into an adjacent one. */
static bool covers_block(const struct ch3rma_exposure *exposure, uint64_t address, uint64_t length)
{
    if (!exposure->dynamic)
        return contains(exposure->start, exposure->size, address, length);
    for (;;) {
        const struct ch3rma_region *region = find_region(exposure, address, 1);
        if (region == NULL || contains(region->start, region->size, address, length))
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

bool ch3rma_regions_cluster(const struct ch3rma_exposure *exposure, uint64_t address,
                            uint64_t reach, struct ch3rma_span *bytes)
{
    const struct ch3rma_region *region = find_region(exposure, address, 1);
    if (region == NULL)
        return false;
    *bytes = (struct ch3rma_span){region->start, region->start + region->size};
    while ((region = find_region(exposure, bytes->end, reach)) != NULL)
        bytes->end = region->start + region->size;
    while (bytes->start > reach &&
           (region = find_region(exposure, bytes->start - reach, reach)) != NULL)
        bytes->start = region->start;
    return true;
}

bool ch3rma_regions_touch_every_page(const struct ch3rma_exposure *exposure,
                                     struct ch3rma_span bytes)
{
    const uint64_t page = ch3rma_page_bytes();
    for (uint64_t at = bytes.start / page * page; at < bytes.end;) {
        const struct ch3rma_region *region = find_region(exposure, at, page);
        if (region == NULL || region->maybe_detached)
            return false;
        if (region->start + region->size >= bytes.end)
            break;
        at = ch3rma_round_up(region->start + region->size, page);
    }
    return true;
}

/* ---- Remote keys ---- */

struct ch3rma_region_key ch3rma_regions_key(struct ch3rma_exposure *exposure, uint64_t address)
{
    if (!exposure->dynamic)
        return (struct ch3rma_region_key){.rail_keys = exposure->rail_keys};
    const struct ch3rma_region *region = find_region(exposure, address, 1);
    if (region == NULL || ch3rma_now() < region->refused_until || ch3rma_memcheck_is_active())
        return (struct ch3rma_region_key){0};
    if (region->pin != NULL)
        return (struct ch3rma_region_key){
            .start = region->start,
            .size = region->size,
            .detaches = atomic_load(&exposure->control->flags[CH3RMA_DETACH_FLAG]),
            .key = ch3rma_pin_remote_key(region->pin),
            .rail_keys = ch3rma_pin_registration(region->pin)->rail_keys};
    if (!atomic_exchange(&pinning.requested, true)) {
        pinning.window = exposure->number;
        pinning.address = address;
    }
    return (struct ch3rma_region_key){.ask_again = true};
}

void ch3rma_regions_pin_requested(void)
{
    if (!atomic_load_explicit(&pinning.requested, memory_order_relaxed) ||
        pthread_mutex_trylock(&pinning.lock) != 0)
        return;
    ch3rma_winlist_lock();
    const struct ch3rma_exposure *exposure =
        atomic_exchange(&pinning.requested, false) ? ch3rma_winlist_find(pinning.window) : NULL;
    struct ch3rma_region *region = exposure ? find_region(exposure, pinning.address, 1) : NULL;
    ch3rma_winlist_unlock();
    if (region != NULL && region->pin == NULL) {
        struct ch3rma_pin *pin = NULL;
        const bool pinned =
            ch3rma_memory_can_pin(ch3rma_pointer(region->start), region->size) &&
            ch3rma_dreg_pin_window(ch3rma_pointer(region->start), region->size, &pin) == CH3RMA_OK;
        ch3rma_winlist_lock();
        region->pin = pinned ? pin : NULL;
        region->refused_until = pinned ? 0 : ch3rma_now() + CH3RMA_SECOND;
        ch3rma_winlist_unlock();
    }
    (void)pthread_mutex_unlock(&pinning.lock);
}
