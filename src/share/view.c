#include "share/view.h"

#include "share/vm.h"
#include "shm/file.h"
#include "util/membarrier.h"
#include "util/thread.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RETRY_NANOSECONDS = 20000, EVENT_PATIENCE_MS = 10, NO_UFFD = -1 };

struct neighbour {
    struct ch3rma_segment_header *header;
    int32_t process;
    uint64_t failed_generations[CH3RMA_EXTENTS]; /* that could not be mapped */
};

struct ch3rma_views ch3rma_views;

/* Changed under the host lock. The thread reads what is atomic, and what was set before that. */
static struct {
    struct ch3rma_segment_header *own;
    struct ch3rma_thread thread;
    _Atomic int remapping; /* the userfaultfd that is about to have an event, or NO_UFFD */
    _Atomic uintptr_t remapped;
    _Atomic size_t neighbour_count;
    struct neighbour neighbours[CH3RMA_MOST_VIEWED_NEIGHBOURS];
    struct ch3rma_extent_entry never_revoked;
} viewer;

static void ring(struct ch3rma_segment_header *header)
{
    atomic_fetch_add(&header->view_bell, 1);
    (void)syscall(SYS_futex, &header->view_bell, FUTEX_WAKE, 1, NULL, NULL, 0); /* cannot fail */
}

/* ---- The thread ---- */

static bool is_in_use(const struct ch3rma_view *view)
{
    for (size_t k = 0; k < CH3RMA_THREAD_SLOTS; k++)
        if (atomic_load(&ch3rma_views.readers[k].view) == view)
            return true;
    return atomic_load(&view->holders) != 0;
}

static void unmap(struct ch3rma_view *view)
{
    struct ch3rma_extent_entry *entry = view->entry;
    const struct ch3rma_span whole =
        ch3rma_huge_pages_of((struct ch3rma_span){view->start, view->start + view->bytes});
    ch3rma_vm_unmap(whole.start + view->shift, ch3rma_span_bytes(whole));
    atomic_store(&view->generation, 0);
    atomic_fetch_sub(&entry->viewers, 1);
}

static struct ch3rma_view *end_of_views(void)
{
    return &ch3rma_views.each[(1 + atomic_load(&viewer.neighbour_count)) * CH3RMA_EXTENTS];
}

/* False if some must wait. */
static bool unmap_revoked(void)
{
    bool all = true;
    for (struct ch3rma_view *view = &ch3rma_views.each[CH3RMA_EXTENTS]; view < end_of_views();
         view++) {
        const uint64_t generation = atomic_load(&view->generation);
        if (generation == 0 || generation == atomic_load(&view->entry->generation))
            continue;
        if (ch3rma_membarrier() && !is_in_use(view))
            unmap(view);
        else
            all = false;
    }
    return all;
}

static void read_remap_event(void)
{
    struct uffd_msg message;
    for (int uffd; (uffd = atomic_load(&viewer.remapping)) != NO_UFFD;) {
        if (!ch3rma_vm_next_event(uffd, &message)) /* whatever poll returns, the loop looks again */
            (void)poll(&(struct pollfd){.fd = uffd, .events = POLLIN}, 1, EVENT_PATIENCE_MS);
        else if (message.event == UFFD_EVENT_REMAP && message.arg.remap.from == viewer.remapped)
            atomic_store(&viewer.remapping, NO_UFFD);
    }
}

static void run(const struct ch3rma_thread *self)
{
    for (;;) {
        const uint32_t rung = atomic_load(&viewer.own->view_bell);
        if (ch3rma_thread_must_stop(self))
            return;
        read_remap_event();
        const struct timespec retry = {.tv_nsec = RETRY_NANOSECONDS};
        /* Whatever ends the wait, the loop looks again. */
        (void)syscall(SYS_futex, &viewer.own->view_bell, FUTEX_WAIT, rung,
                      unmap_revoked() ? NULL : &retry, NULL, 0);
    }
}

static void wake_thread(void)
{
    ring(viewer.own);
}

bool ch3rma_views_start(struct ch3rma_segment_header *own)
{
    if (viewer.thread.running && viewer.own == own)
        return true;
    if (viewer.thread.running)
        ch3rma_thread_stop(&viewer.thread, wake_thread);
    viewer.own = own;
    viewer.remapping = NO_UFFD;
    return ch3rma_membarrier_exists() &&
           ch3rma_thread_start(&viewer.thread, "ch3rma-views", run) == CH3RMA_OK;
}

void ch3rma_views_stop(void)
{
    if (viewer.thread.running)
        ch3rma_thread_stop(&viewer.thread, wake_thread);
    for (struct ch3rma_view *view = &ch3rma_views.each[CH3RMA_EXTENTS]; view < end_of_views();
         view++)
        if (view->generation != 0)
            unmap(view);
    viewer.neighbour_count = 0;
}

