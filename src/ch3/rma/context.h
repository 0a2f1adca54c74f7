/* All that the engine keeps for the process, apart from the agent's and the transports' own state.
 * Under the host lock, unless a field says otherwise. */
#ifndef CH3RMA_RMA_CONTEXT_H
#define CH3RMA_RMA_CONTEXT_H

#include "api/engine.h"
#include "ep/endpoint.h"
#include "shm/heap.h"
#include "util/thread_slot.h"
#include "util/tsan.h"

#include <sys/queue.h>

struct ch3rma_comm;
struct ch3rma_pending_lock;

/* How many more calls of a thread the fast path may finish before the engine looks at one. Without
 * the lock: threads that share these may lose each other's updates, which does no harm. */
struct ch3rma_credits {
    _Alignas(CH3RMA_CACHE_LINE) int polls; /* see progress.h */
    int accumulates;                       /* see op_batch.h */
};

struct ch3rma_context {
    struct ch3rma_job job;  /* constant from the start on, like the next two */
    uintptr_t first_thread; /* the one that started the engine */
    bool memcheck;          /* the program runs under a memory checker */

    struct ch3rma_heap heap; /* with this process's segment */
    struct ch3rma_ep_table endpoints;
    TAILQ_HEAD(, ch3rma_comm) comms; /* the latest used first */
    /* A window has used them, so peers may remember them, and they stay open until the end. */
    bool segment_established, network_established;
    bool keeps_memory; /* the program never freed some of it */
    bool advised_on_pinning, announced_fallback;

    uint64_t windows_begun; /* numbers them for CH3RMA_HINTS and the report */
    int held_views;
    uint64_t least_credit;                     /* for page sharing */
    int agent_windows;                         /* those in which some rank needs an agent */
    struct ch3rma_pending_lock *pending_locks; /* at most one for each thread */
    struct ch3rma_request *requests; /* incomplete, newest first; tested without the lock */
    struct ch3rma_request *spare_requests;
    unsigned spare_request_count;
    unsigned host_turns, idle_turns, poll_rounds;
    unsigned ring_traffic, ring_polls, ring_polls_left;
    struct ch3rma_credits credits[CH3RMA_THREAD_SLOTS];
};

extern CH3RMA_HIDDEN struct ch3rma_context ch3rma_context;

/* Most programs that ask for threads call MPI from one, which then pays nothing for them. */
CH3RMA_INLINE struct ch3rma_credits *ch3rma_own_credits(void)
{
    if (CH3RMA_UNLIKELY(ch3rma_thread_pointer() != ch3rma_context.first_thread))
        return &ch3rma_context.credits[ch3rma_thread_slot()];
    return &ch3rma_context.credits[0];
}

CH3RMA_INLINE void ch3rma_grant(int *credit, int amount)
{
    __atomic_store_n(credit, amount, __ATOMIC_RELAXED);
}

/* False once it is used up. */
CH3RMA_INLINE bool ch3rma_spend(int *credit, int cost)
{
    const int left = __atomic_load_n(credit, __ATOMIC_RELAXED) - cost;
    ch3rma_grant(credit, left);
    return CH3RMA_LIKELY(left > 0);
}

/* Does nothing if it is open. */
ch3rma_status ch3rma_context_open_segment(void);

/* After a creation has failed: closes what it opened, so that the host finds all that it would have
 * found without the engine. */
void ch3rma_context_release_unused(void);

void ch3rma_context_count_agent_window(int change);

static inline void ch3rma_enter(void)
{
    if (CH3RMA_UNLIKELY(ch3rma_context.job.threaded))
        ch3rma_host_lock();
}

static inline ch3rma_status ch3rma_leave(ch3rma_status status)
{
    CH3RMA_ORDER_IN_RANK();
    if (CH3RMA_UNLIKELY(ch3rma_context.job.threaded))
        ch3rma_host_unlock();
    return status;
}

#endif
