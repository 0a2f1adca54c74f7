/* The engine's calls that programs make millions of times, which an adapter inlines and calls
 * without the host lock. Each runs the first steps of its ..._locked namesake in api/engine.h. On
 * mapped memory they are all that is needed; otherwise the adapter takes the lock and goes on. */
#ifndef CH3RMA_RMA_FAST_PATH_H
#define CH3RMA_RMA_FAST_PATH_H

#include "ch3/rma/progress.h"
#include "ch3/rma/request.h"
#include "ch3/rma/route.h"
#include "ch3/rma/sync_lock.h"

CH3RMA_INLINE bool ch3rma_poll_in_passive_epoch(struct ch3rma_window *window)
{
    return ch3rma_in_passive_epoch(window) && !ch3rma_in_burst(window) &&
           ch3rma_spend_poll_credit(CH3RMA_FAST_POLL);
}

/* Whether the target is on this node, and loads and stores are all that it has been given. */
CH3RMA_INLINE bool ch3rma_is_only_mapped(const struct ch3rma_target *target)
{
    return target != NULL && target->control != NULL && ch3rma_is_flushed(target);
}

/* Whether loads and stores are all that a flush of the rank, or of CH3RMA_ALL_RANKS, has to
 * complete. */
CH3RMA_INLINE bool ch3rma_flushes_only_mapped(const struct ch3rma_window *window, int rank)
{
    if (rank == CH3RMA_ALL_RANKS)
        return CH3RMA_READ_ONCE(window->pending_locks) == 0 &&
               CH3RMA_READ_ONCE(window->first_unflushed) == CH3RMA_LIST_END;
    return ch3rma_is_only_mapped(ch3rma_fast_target(window, rank));
}

/* Each of these five returns true if it has done the whole call. Otherwise it has done nothing, and
 * the adapter goes on to the namesake. */

/* For a contiguous operation that has some bytes. */
CH3RMA_INLINE bool ch3rma_issue_inline(struct ch3rma_window *window, struct ch3rma_operation *op,
                                       enum ch3rma_reach reach)
{
    const struct ch3rma_target *target = ch3rma_fast_target(window, op->rank);
    if (!(CH3RMA_HOLDS(target != NULL) && CH3RMA_HOLDS(ch3rma_may_route_inline(target, reach)) &&
          ch3rma_op_is_ready(window, target, op) &&
          (op->request == NULL || ch3rma_spend_poll_credit(CH3RMA_REQUEST_POLL)) &&
          CH3RMA_HOLDS(ch3rma_route_inline(window, target, op, reach))))
        return false;
    if (CH3RMA_UNLIKELY(window->tally != NULL)) {
        ch3rma_count_op(window, op);
        ch3rma_count_route(window, CH3RMA_ROUTE_MAPPED, 1);
    }
    return true;
}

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

/* Locks change what a window's threads share, so in a threaded job these two need its bias.
 * `threaded` is a constant, so that each kind of job has code without jumps. */
CH3RMA_INLINE bool ch3rma_lock_inline(struct ch3rma_window *window, int rank, bool exclusive,
                                      unsigned assertions, bool threaded)
{
    struct ch3rma_target *target = ch3rma_fast_target(window, rank);
    if (CH3RMA_UNLIKELY(target == NULL || (threaded && !ch3rma_bias_enter(&window->locker))))
        return false;
    const bool locked =
        CH3RMA_LIKELY(target->control != NULL && ch3rma_is_lockable(window, target) &&
                      ch3rma_lock_try(window, target, exclusive, assertions));
    if (threaded)
        ch3rma_bias_leave(&window->locker);
    return locked;
}

CH3RMA_INLINE bool ch3rma_unlock_inline(struct ch3rma_window *window, int rank, bool threaded)
{
    struct ch3rma_target *target = ch3rma_fast_target(window, rank);
    if (CH3RMA_UNLIKELY(!ch3rma_is_only_mapped(target) || ch3rma_in_burst(window) ||
                        !ch3rma_spend_poll_credit(CH3RMA_FAST_POLL) ||
                        (threaded && !ch3rma_bias_enter(&window->locker))))
        return false;
    const bool is_locked = CH3RMA_LIKELY(target->lock != CH3RMA_UNLOCKED);
    if (is_locked)
        ch3rma_leave_lock_epoch(window, target);
    if (threaded)
        ch3rma_bias_leave(&window->locker);
    return is_locked;
}

/* Before a wait call goes to the host. */
CH3RMA_INLINE void ch3rma_before_waiting(void)
{
    if (CH3RMA_UNLIKELY(CH3RMA_READ_ONCE(ch3rma_context.requests) != NULL))
        ch3rma_requests_spin();
}

#endif