void ch3rma_views_tell_neighbours(void)
{
    for (size_t k = 0; k < atomic_load(&viewer.neighbour_count); k++)
        if (atomic_load(&viewer.neighbours[k].header->has_views))
            ring(viewer.neighbours[k].header);
}

bool ch3rma_views_remap(int uffd, uintptr_t from, uint64_t bytes, uintptr_t to, bool leave_empty)
{
    atomic_store(&viewer.remapped, from);
    atomic_store(&viewer.remapping, uffd);
    ring(viewer.own);
    const bool remapped = ch3rma_vm_remap(from, bytes, to, leave_empty);
    if (!remapped)
        atomic_store(&viewer.remapping, NO_UFFD);
    while (atomic_load(&viewer.remapping) != NO_UFFD)
        (void)sched_yield();
    return remapped;
}

/* ---- The application's threads ---- */

void ch3rma_views_prepare(void)
{
    struct ch3rma_view *own = &ch3rma_views.each[CH3RMA_OWN_VIEW];
    viewer.never_revoked.generation = 1;
    own->entry = &viewer.never_revoked;
    own->bytes = UINT64_MAX;
    own->generation = 1;
    /* With other threads this takes milliseconds, so then the thread does it when it must. */
    if (ch3rma_program_threads() == 1)
        (void)ch3rma_membarrier();
}

void ch3rma_views_enrol(void)
{
    struct ch3rma_reader *reader = &ch3rma_views.readers[ch3rma_thread_slot()];
    if (atomic_load_explicit(&reader->thread, memory_order_relaxed) == 0)
        atomic_store_explicit(&reader->thread, ch3rma_thread_pointer(), memory_order_relaxed);
}

uint16_t ch3rma_views_add_neighbour(const struct ch3rma_segment *neighbour)
{
    const size_t index = viewer.neighbour_count;
    viewer.neighbours[index] = (struct neighbour){neighbour->header, neighbour->name.process, {0}};
    viewer.neighbour_count = index + 1;
    return (uint16_t)((1 + index) * CH3RMA_EXTENTS);
}

/* While it counts as a viewer of this generation, the owner keeps the entry and the descriptor. */
static bool map(struct ch3rma_view *view, struct ch3rma_extent_entry *entry, uint64_t generation,
                int32_t owner)
{
    atomic_store(&viewer.own->has_views, true);
    atomic_fetch_add(&entry->viewers, 1);
    const int descriptor = atomic_load(&entry->generation) == generation
                               ? ch3rma_file_open((struct ch3rma_file){owner, entry->descriptor})
                               : -1;
    const struct ch3rma_span pages = {entry->start, entry->end};
    const struct ch3rma_span whole = ch3rma_huge_pages_of(pages);
    const uintptr_t here =
        descriptor < 0 ? 0 : ch3rma_vm_map_like(whole, PROT_READ | PROT_WRITE, descriptor);
    if (descriptor >= 0)
        (void)close(descriptor);
    if (here == 0) {
        atomic_fetch_sub(&entry->viewers, 1);
        return false;
    }
    /* Without these a child keeps the extent from moving out, and a core file is larger. */
    (void)ch3rma_vm_advise(here, ch3rma_span_bytes(whole), MADV_DONTFORK);
    (void)ch3rma_vm_advise(here, ch3rma_span_bytes(whole), MADV_DONTDUMP);
    view->entry = entry;
    view->start = pages.start;
    view->bytes = ch3rma_span_bytes(pages);
    view->shift = here - whole.start;
    atomic_store(&view->generation, generation);
    if (atomic_load(&entry->generation) != generation)
        ring(viewer.own); /* the thread may have looked too early */
    return true;
}

uint16_t ch3rma_view_find(struct ch3rma_segment_header *own, uint16_t first, uint64_t address,
                          uint64_t bytes)
{
    struct neighbour *owner = &viewer.neighbours[first / CH3RMA_EXTENTS - 1];
    for (uint32_t left = atomic_load(&owner->header->published); left != 0; left &= left - 1) {
        const int slot = __builtin_ctz(left);
        struct ch3rma_view *view = &ch3rma_views.each[first + slot];
        struct ch3rma_extent_entry *entry = &owner->header->extents[slot];
        const uint64_t generation = atomic_load(&entry->generation);
        if (address < entry->start || address >= entry->end)
            continue;
        if (atomic_load(&view->generation) == 0 && generation % 2 != 0 &&
            generation != owner->failed_generations[slot] &&
            !(ch3rma_vm_is_unlimited() && ch3rma_views_start(own) &&
              map(view, entry, generation, owner->process)))
            owner->failed_generations[slot] = generation;
        if (ch3rma_view_covers(view, address, bytes))
            return (uint16_t)(first + slot);
    }
    return CH3RMA_NO_VIEW;
}

bool ch3rma_view_hold(struct ch3rma_view *view, uint64_t address, uint64_t bytes)
{
    atomic_fetch_add(&view->holders, 1);
    if (ch3rma_view_covers(view, address, bytes))
        return true;
    ch3rma_view_release(view);
    return false;
}
