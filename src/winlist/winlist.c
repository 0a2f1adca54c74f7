#include "winlist/winlist.h"

#include "dreg/dreg.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Remote access to some bytes. */
struct grant {
    enum ch3rma_pin_role role;
    const void *start;
    size_t bytes;
    struct ch3rma_pin *pin;
};

struct holding {
    void *memory;
    void (*release)(void *memory);
    struct holding *older;
};

struct ch3rma_winlist_entry {
    void *window;
    TAILQ_ENTRY(ch3rma_winlist_entry) link; /* under the list's lock */
    pthread_mutex_t lock;                   /* covers what follows; taken before dreg's */
    void *grants;                           /* a search tree, by role and start */
    struct holding *newest_holding;
};

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(entry_list, ch3rma_winlist_entry) entries = TAILQ_HEAD_INITIALIZER(entries);

static void lock(pthread_mutex_t *mutex)
{
    (void)pthread_mutex_lock(mutex); /* a default mutex cannot fail */
}

static void unlock(pthread_mutex_t *mutex)
{
    (void)pthread_mutex_unlock(mutex);
}

static ch3rma_status out_of_memory(void)
{
    return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for the list of windows");
}

ch3rma_status ch3rma_winlist_add(void *window, struct ch3rma_winlist_entry **entry)
{
    struct ch3rma_winlist_entry *made = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    *made = (struct ch3rma_winlist_entry){.window = window, .lock = PTHREAD_MUTEX_INITIALIZER};
    lock(&list_lock);
    TAILQ_INSERT_TAIL(&entries, made, link);
    unlock(&list_lock);
    *entry = made;
    return CH3RMA_OK;
}

static int compare_grants(const void *left, const void *right)
{
    const struct grant *first = left;
    const struct grant *second = right;
    if (first->role != second->role)
        return first->role < second->role ? -1 : 1;
    const uintptr_t first_start = (uintptr_t)first->start;
    const uintptr_t second_start = (uintptr_t)second->start;
    return (first_start > second_start) - (first_start < second_start);
}

static struct grant *find_grant(const struct ch3rma_winlist_entry *entry, enum ch3rma_pin_role role,
                                const void *start)
{
    const struct grant key = {.role = role, .start = start};
    struct grant *const *node = tfind(&key, &entry->grants, compare_grants);
    return node ? *node : NULL;
}

static void end_grant(void *node)
{
    struct grant *grant = node;
    ch3rma_dreg_release(grant->pin);
    free(grant);
}

static ch3rma_status add_grant(struct ch3rma_winlist_entry *entry, enum ch3rma_pin_role role,
                               void *start, size_t bytes, struct grant **grant)
{
    struct grant *made = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    *made = (struct grant){.role = role, .start = start, .bytes = bytes};
    ch3rma_status status =
        role == CH3RMA_PIN_CONTROL
            ? ch3rma_dreg_pin_exact(start, bytes, CH3RMA_ACCESS_REMOTE, &made->pin)
            : ch3rma_dreg_pin_window(start, bytes, &made->pin);
    if (status == CH3RMA_OK && !tsearch(made, &entry->grants, compare_grants))
        status = out_of_memory();
    if (status == CH3RMA_OK)
        *grant = made;
    else
        end_grant(made);
    return status;
}

ch3rma_status ch3rma_winlist_pin(struct ch3rma_winlist_entry *entry, enum ch3rma_pin_role role,
                                 void *start, size_t bytes, uint32_t *remote_key)
{
    if (bytes == 0) {
        *remote_key = 0;
        return CH3RMA_OK;
    }
    ch3rma_status status = CH3RMA_OK;
    lock(&entry->lock);
    struct grant *grant = find_grant(entry, role, start);
    if (!grant)
        status = add_grant(entry, role, start, bytes, &grant);
    else if (grant->bytes != bytes)
        status = CH3RMA_FAIL(CH3RMA_ERR_ATTACH, "the window has %zu bytes pinned at %p, not %zu",
                             grant->bytes, start, bytes);
    if (status == CH3RMA_OK)
        *remote_key = ch3rma_pin_remote_key(grant->pin);
    unlock(&entry->lock);
    return status;
}

void ch3rma_winlist_unpin_region(struct ch3rma_winlist_entry *entry, const void *start)
{
    lock(&entry->lock);
    struct grant *grant = find_grant(entry, CH3RMA_PIN_REGION, start);
    if (grant) {
        (void)tdelete(grant, &entry->grants, compare_grants);
        end_grant(grant);
    }
    unlock(&entry->lock);
}

ch3rma_status ch3rma_winlist_hold(struct ch3rma_winlist_entry *entry, void *memory,
                                  void (*release)(void *memory))
{
    struct holding *holding = malloc(sizeof *holding);
    if (!holding) {
        release(memory);
        return out_of_memory();
    }
    lock(&entry->lock);
    *holding = (struct holding){memory, release, entry->newest_holding};
    entry->newest_holding = holding;
    unlock(&entry->lock);
    return CH3RMA_OK;
}

void ch3rma_winlist_remove(struct ch3rma_winlist_entry *entry)
{
    lock(&list_lock);
    TAILQ_REMOVE(&entries, entry, link);
    unlock(&list_lock);

    lock(&entry->lock);
    tdestroy(entry->grants, end_grant);
    struct holding *holding = entry->newest_holding;
    unlock(&entry->lock);

    while (holding) {
        struct holding *older = holding->older;
        holding->release(holding->memory);
        free(holding);
        holding = older;
    }
    (void)pthread_mutex_destroy(&entry->lock);
    free(entry);
}

void *ch3rma_winlist_next(const struct ch3rma_winlist_entry *entry)
{
    lock(&list_lock);
    const struct ch3rma_winlist_entry *next =
        entry ? TAILQ_NEXT(entry, link) : TAILQ_FIRST(&entries);
    void *window = next ? next->window : NULL;
    unlock(&list_lock);
    return window;
}
