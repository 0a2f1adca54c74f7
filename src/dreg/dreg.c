/* The cache: which requests hit, which are merged, and which stay outside it. */
#include "dreg/dreg.h"

#include "config/settings.h"
#include "dreg/pins.h"
#include "dreg/watcher.h"
#include "util/clock.h"
#include "util/memory_left.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CACHED_ACCESSES = CH3RMA_ACCESS_LOCAL + 1,
    LARGEST_UNWATCHED_WINDOW = 16 << 10, /* transfers of this size are copied anyway */
};

static struct {
    struct ch3rma_pins pins; /* its lock guards the other fields too */
    bool open;
    struct ch3rma_span_tree trees[CACHED_ACCESSES]; /* apart, as read-only pages refuse LOCAL */
    struct ch3rma_span_tree shared;                 /* from ch3rma_dreg_add_shared */
    struct ch3rma_span_tree watched_windows, trusted_windows; /* of pins' bytes; none overlap */
} cache = {.pins = {.lock = PTHREAD_MUTEX_INITIALIZER}};

static void lock(void)
{
    ch3rma_pins_lock(&cache.pins);
}

static void unlock(void)
{
    ch3rma_pins_unlock(&cache.pins);
}

static struct ch3rma_pin *pin_of(struct ch3rma_span *member)
{
    return (struct ch3rma_pin *)member;
}

static struct ch3rma_pin *window_of(struct ch3rma_span *member)
{
    return member ? (void *)((char *)member - offsetof(struct ch3rma_pin, bytes)) : NULL;
}

static bool list_window(struct ch3rma_span_tree *tree, struct ch3rma_pin *pin)
{
    return !ch3rma_span_tree_overlapping(tree, pin->bytes) &&
           ch3rma_span_tree_add(tree, &pin->bytes);
}

static void unlist_window(struct ch3rma_span_tree *tree, const struct ch3rma_pin *pin, bool *listed)
{
    if (*listed)
        ch3rma_span_tree_remove(tree, &pin->bytes);
    *listed = false;
}

static void invalidate(struct ch3rma_pin *pin)
{
    cache.pins.counts.invalidations++;
    ch3rma_pin_retire(&cache.pins, pin);
}

static void invalidate_range(struct ch3rma_span replaced)
{
    for (int access = 0; access < CACHED_ACCESSES; access++) {
        struct ch3rma_span *member = NULL;
        while ((member = ch3rma_span_tree_overlapping(&cache.trees[access], replaced)))
            invalidate(pin_of(member));
    }
    struct ch3rma_pin *pin = NULL;
    while ((pin = window_of(ch3rma_span_tree_overlapping(&cache.watched_windows, replaced))))
        unlist_window(&cache.watched_windows, pin, &pin->is_watched);
}

/* ---- Hits ---- */

static struct ch3rma_pin *find_covering(struct ch3rma_span pages, enum ch3rma_access access)
{
    struct ch3rma_span *member = ch3rma_span_tree_covering(&cache.trees[access], pages);
    if (!member && access == CH3RMA_ACCESS_SOURCE)
        member = ch3rma_span_tree_covering(&cache.trees[CH3RMA_ACCESS_LOCAL], pages);
    return pin_of(member);
}

/* An unmap is reported only after its range is gone, and the caller may have mapped that range
 * anew. So the kernel is asked first whether every event has been read, and they are drained after
 * that. On INTACT the pin is held. */
static enum ch3rma_watch_state confirm(struct ch3rma_pin *pin, struct ch3rma_span pages)
{
    if (!pin->registered) /* another thread is registering it, which may take long */
        return CH3RMA_WATCH_UNKNOWN;
    ch3rma_pin_hold(&cache.pins, pin);
    enum ch3rma_watch_state state = ch3rma_watcher_verify(pages, &pin->boundaries);
    ch3rma_watcher_drain();
    if (!pin->tree)
        state = CH3RMA_WATCH_LOST;
    else if (state == CH3RMA_WATCH_LOST)
        invalidate(pin);
    if (state != CH3RMA_WATCH_INTACT)
        ch3rma_pin_drop(&cache.pins, pin);
    return state;
}

/* INTACT is a hit, and LOST means that no entry covers these pages. Otherwise one does, but cannot
 * be used now. */
static enum ch3rma_watch_state look_up(struct ch3rma_span pages, enum ch3rma_access access,
                                       struct ch3rma_pin **pin)
{
    enum ch3rma_watch_state state = CH3RMA_WATCH_LOST;
    while (state == CH3RMA_WATCH_LOST && (*pin = find_covering(pages, access)))
        state = confirm(*pin, pages);
    return state;
}

