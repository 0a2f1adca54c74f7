/* The engine's calls that programs make millions of times, which an adapter inlines and calls
 * without the host lock. Each runs the first steps of its ..._locked namesake in api/engine.h. On
 * mapped memory they are all that is needed; otherwise the adapter takes the lock and goes on. */
#ifndef CH3RMA_RMA_FAST_PATH_H
#define CH3RMA_RMA_FAST_PATH_H

#include "ch3/rma/progress.h"
#include "ch3/rma/request.h"
#include "ch3/rma/route.h"
#include "ch3/rma/sync_lock.h"

/* The target, or NULL for any rank that must take the longer way. */
CH3RMA_INLINE struct ch3rma_target *ch3rma_fast_target(const struct ch3rma_window *window, int rank)
{
    if (CH3RMA_UNLIKELY((unsigned)rank >= window->fast_ranks))
        return NULL;
    struct ch3rma_target *target = &window->targets[(unsigned)rank];
    if (target == NULL)
        __builtin_unreachable(); /* spares the callers a second test */
    return target;
}

CH3RMA_INLINE bool ch3rma_poll_in_passive_epoch(struct ch3rma_window *window)
{
    return ch3rma_in_passive_epoch(window) && ch3rma_spend_poll_credit(window, CH3RMA_FAST_POLL);
}

enum ch3rma_issue_state {
    CH3RMA_ISSUE_DONE,
    CH3RMA_ISSUE_READY,   /* checked and located: go on to ch3rma_start_locked */
    CH3RMA_ISSUE_UNREADY, /* go on to ch3rma_issue_locked, which also finds any error */
};

/* For a contiguous operation that has some bytes. */
CH3RMA_INLINE enum ch3rma_issue_state ch3rma_issue_inline(struct ch3rma_window *window,
                                                          struct ch3rma_operation *op)
{
    const struct ch3rma_target *target = ch3rma_fast_target(window, op->rank);
    if (CH3RMA_UNLIKELY(target == NULL ||
                        CH3RMA_READ_ONCE(target->locality) == CH3RMA_TARGET_UNKNOWN ||
                        !ch3rma_target_is_open(window, target) || !ch3rma_op_is_defined(op) ||
                        !ch3rma_op_locate(op, target, op->bytes) ||
                        (op->request != NULL && !ch3rma_poll_in_passive_epoch(window))))
        return CH3RMA_ISSUE_UNREADY;
    ch3rma_count_op(window, op);
    return ch3rma_route_inline(window, target, op) ? CH3RMA_ISSUE_DONE : CH3RMA_ISSUE_READY;
}

/* Whether loads and stores are all that a flush of the rank, or of CH3RMA_ALL_RANKS, has to
 * complete. */
CH3RMA_INLINE bool ch3rma_flushes_only_mapped(const struct ch3rma_window *window, int rank)
{
    if (rank == CH3RMA_ALL_RANKS)
        return CH3RMA_READ_ONCE(window->pending_locks) == 0 &&
               CH3RMA_READ_ONCE(window->first_unflushed) == CH3RMA_LIST_END;
    const struct ch3rma_target *target = ch3rma_fast_target(window, rank);
    return target != NULL && ch3rma_is_mapped(target);
}

/* Each of these four returns true if it has done the whole call. Otherwise it has done nothing, and
 * the adapter goes on to the namesake. */

CH3RMA_INLINE bool ch3rma_flush_inline(struct ch3rma_window *window, int rank)
{
    if (CH3RMA_UNLIKELY(!ch3rma_flushes_only_mapped(window, rank) ||
                        !ch3rma_poll_in_passive_epoch(window)))
        return false;
    ch3rma_flush_mapped();
    return true;
}

CH3RMA_INLINE bool ch3rma_sync_inline(struct ch3rma_window *window)
{
    if (CH3RMA_UNLIKELY(!ch3rma_poll_in_passive_epoch(window)))
        return false;
    ch3rma_flush_mapped();
    return true;
}

/* Locks change what a window's threads share, so threads need the host lock for them. */
CH3RMA_INLINE bool ch3rma_lock_inline(struct ch3rma_window *window, int rank, bool exclusive,
                                      unsigned assertions)
{
    struct ch3rma_target *target = ch3rma_fast_target(window, rank);
    return CH3RMA_LIKELY(target != NULL && !ch3rma_context.job.threaded &&
                         target->control != NULL && ch3rma_is_lockable(window, target) &&
                         ch3rma_lock_try(window, target, exclusive, assertions));
}

CH3RMA_INLINE bool ch3rma_unlock_inline(struct ch3rma_window *window, int rank)
{
    struct ch3rma_target *target = ch3rma_fast_target(window, rank);
    if (CH3RMA_UNLIKELY(target == NULL || ch3rma_context.job.threaded ||
                        !ch3rma_is_mapped(target) || target->lock == CH3RMA_UNLOCKED ||
                        !ch3rma_spend_poll_credit(window, CH3RMA_FAST_POLL)))
        return false;
    ch3rma_leave_lock_epoch(window, target);
    return true;
}

/* Before a wait call goes to the host. */
CH3RMA_INLINE void ch3rma_before_waiting(void)
{
    if (CH3RMA_UNLIKELY(CH3RMA_READ_ONCE(ch3rma_context.requests) != NULL))
        ch3rma_requests_spin();
}

#endif
