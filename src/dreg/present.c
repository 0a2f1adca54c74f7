#include "dreg/present.h"

#include "dreg/uffd.h"
#include "util/bytes.h"

#include <pthread.h>
#include <sys/mman.h>

/* Each may add three mappings to the process. */
enum { MOST_RANGES = 256 };

static struct {
    /* Its holder allocates and unmaps nothing, so the watcher's thread may wait for it. */
    pthread_mutex_t lock;
    struct ch3rma_span ranges[MOST_RANGES];
    size_t count;
} present = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock(void)
{
    (void)pthread_mutex_lock(&present.lock); /* a default mutex cannot fail */
}

static void unlock(void)
{
    (void)pthread_mutex_unlock(&present.lock);
}

static bool advise_last_page(struct ch3rma_span pages, int advice)
{
    return madvise(ch3rma_pointer(pages.end - ch3rma_page_bytes()), ch3rma_page_bytes(), advice) ==
           0;
}

/* mremap would grow a registered mapping in place, with absent pages and no event. It refuses to
 * grow two, and realloc then copies. Advice on read-ahead splits a mapping and does nothing else.
 */
static bool split_off_last_page(struct ch3rma_span pages)
{
    return madvise(ch3rma_pointer(pages.start), ch3rma_span_bytes(pages), MADV_NORMAL) == 0 &&
           advise_last_page(pages, MADV_RANDOM);
}

bool ch3rma_present_is_full(void)
{
    lock();
    const bool full = present.count == MOST_RANGES;
    unlock();
    return full;
}

bool ch3rma_present_register(int descriptor, struct ch3rma_span pages)
{
    lock();
    const bool registered = present.count < MOST_RANGES && split_off_last_page(pages) &&
                            ch3rma_uffd_register(descriptor, pages);
    if (registered)
        present.ranges[present.count++] = pages;
    else
        (void)advise_last_page(pages, MADV_NORMAL); /* or it stays split */
    unlock();
    return registered;
}

static void unregister_all(int descriptor)
{
    for (; present.count > 0; present.count--) {
        const struct ch3rma_span pages = present.ranges[present.count - 1];
        ch3rma_uffd_unregister(descriptor, pages);
        (void)advise_last_page(pages, MADV_NORMAL); /* it may be gone */
    }
}

void ch3rma_present_unregister_all(int descriptor)
{
    lock();
    unregister_all(descriptor);
    unlock();
}

void ch3rma_present_read(int descriptor)
{
    struct ch3rma_uffd_event event;
    lock();
    unregister_all(descriptor);
    /* Pages that have moved are on no list, nor is what a mapping of a file left of a range. */
    if (ch3rma_uffd_read(descriptor, &event) == 0)
        ch3rma_uffd_unregister(descriptor, event.registered);
    unlock();
}