/* The pin of a window that holds these bytes, or NULL. */
static struct ch3rma_pin *borrow(struct ch3rma_span bytes, struct ch3rma_span pages)
{
    struct ch3rma_pin *pin = window_of(ch3rma_span_tree_covering(&cache.trusted_windows, bytes));
    if (!pin) {
        pin = window_of(ch3rma_span_tree_covering(&cache.watched_windows, bytes));
        if (!pin || ch3rma_watcher_verify(pages, &pin->boundaries) != CH3RMA_WATCH_INTACT)
            return NULL;
        ch3rma_watcher_drain();
        if (!pin->is_watched)
            return NULL;
    }
    ch3rma_pin_hold(&cache.pins, pin);
    return pin;
}

/* ---- Misses ---- */

/* Takes in a neighbour on each side, if it adds no more than the request's own size. With no such
 * bound, a pass over an array in unaligned pieces would register a quadratic number of bytes. */
static struct ch3rma_span merge_overlaps(const struct ch3rma_span_tree *tree,
                                         struct ch3rma_span pages)
{
    const size_t bytes = ch3rma_span_bytes(pages);
    const struct ch3rma_span reach = {pages.start > bytes ? pages.start - bytes : 0,
                                      pages.end + bytes};
    const struct ch3rma_span *below =
        ch3rma_span_tree_between(tree, (struct ch3rma_span){pages.start, pages.start + 1}, reach);
    const struct ch3rma_span *above =
        ch3rma_span_tree_between(tree, (struct ch3rma_span){pages.end - 1, pages.end}, reach);
    return (struct ch3rma_span){below ? below->start : pages.start, above ? above->end : pages.end};
}

/* The entries that one for these pages and rights makes redundant. */
static void retire_within(struct ch3rma_span pages, enum ch3rma_access access)
{
    for (int lesser = 0; lesser <= (int)access; lesser++) {
        struct ch3rma_span *member = NULL;
        while ((member = ch3rma_span_tree_within(&cache.trees[lesser], pages)))
            ch3rma_pin_retire(&cache.pins, pin_of(member));
    }
}

/* Returns 0, ENOTSUP if the pages cannot be cached, or why they cannot be pinned.
 *
 * The lock is dropped while the pages are registered, and another thread may drain an event for
 * them meanwhile. So the entry goes into its tree first, where that event finds and retires it.
 * The pin then serves this transfer alone. */
static int add_entry(struct ch3rma_span pages, enum ch3rma_access access, struct ch3rma_pin **pin)
{
    struct ch3rma_span_tree *tree = &cache.trees[access];
    struct ch3rma_vma_boundaries boundaries = {0};
    if (!ch3rma_pins_fit(&cache.pins, pages, CH3RMA_NEED_OPTIONAL))
        return EDQUOT;
    if (ch3rma_span_tree_covering(tree,
                                  pages)) /* added while a failed merge had the lock dropped */
        return ENOTSUP;
    if (!ch3rma_watcher_watch(pages, ch3rma_span_tree_covering(&cache.shared, pages), &boundaries))
        return ENOTSUP;
    retire_within(pages, access);
    struct ch3rma_pin *entry = ch3rma_pin_create(pages);
    if (!entry)
        return ENOMEM;
    entry->boundaries = boundaries;
    if (ch3rma_span_tree_add(tree, &entry->pages))
        entry->tree = tree;
    const int error = ch3rma_pin_register(&cache.pins, entry, (void *)pages.start,
                                          ch3rma_span_bytes(pages), access, CH3RMA_NEED_OPTIONAL);
    ch3rma_watcher_drain();
    if (error != 0)
        return error;
    if (entry->tree && !ch3rma_watcher_watch_pinned(pages, &entry->boundaries))
        ch3rma_pin_retire(&cache.pins, entry);
    *pin = entry;
    return 0;
}

static int add_merged_entry(struct ch3rma_span pages, enum ch3rma_access access,
                            struct ch3rma_pin **pin)
{
    /* Where pages are watched only once they are pinned, a neighbour could go unseen in between. */
    const struct ch3rma_span merged =
        ch3rma_uffd_write_protects() ? merge_overlaps(&cache.trees[access], pages) : pages;
    if (!ch3rma_span_covers(pages, merged) && add_entry(merged, access, pin) == 0)
        return 0;
    /* A neighbour may have been unmapped, or the merged range may be too much to pin. */
    return add_entry(pages, access, pin);
}

static int pin_uncached(void *start, size_t bytes, enum ch3rma_access access,
                        enum ch3rma_pin_need need, struct ch3rma_pin **pin)
{
    const struct ch3rma_span pages = ch3rma_span_of_pages(start, bytes);
    if (ch3rma_span_bytes(pages) == 0)
        return EINVAL;
    struct ch3rma_pin *made = ch3rma_pin_create(pages);
    if (!made)
        return ENOMEM;
    made->bytes = (struct ch3rma_span){(uintptr_t)start, (uintptr_t)start + bytes};
    const int error = ch3rma_pin_register(&cache.pins, made, start, bytes, access, need);
    if (error == 0)
        *pin = made;
    return error;
}

