/* Private to page sharing: this process's extents, and what moves them. */
#ifndef CH3RMA_SHARE_OWNER_H
#define CH3RMA_SHARE_OWNER_H

#include "share/extent.h"
#include "util/thread.h"

#include <signal.h>

/* Static, because the heap may be in the middle of a move. */
struct ch3rma_owner {
    /* Guards all the rest, and every move. It is never held across an allocation. */
    pthread_mutex_t lock;
    const struct ch3rma_heap *heap; /* NULL until the thread runs */
    struct ch3rma_segment_header *header;
    struct ch3rma_mover mover;
    bool holds_kernel;
    int forks;                                    /* under way; nothing moves meanwhile */
    struct ch3rma_extent extents[CH3RMA_EXTENTS]; /* a vacant one has no pages */
    uint64_t windows[CH3RMA_EXTENTS];             /* the bits of those that each was made for */
    uint32_t unexposed; /* the set of extents with a page that may be in no window */
    uint64_t revoked_at[CH3RMA_EXTENTS];
    struct ch3rma_share_counts counts;

    struct ch3rma_thread thread;
    int stop_signal;
    bool has_fork_handlers;
};

extern struct ch3rma_owner ch3rma_owner;

static inline bool ch3rma_extent_exists(int slot)
{
    return ch3rma_owner.extents[slot].pages.end != 0;
}

/* Two windows with one bit only move each other's pages out sooner. */
static inline uint64_t ch3rma_window_bit(uint32_t window)
{
    return UINT64_C(1) << window % 64;
}

/* Under the host lock. Does nothing if the thread runs. */
enum ch3rma_refusal ch3rma_owner_start(const struct ch3rma_heap *heap, bool host_uses_cma);

/* Also blocks signals, since a handler might touch a range that its own thread is moving. */
void ch3rma_owner_lock(sigset_t *before);
void ch3rma_owner_unlock(const sigset_t *before);

/* ---- With the lock ---- */

/* Whether no thread can be in a system call that a blocked page would fail. */
bool ch3rma_owner_may_block(void);

/* The set of extents whose pages no other thread can be unmapping. */
uint32_t ch3rma_owner_safe_from_unmaps(void);

void ch3rma_owner_publish(int slot);

/* Moves those extents out, or as many as can be. Returns the set of those that remain. */
uint32_t ch3rma_owner_move_out(uint32_t slots);

#endif
