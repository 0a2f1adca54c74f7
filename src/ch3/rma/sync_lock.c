#include "ch3/rma/sync_lock.h"

#include "ch3/rma/op_batch.h"
#include "ch3/rma/op_queue.h"
#include "ch3/rma/progress.h"
#include "ch3/rma/wait.h"
#include "util/clock.h"

static ch3rma_status take_on_node(struct ch3rma_window *window, int rank)
{
    struct ch3rma_target *target = &window->targets[rank];
    struct ch3rma_lockword *lock = &target->control->lock;
    const uint64_t share = ch3rma_own_share(window, target->exclusive);
    if (ch3rma_lockword_try(lock, share))
        return CH3RMA_OK;
    ch3rma_count_contention(window);
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, CH3RMA_SYNC_LOCK, "lock", rank);
    struct ch3rma_lock_attempt attempt = {
        .locks = &lock, .count = 1, .share = share, .since = ch3rma_now(), .deadline = UINT64_MAX};
    while (ch3rma_lock_step(&attempt, ch3rma_now()) != CH3RMA_LOCK_GRANTED) {
        const ch3rma_status status = ch3rma_peer_wait_round(&wait);
        if (status != CH3RMA_OK) {
            ch3rma_lock_abandon(&attempt);
            return status;
        }
    }
    return CH3RMA_OK;
}

static ch3rma_status check_lockable(struct ch3rma_window *window, int rank)
{
    const ch3rma_status status = ch3rma_target_prepare(window, rank);
    if (status != CH3RMA_OK || ch3rma_is_lockable(window, &window->targets[rank]))
        return status;
    if (window->targets[rank].lock != CH3RMA_UNLOCKED)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "target %d is locked already", rank);
    (void)ch3rma_require_no_access(window); /* for its message */
    return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "cannot lock target %d: %s", rank, ch3rma_explanation());
}

ch3rma_status ch3rma_lock_locked(struct ch3rma_window *window, int rank, bool exclusive,
                                 unsigned assertions)
{
    ch3rma_status status = check_lockable(window, rank);
    if (status != CH3RMA_OK ||
        ch3rma_lock_try(window, &window->targets[rank], exclusive, assertions))
        return status;
    struct ch3rma_target *target = &window->targets[rank];
    ch3rma_enter_lock_epoch(window, target, CH3RMA_LOCK_PENDING, exclusive);
    status = ch3rma_lock_obtain_earlier();
    if (status == CH3RMA_OK)
        status = target->control == NULL ? ch3rma_pending_lock_add(window, rank)
                                         : take_on_node(window, rank);
    if (status != CH3RMA_OK) {
        ch3rma_op_queue_fail(window, rank, status);
        ch3rma_leave_lock_epoch(window, target);
    } else if (target->control != NULL) {
        ch3rma_op_queue_drain(window, rank); /* other threads may have begun to use the epoch */
        target->lock = CH3RMA_LOCK_HELD;
    }
    return status;
}

/* The epoch ends even if the target is lost. */
ch3rma_status ch3rma_unlock_locked(struct ch3rma_window *window, int rank)
{
    ch3rma_status status = ch3rma_target_prepare(window, rank);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_target *target = &window->targets[rank];
    if (target->lock == CH3RMA_UNLOCKED)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "target %d is not locked by MPI_Win_lock", rank);
    struct ch3rma_fault failure;
    failure.status = CH3RMA_OK;
    if (target->lock >= CH3RMA_LOCK_PENDING)
        ch3rma_fault_record(&failure, ch3rma_lock_obtain_for_unlock(window, rank));
    ch3rma_burst_end(window, true);
    if (target->lock == CH3RMA_LOCK_HELD && target->control == NULL)
        status = ch3rma_remote_unlocks(window, &rank, 1, ch3rma_lock_flags(target));
    else if (ch3rma_has_endpoint(target))
        status = ch3rma_flush_target(window, rank, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FLUSH);
    ch3rma_leave_lock_epoch(window, target);
    if (failure.status != CH3RMA_OK)
        status = ch3rma_fault_status(&failure);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    return ch3rma_conclude(window, status);
}