static int pin_for_one_use(const void *start, size_t bytes, enum ch3rma_access access,
                           struct ch3rma_pin **pin)
{
    const uint64_t began = ch3rma_now();
    const int error = pin_uncached((void *)start, bytes, access, CH3RMA_NEED_OPTIONAL, pin);
    if (error == 0)
        (*pin)->nanoseconds = ch3rma_now() - began + 1;
    return error;
}

static struct ch3rma_pin *acquire(const void *start, size_t bytes, enum ch3rma_access access)
{
    const struct ch3rma_span pages = ch3rma_span_of_pages(start, bytes);
    if (!cache.open || ch3rma_span_bytes(pages) == 0)
        return NULL;

    const struct ch3rma_span exact = {(uintptr_t)start, (uintptr_t)start + bytes};
    struct ch3rma_pin *pin = access != CH3RMA_ACCESS_REMOTE ? borrow(exact, pages) : NULL;
    enum ch3rma_watch_state state = pin ? CH3RMA_WATCH_INTACT : CH3RMA_WATCH_UNKNOWN;
    if (!pin && cache.pins.counts.watching && access != CH3RMA_ACCESS_REMOTE) {
        ch3rma_watcher_drain();
        state = look_up(pages, access, &pin);
    }
    if (state == CH3RMA_WATCH_INTACT) {
        cache.pins.counts.hits++;
        return pin;
    }

    cache.pins.counts.misses++;
    int error = state == CH3RMA_WATCH_LOST ? add_merged_entry(pages, access, &pin) : ENOTSUP;
    if (error == ENOTSUP) {
        if (!ch3rma_cost_favours_pinning(&cache.pins.costs, ch3rma_span_bytes(pages)))
            return NULL;
        error = pin_for_one_use(start, bytes, access, &pin);
    }
    cache.pins.counts.refusals += error != 0;
    return error == 0 ? pin : NULL;
}

struct ch3rma_pin *ch3rma_dreg_acquire(const void *start, size_t bytes, enum ch3rma_access access)
{
    lock();
    struct ch3rma_pin *pin = acquire(start, bytes, access);
    unlock();
    return pin;
}

void ch3rma_dreg_hold(struct ch3rma_pin *pin)
{
    lock();
    ch3rma_pin_hold(&cache.pins, pin);
    unlock();
}

void ch3rma_dreg_release(struct ch3rma_pin *pin)
{
    if (!pin)
        return;
    lock();
    ch3rma_pin_drop(&cache.pins, pin);
    ch3rma_watcher_drain();
    unlock();
}

void ch3rma_dreg_on_freed(void (*notify)(void))
{
    ch3rma_watcher_notify(notify);
}

void ch3rma_dreg_collect(void)
{
    if (!ch3rma_watcher_has_events())
        return;
    lock();
    ch3rma_watcher_drain();
    unlock();
}

/* ---- Exact pins ---- */

static ch3rma_status explain_refusal(int error, size_t bytes)
{
    cache.pins.counts.refusals++;
    if (error == EDQUOT)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM,
                           "no room to pin %zu bytes: %" PRIu64 " of at most %" PRIu64
                           " are pinned",
                           bytes, cache.pins.counts.pinned_bytes, cache.pins.counts.limit_bytes);
    return CH3RMA_FAIL(error == ENOMEM ? CH3RMA_ERR_NO_MEM : CH3RMA_ERR_OTHER,
                       "cannot pin %zu bytes: %s", bytes, strerror(error));
}

static ch3rma_status pin_exact(void *start, size_t bytes, enum ch3rma_access access,
                               enum ch3rma_pin_need need, struct ch3rma_pin **pin)
{
    lock();
    ch3rma_watcher_drain();
    const int error = cache.open ? pin_uncached(start, bytes, access, need, pin) : ENODEV;
    const ch3rma_status status = error == 0 ? CH3RMA_OK : explain_refusal(error, bytes);
    unlock();
    return status;
}

ch3rma_status ch3rma_dreg_pin_exact(void *start, size_t bytes, enum ch3rma_access access,
                                    struct ch3rma_pin **pin)
{
    if (!ch3rma_memory_can_pin(start, bytes))
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM,
                           "%zu bytes are more than a rank's share of the memory that is left",
                           bytes);
    return pin_exact(start, bytes, access, CH3RMA_NEED_VITAL, pin);
}

