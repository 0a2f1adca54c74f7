#include "ch3/rma/sync_lock.h"

#include "ch3/rma/op_batch.h"
#include "ch3/rma/op_queue.h"
#include "ch3/rma/progress.h"
#include "ch3/rma/wait.h"
#include "util/clock.h"

static ch3rma_status take_word(struct ch3rma_peer_wait *wait,
                               const struct ch3rma_lock_attempt *attempt, bool *granted)
{
    enum ch3rma_lock_outcome outcome = CH3RMA_LOCK_WAITING;
    while ((outcome = ch3rma_lock_step(attempt, ch3rma_now())) == CH3RMA_LOCK_WAITING) {
        const ch3rma_status status = ch3rma_peer_wait_round(wait);
        if (status != CH3RMA_OK) {
            ch3rma_lock_abandon(attempt);
            return status;
        }
    }
    *granted = outcome == CH3RMA_LOCK_GRANTED;
    return CH3RMA_OK;
}

static ch3rma_status take_on_node(struct ch3rma_window *window, int rank)
{
    const bool exclusive = window->targets[rank].exclusive;
    struct ch3rma_peer_wait wait = ch3rma_peer_wait(window, CH3RMA_SYNC_LOCK, "lock", rank);
    struct ch3rma_lock_attempt attempt = {.lock = &window->targets[rank].control->lock,
                                          .share = ch3rma_own_share(window, exclusive),
                                          .since = ch3rma_now(),
                                          .deadline = UINT64_MAX};
    bool granted = false;
    ch3rma_status status = exclusive ? CH3RMA_OK : take_word(&wait, &attempt, &granted);
    for (unsigned attempts = 0; status == CH3RMA_OK && !granted; attempts++) {
        status = ch3rma_gate_await(window, CH3RMA_GATE_EXCLUSIVE, NULL);
        if (status != CH3RMA_OK)
            break;
        attempt.deadline = ch3rma_now() + ch3rma_gate_patience(attempts);
        status = take_word(&wait, &attempt, &granted);
        ch3rma_gate_leave(&window->exposure.control->member, CH3RMA_GATE_EXCLUSIVE);
    }
    if (wait.loop.round != 0)
        ch3rma_count_contention(window);
    return status;
}

static ch3rma_status check_lockable(struct ch3rma_window *window, int rank)
{
    const ch3rma_status status = ch3rma_target_prepare(window, rank);
    if (status != CH3RMA_OK ||
        (!window->all_by_target && ch3rma_is_lockable(window, ch3rma_target_of(window, rank))))
        return status;
    if (!window->all_by_target && ch3rma_target_of(window, rank)->lock != CH3RMA_UNLOCKED)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "target %d is locked already", rank);
    (void)ch3rma_require_no_access(window); /* for its message */
    return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "cannot lock target %d: %s", rank, ch3rma_explanation());
}

/* Any thread's progress may change the locks of a window that spans nodes. */
static void claim_locks(struct ch3rma_window *window)
{
    if (ch3rma_context.job.threaded && !ch3rma_comm_spans_nodes(window->comm))
        ch3rma_bias_claim(&window->locker);
}

ch3rma_status ch3rma_lock_target(struct ch3rma_window *window, int rank, bool exclusive,
                                 unsigned assertions)
{
    struct ch3rma_target *target = ch3rma_target_of(window, rank);
    ch3rma_count_exclusive_lock(window, exclusive);
    if (ch3rma_lock_try(window, target, exclusive, assertions))
        return CH3RMA_OK;
    ch3rma_enter_lock_epoch(window, target, CH3RMA_LOCK_PENDING, exclusive);
    ch3rma_status status = ch3rma_lock_obtain_earlier();
    if (status == CH3RMA_OK)
        status = target->control == NULL ? ch3rma_pending_lock_add(window, rank)
                                         : take_on_node(window, rank);
    if (status != CH3RMA_OK) {
        ch3rma_op_queue_fail(window, rank, status);
        ch3rma_count_exclusive_lock(window, -exclusive);
        ch3rma_leave_lock_epoch(window, target);
    } else if (target->control != NULL) {
        ch3rma_op_queue_drain(window, rank); /* other threads may have begun to use the epoch */
        target->lock = CH3RMA_LOCK_HELD;
    }
    return status;
}

ch3rma_status ch3rma_lock_locked(struct ch3rma_window *window, int rank, bool exclusive,
                                 unsigned assertions)
{
    claim_locks(window);
    const ch3rma_status status = check_lockable(window, rank);
    return status != CH3RMA_OK ? status : ch3rma_lock_target(window, rank, exclusive, assertions);
}

/* The epoch ends even if the target is lost. */
ch3rma_status ch3rma_unlock_target(struct ch3rma_window *window, int rank)
{
    struct ch3rma_target *target = ch3rma_target_of(window, rank);
    ch3rma_status status = CH3RMA_OK;
    struct ch3rma_fault failure;
    failure.status = CH3RMA_OK;
    if (target->lock >= CH3RMA_LOCK_PENDING)
        ch3rma_fault_record(&failure, ch3rma_lock_obtain_for_unlock(window, rank));
    ch3rma_burst_end(window, true);
    if (target->lock == CH3RMA_LOCK_HELD && target->control == NULL)
        status = ch3rma_remote_unlock(window, rank, ch3rma_lock_flags(target));
    else if (ch3rma_has_endpoint(target))
        status = ch3rma_flush_target(window, rank, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FLUSH);
    ch3rma_gate_leave_for(window, rank);
    ch3rma_count_exclusive_lock(window, -target->exclusive);
    ch3rma_leave_lock_epoch(window, target);
    if (failure.status != CH3RMA_OK)
        status = ch3rma_fault_status(&failure);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    return ch3rma_conclude(window, status);
}

ch3rma_status ch3rma_unlock_locked(struct ch3rma_window *window, int rank)
{
    claim_locks(window);
    const ch3rma_status status = ch3rma_target_prepare(window, rank);
    if (status != CH3RMA_OK)
        return status;
    if (window->all_by_target || ch3rma_target_of(window, rank)->lock == CH3RMA_UNLOCKED)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "target %d is not locked by MPI_Win_lock", rank);
    return ch3rma_unlock_target(window, rank);
}
