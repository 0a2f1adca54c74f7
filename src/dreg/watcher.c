/* A thread that unmaps watched memory sleeps, perhaps holding malloc's lock or the cache's, until
 * the event is read. So the watcher's thread takes neither and allocates nothing: it only moves
 * events into a fixed ring, and the cache's callers act on them. */
#include "dreg/watcher.h"

#include "dreg/present.h"
#include "util/clock.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { RING_EVENTS = 1024 };
#define SETTLING_PATIENCE (200 * CH3RMA_MICROSECOND)

static const struct ch3rma_span EVERYTHING = {0, UINTPTR_MAX};

static struct {
    /* Set before the thread starts, under the cache's lock. */
    atomic_int events; /* the userfaultfd; the thread closes it as it ends */
    int stop_signal;
    atomic_bool stopping;
    pthread_t thread;
    void (*_Atomic notify)(void);

    /* Guarded by the cache's lock. */
    void (*invalidate)(struct ch3rma_span replaced);
    bool has_fork_handler;
    struct ch3rma_recent_files recent_files;

    /* The thread adds, and the holder of the cache's lock takes. The store of `added` publishes
     * the entry written before it; the store of `taken` follows the read of the entry it frees. */
    struct {
        atomic_uint reads; /* odd from before an event is read until it is in the ring */
        atomic_uint added, taken;
        atomic_bool overflowed;
        struct ch3rma_span replaced[RING_EVENTS];
    } ring;
} watcher = {.events = -1, .stop_signal = -1};

/* ---- The thread ---- */

static void add_to_ring(struct ch3rma_span replaced)
{
    const unsigned added = atomic_load(&watcher.ring.added);
    if (added - atomic_load(&watcher.ring.taken) == RING_EVENTS) {
        atomic_store(&watcher.ring.overflowed, true);
        return;
    }
    watcher.ring.replaced[added % RING_EVENTS] = replaced;
    atomic_store(&watcher.ring.added, added + 1);
}

/* An event that was not read is offered again. */
static void move_one_event(void)
{
    struct ch3rma_uffd_event event;
    atomic_fetch_add(&watcher.ring.reads, 1);
    if (!ch3rma_uffd_write_protects()) {
        ch3rma_present_read(watcher.events);
        add_to_ring(EVERYTHING);
    } else if (ch3rma_uffd_read(watcher.events, &event) == 0) {
        add_to_ring(event.replaced);
    }
    void (*notify)(void) = atomic_load(&watcher.notify);
    if (notify != NULL)
        notify();
    atomic_fetch_add(&watcher.ring.reads, 1);
}

static void outwait_read(void)
{
    const unsigned reads = atomic_load(&watcher.ring.reads);
    while (reads % 2 == 1 && atomic_load(&watcher.ring.reads) == reads)
        (void)sched_yield();
}

static void close_events(void)
{
    const int events = atomic_exchange(&watcher.events, -1);
    if (events >= 0)
        (void)close(events); /* Linux frees the descriptor whatever it returns */
}

static void *move_events(void *unused)
{
    struct pollfd sources[] = {{.fd = watcher.events, .events = POLLIN},
                               {.fd = watcher.stop_signal, .events = POLLIN}};
    while (!atomic_load(&watcher.stopping)) {
        if (poll(sources, 2, -1) <= 0)
            continue;
        if ((sources[0].revents | sources[1].revents) & POLLNVAL) {
            atomic_store(&watcher.events, -1); /* the program closed them: no entry hits now */
            break;
        }
        if (sources[0].revents)
            move_one_event();
    }
    ch3rma_present_unregister_all(watcher.events);
    /* Not left to the caller: libc discards this thread's stack, which may be watched. */
    close_events();
    return unused;
}

/* ---- Starting and stopping ---- */

static int create_thread_without_signals(void)
{
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    int error = pthread_sigmask(SIG_SETMASK, &all, &before);
    if (error != 0)
        return error;
    error = pthread_create(&watcher.thread, NULL, move_events, NULL);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL); /* a valid mask cannot be refused */
    if (error == 0)
        (void)pthread_setname_np(watcher.thread, "ch3rma-watcher"); /* only for debuggers */
    return error;
}

/* Mappings stay registered until the last copy of the descriptor closes. If a child kept one, its
 * parent would hang in munmap once the thread had gone. */
static int close_events_in_children(void)
{
    const int error = watcher.has_fork_handler ? 0 : pthread_atfork(NULL, NULL, close_events);
    watcher.has_fork_handler = error == 0;
    return error;
}

static int start_thread(void)
{
    watcher.stop_signal = eventfd(0, EFD_CLOEXEC);
    if (watcher.stop_signal < 0)
        return errno;
    atomic_store(&watcher.stopping, false);
    const int error = create_thread_without_signals();
    if (error != 0)
        (void)close(watcher.stop_signal);
    return error;
}

ch3rma_status ch3rma_watcher_start(void (*invalidate)(struct ch3rma_span replaced))
{
    int error = close_events_in_children();
    if (error == 0) {
        int events = -1;
        const ch3rma_status status = ch3rma_uffd_open(&events);
        if (status != CH3RMA_OK)
            return status;
        watcher.events = events;
        watcher.invalidate = invalidate;
        error = start_thread();
    }
    if (error == 0)
        return CH3RMA_OK;
    close_events();
    return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "cannot start the memory watcher: %s", strerror(error));
}