ch3rma_status ch3rma_dreg_pin_window(void *start, size_t bytes, struct ch3rma_pin **pin)
{
    const ch3rma_status status =
        pin_exact(start, bytes, CH3RMA_ACCESS_REMOTE, CH3RMA_NEED_OPTIONAL, pin);
    if (status != CH3RMA_OK || bytes <= LARGEST_UNWATCHED_WINDOW)
        return status;
    struct ch3rma_pin *made = *pin;
    lock();
    ch3rma_watcher_drain();
    made->is_watched = cache.pins.counts.watching && ch3rma_uffd_write_protects() &&
                       ch3rma_watcher_watch(made->pages, false, &made->boundaries) &&
                       list_window(&cache.watched_windows, made);
    unlock();
    return status;
}

void ch3rma_dreg_trust(struct ch3rma_pin *pin)
{
    if (!pin)
        return;
    lock();
    if (pin->trusts++ == 0)
        pin->is_trusted = list_window(&cache.trusted_windows, pin);
    unlock();
}

void ch3rma_dreg_distrust(struct ch3rma_pin *pin)
{
    if (!pin)
        return;
    lock();
    if (--pin->trusts == 0)
        unlist_window(&cache.trusted_windows, pin, &pin->is_trusted);
    unlock();
}

void ch3rma_dreg_unpin_window(struct ch3rma_pin *pin)
{
    if (!pin)
        return;
    lock();
    unlist_window(&cache.watched_windows, pin, &pin->is_watched);
    unlist_window(&cache.trusted_windows, pin, &pin->is_trusted);
    ch3rma_pin_drop(&cache.pins, pin);
    unlock();
}

uint32_t ch3rma_pin_local_key(const struct ch3rma_pin *pin)
{
    return pin->registration.local_key;
}

uint32_t ch3rma_pin_remote_key(const struct ch3rma_pin *pin)
{
    return pin->registration.remote_key;
}

const struct ch3rma_registration *ch3rma_pin_registration(const struct ch3rma_pin *pin)
{
    return &pin->registration;
}

/* ---- Shared mappings that may be cached ---- */

void ch3rma_dreg_add_shared(const void *start, size_t bytes)
{
    struct ch3rma_span *pages = malloc(sizeof *pages);
    if (!pages)
        return;
    *pages = ch3rma_span_of_pages(start, bytes);
    lock();
    if (bytes == 0 || ch3rma_span_tree_overlapping(&cache.shared, *pages) ||
        !ch3rma_span_tree_add(&cache.shared, pages))
        free(pages);
    unlock();
}

void ch3rma_dreg_remove_shared(const void *start, size_t bytes)
{
    const struct ch3rma_span pages = ch3rma_span_of_pages(start, bytes);
    struct ch3rma_span *member = NULL;
    lock();
    while ((member = ch3rma_span_tree_overlapping(&cache.shared, pages))) {
        invalidate_range(*member);
        ch3rma_span_tree_remove(&cache.shared, member);
        free(member);
    }
    unlock();
}

void ch3rma_dreg_forget(const void *start, size_t bytes)
{
    const struct ch3rma_span pages = ch3rma_span_of_pages(start, bytes);
    lock();
    invalidate_range(pages);
    if (cache.pins.counts.watching)
        ch3rma_watcher_unwatch(pages);
    unlock();
}

/* ---- The cache as a whole ---- */

ch3rma_status ch3rma_dreg_probe_watcher(void)
{
    int descriptor = -1;
    const ch3rma_status status = ch3rma_uffd_open(&descriptor);
    if (status == CH3RMA_OK)
        (void)close(descriptor);
    return status;
}

ch3rma_status ch3rma_dreg_open(const struct ch3rma_registrar *registrar)
{
    lock();
    const bool was_open = cache.open;
    if (!was_open) {
        cache.open = true;
        ch3rma_pins_open(&cache.pins, registrar);
        cache.pins.counts.watching =
            ch3rma_settings.userfaultfd && ch3rma_watcher_start(invalidate_range) == CH3RMA_OK;
    }
    unlock();
    return was_open ? CH3RMA_FAIL(CH3RMA_ERR_OTHER, "the registration cache is open already")
                    : CH3RMA_OK;
}

void ch3rma_dreg_close(void)
{
    lock();
    if (cache.open) {
        if (cache.pins.counts.watching)
            ch3rma_watcher_stop();
        ch3rma_span_tree_clear(&cache.watched_windows);
        ch3rma_span_tree_clear(&cache.trusted_windows);
        ch3rma_pins_close(&cache.pins);
        cache.open = false;
    }
    unlock();
}

struct ch3rma_dreg_counts ch3rma_dreg_counts(void)
{
    lock();
    ch3rma_watcher_drain();
    ch3rma_pins_collect(&cache.pins);
    const struct ch3rma_dreg_counts counts = cache.pins.counts;
    unlock();
    return counts;
}
