/* A view: this process's mapping of a neighbour's extent.
 *
 * The owner revokes an extent by changing its generation, and waits until no neighbour maps it. A
 * thread that uses a view announces that first and checks the generation second. The thread
 * ch3rma-views unmaps a revoked view once nobody announces it, whatever the program is doing. */
#ifndef CH3RMA_SHARE_VIEW_H
#define CH3RMA_SHARE_VIEW_H

#include "shm/segment.h"
#include "util/thread_slot.h"

enum {
    CH3RMA_MOST_VIEWED_NEIGHBOURS = 511,
    CH3RMA_NO_VIEW = 0,
    CH3RMA_OWN_VIEW = 1, /* all of this process's memory, where it is */
};

struct ch3rma_view {
    _Atomic uint64_t generation; /* 0 unless it is mapped. Its store publishes the rest */
    struct ch3rma_extent_entry *entry;
    uint64_t start, bytes; /* in the owner */
    uint64_t shift;        /* from there to here */
    _Atomic uint64_t holders;
};

/* Where one thread announces a view without an atomic instruction. The unmapper pays for the order
 * instead, with membarrier. */
struct ch3rma_reader {
    _Alignas(CH3RMA_CACHE_LINE) _Atomic uintptr_t thread; /* set once */
    const struct ch3rma_view *_Atomic view;
};

/* Static, because the heap may be in the middle of a move when the unmapper reads them. */
struct ch3rma_views {
    struct ch3rma_reader readers[CH3RMA_THREAD_SLOTS];
    struct ch3rma_view each[(1 + CH3RMA_MOST_VIEWED_NEIGHBOURS) * CH3RMA_EXTENTS];
};

extern CH3RMA_HIDDEN struct ch3rma_views ch3rma_views;

/* ---- Without the host lock ---- */

CH3RMA_INLINE bool ch3rma_view_covers(const struct ch3rma_view *view, uint64_t address,
                                      uint64_t bytes)
{
    const uint64_t generation = atomic_load_explicit(&view->generation, memory_order_acquire);
    if (generation == 0 ||
        generation != atomic_load_explicit(&view->entry->generation, memory_order_relaxed))
        return false;
    const uint64_t within = address - view->start;
    return within < view->bytes && bytes <= view->bytes - within;
}

CH3RMA_INLINE void ch3rma_view_leave(struct ch3rma_reader *reader)
{
    atomic_store_explicit(&reader->view, NULL, memory_order_release);
}

/* NULL unless the view covers the bytes, and this thread has a reader. The caller must leave soon,
 * and without waiting. */
CH3RMA_INLINE struct ch3rma_reader *ch3rma_view_enter(const struct ch3rma_view *view,
                                                      uint64_t address, uint64_t bytes)
{
    const uintptr_t thread = ch3rma_thread_pointer();
    struct ch3rma_reader *reader = &ch3rma_views.readers[ch3rma_thread_slot()];
    if (CH3RMA_UNLIKELY(atomic_load_explicit(&reader->thread, memory_order_relaxed) != thread))
        return NULL;
    atomic_store_explicit(&reader->view, view, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (CH3RMA_LIKELY(ch3rma_view_covers(view, address, bytes)))
        return reader;
    ch3rma_view_leave(reader);
    return NULL;
}

/* Keeps a view that this thread has entered, until any thread releases it. */
static inline void ch3rma_view_hold_entered(struct ch3rma_view *view)
{
    atomic_fetch_add(&view->holders, 1);
}

static inline void ch3rma_view_release(struct ch3rma_view *view)
{
    atomic_fetch_sub(&view->holders, 1);
}

/* ---- Under the host lock ---- */

/* Before the first window, and before any thread of the engine. */
void ch3rma_views_prepare(void);

/* Lets this thread enter views, unless another has its reader. */
void ch3rma_views_enrol(void);

/* For a segment that stays open until ch3rma_share_stop. Returns the index of its first view. */
uint16_t ch3rma_views_add_neighbour(const struct ch3rma_segment *neighbour);

/* The index of a view of those bytes, mapped now if need be; or CH3RMA_NO_VIEW. */
uint16_t ch3rma_view_find(struct ch3rma_segment_header *own, uint16_t first, uint64_t address,
                          uint64_t bytes);

/* Like entering, for any thread, which may wait before it releases the view. */
bool ch3rma_view_hold(struct ch3rma_view *view, uint64_t address, uint64_t bytes);

/* ---- For the owner's side ---- */

/* Under the host lock, once no operation is under way. */
void ch3rma_views_stop(void);

/* Under the host lock; does nothing if the thread runs for that segment. */
bool ch3rma_views_start(struct ch3rma_segment_header *own);

/* Makes every neighbour look for revoked views. */
void ch3rma_views_tell_neighbours(void);

/* mremap returns only once its event is read, so the thread does that for one at a time. */
bool ch3rma_views_remap(int uffd, uintptr_t from, uint64_t bytes, uintptr_t to, bool leave_empty);

#endif