void ch3rma_watcher_stop(void)
{
    const bool has_descriptors = watcher.events >= 0;
    atomic_store(&watcher.stopping, true);
    while (has_descriptors && eventfd_write(watcher.stop_signal, 1) != 0 && errno != EBADF)
        (void)sched_yield();
    (void)pthread_join(watcher.thread, NULL); /* ours, and joinable */
    if (has_descriptors)
        (void)close(watcher.stop_signal);
    atomic_store(&watcher.ring.taken, atomic_load(&watcher.ring.added));
}

void ch3rma_watcher_notify(void (*notify)(void))
{
    atomic_store(&watcher.notify, notify);
    outwait_read();
}

/* ---- The cache's side ---- */

static enum ch3rma_watch_state settled_state(struct ch3rma_span pages)
{
    enum ch3rma_watch_state state = ch3rma_uffd_state(watcher.events, pages);
    if (state != CH3RMA_WATCH_UNSETTLED)
        return state;
    const uint64_t deadline = ch3rma_now() + SETTLING_PATIENCE;
    while (state == CH3RMA_WATCH_UNSETTLED && ch3rma_now() < deadline) {
        (void)sched_yield();
        state = ch3rma_uffd_state(watcher.events, pages);
    }
    return state;
}

/* Registers the mapping whole. Registering a part would split it, which uses up the process's
 * mappings and makes the program's own mremap fail. */
static bool watch_mapping(struct ch3rma_span mapping, uintptr_t page_in_use)
{
    const enum ch3rma_watch_state before =
        settled_state((struct ch3rma_span){page_in_use, page_in_use + ch3rma_page_bytes()});
    /* If it is not watched yet, any entries here are of an earlier mapping that left without an
     * event, as after shmdt. They would verify again once this one is watched, so they go now. */
    if (before == CH3RMA_WATCH_LOST)
        watcher.invalidate(mapping);
    else if (before != CH3RMA_WATCH_INTACT)
        return false;
    /* Also if it is registered already, which may be with another library's userfaultfd. */
    return !ch3rma_uffd_write_protects() || ch3rma_uffd_register(watcher.events, mapping);
}

bool ch3rma_watcher_watch(struct ch3rma_span pages, bool trusted,
                          struct ch3rma_vma_boundaries *boundaries)
{
    struct ch3rma_mappings mappings;
    if (ch3rma_present_is_full()) {
        ch3rma_present_unregister_all(watcher.events);
        watcher.invalidate(EVERYTHING);
    }
    if (!ch3rma_mappings_under(&watcher.recent_files, pages, &mappings))
        return false;
    for (size_t i = 0; i < mappings.count; i++)
        if (!(trusted && ch3rma_uffd_write_protects()) && !mappings.each[i].anonymous)
            return false;

    uintptr_t page = pages.start;
    boundaries->count = 0;
    for (size_t i = 0; i < mappings.count; i++) {
        if (i > 0)
            boundaries->at[boundaries->count++] = page;
        if (!watch_mapping(mappings.each[i].span, page))
            return false;
        page = mappings.each[i].span.end;
    }
    return true;
}

bool ch3rma_watcher_watch_pinned(struct ch3rma_span pages, struct ch3rma_vma_boundaries *boundaries)
{
    if (ch3rma_uffd_write_protects())
        return true;
    const uintptr_t last_page = pages.end - ch3rma_page_bytes();
    if (boundaries->count == CH3RMA_MOST_MAPPINGS - 1)
        return false;
    boundaries->at[boundaries->count++] = last_page;
    return ch3rma_present_register(watcher.events, pages);
}

enum ch3rma_watch_state ch3rma_watcher_verify(struct ch3rma_span pages,
                                              const struct ch3rma_vma_boundaries *boundaries)
{
    for (size_t i = 0; i < boundaries->count && boundaries->at[i] < pages.end; i++) {
        if (boundaries->at[i] <= pages.start)
            continue;
        const enum ch3rma_watch_state state =
            settled_state((struct ch3rma_span){pages.start, boundaries->at[i]});
        if (state != CH3RMA_WATCH_INTACT)
            return state;
        pages.start = boundaries->at[i];
    }
    return settled_state(pages);
}

bool ch3rma_watcher_has_events(void)
{
    return atomic_load(&watcher.ring.added) != atomic_load(&watcher.ring.taken);
}

void ch3rma_watcher_drain(void)
{
    /* A thread that unmaps resumes as soon as its event is read, so it can get here before the
     * event is in the ring. */
    outwait_read();

    const unsigned added = atomic_load(&watcher.ring.added);
    for (unsigned taken = atomic_load(&watcher.ring.taken); taken != added; taken++) {
        watcher.invalidate(watcher.ring.replaced[taken % RING_EVENTS]);
        atomic_store(&watcher.ring.taken, taken + 1);
    }
    if (atomic_load(&watcher.ring.overflowed)) {
        atomic_store(&watcher.ring.overflowed, false);
        watcher.invalidate(EVERYTHING);
    }
}

/* The kernel would let this descriptor unregister another's range, but not register it. */
void ch3rma_watcher_unwatch(struct ch3rma_span pages)
{
    if (!ch3rma_uffd_write_protects()) {
        ch3rma_present_unregister_all(watcher.events);
        watcher.invalidate(EVERYTHING);
    } else if (ch3rma_uffd_register(watcher.events, pages)) {
        ch3rma_uffd_unregister(watcher.events, pages);
    }
}
