#include "ch3/rma/lock.h"

#include "ch3/rma/deferred.h"
#include "ch3/rma/flush.h"
#include "ch3/rma/wait.h"
#include "util/clock.h"

/* A remote waiter asks again this often, so the agent never keeps a dead one for long. */
static const uint64_t REMOTE_PATIENCE = CH3RMA_SECOND;

struct ch3rma_lock_put_off ch3rma_lock_put_off;

static struct ch3rma_old_wait lock_wait(struct ch3rma_window *window, int rank)
{
    return (struct ch3rma_old_wait){
        .window = window, .kind = CH3RMA_SYNC_LOCK, .what = "lock", .rank = rank};
}

static ch3rma_status take_on_node(struct ch3rma_window *window, int rank)
{
    const struct ch3rma_target *target = &window->targets[rank];
    struct ch3rma_lockword *lock = &target->control->lock;
    const uint64_t share = ch3rma_own_share(window, target->exclusive);
    if (ch3rma_lockword_try(lock, share))
        return CH3RMA_OK;
    ch3rma_count_contention(window);
    struct ch3rma_old_wait wait = lock_wait(window, rank);
    struct ch3rma_lock_attempt attempt = {
        .locks = &lock, .count = 1, .share = share, .since = ch3rma_now(), .deadline = UINT64_MAX};
    while (ch3rma_lock_step(&attempt, ch3rma_now()) != CH3RMA_LOCK_GRANTED) {
        const ch3rma_status status = ch3rma_old_wait_round(&wait);
        if (status != CH3RMA_OK) {
            ch3rma_lock_abandon(&attempt);
            return status;
        }
    }
    return CH3RMA_OK;
}

static ch3rma_status queue_at_agent(struct ch3rma_window *window, int rank)
{
    struct ch3rma_old_wait wait = lock_wait(window, rank);
    const uint64_t since = ch3rma_now();
    ch3rma_status status = CH3RMA_OK;
    for (bool granted = false; status == CH3RMA_OK && !granted;)
        status = ch3rma_remote_locks(&wait, &rank, 1, ch3rma_lock_flags(&window->targets[rank]),
                                     since, ch3rma_now() + REMOTE_PATIENCE, &granted);
    return status;
}

void ch3rma_lock_forget(const struct ch3rma_window *window)
{
    if (ch3rma_lock_put_off.window == window)
        ch3rma_lock_put_off.window = NULL;
}

static void stop_pending(struct ch3rma_window *window, int rank, enum ch3rma_lock_state state)
{
    window->targets[rank].lock = (uint8_t)state;
    window->pending_locks--;
    if (ch3rma_lock_put_off.rank == rank)
        ch3rma_lock_forget(window);
}

/* If `closing` and all went in one frame, the lock is released already and counts as unchecked. */
static ch3rma_status take_remote(struct ch3rma_window *window, int rank, bool closing)
{
    struct ch3rma_target *target = &window->targets[rank];
    bool bundled = false;
    target->lock = CH3RMA_LOCK_AWAITED;
    ch3rma_status status = ch3rma_remote_lock_bundle(window, rank, closing, &bundled);
    if (status == CH3RMA_OK && !bundled)
        status = queue_at_agent(window, rank);
    if (status != CH3RMA_OK) {
        target->lock = CH3RMA_LOCK_PUT_OFF;
        return status;
    }
    if (bundled)
        ch3rma_deferred_drop(window, rank);
    stop_pending(window, rank, bundled && closing ? CH3RMA_LOCK_UNCHECKED : CH3RMA_LOCK_HELD);
    return ch3rma_open_target(window, rank);
}

static ch3rma_status obtain(struct ch3rma_window *window, int rank, bool closing)
{
    const struct ch3rma_target *target = &window->targets[rank];
    struct ch3rma_old_wait wait = lock_wait(window, rank);
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK && target->lock == CH3RMA_LOCK_AWAITED)
        status = ch3rma_old_wait_round(&wait);
    if (status == CH3RMA_OK && target->lock == CH3RMA_LOCK_PUT_OFF)
        status = take_remote(window, rank, closing);
    return status;
}

ch3rma_status ch3rma_lock_obtain(struct ch3rma_window *window, int rank)
{
    return obtain(window, rank, false);
}

/* Others than the latest are pending only if several threads lock. One that a thread is waiting
 * for with nothing queued holds up no flush. */
ch3rma_status ch3rma_locks_obtain(struct ch3rma_window *window)
{
    ch3rma_status status =
        ch3rma_lock_put_off.window == window ? ch3rma_lock_obtain_earlier() : CH3RMA_OK;
    for (int rank = 0;
         status == CH3RMA_OK && window->pending_locks != 0 && rank < window->team->size; rank++)
        if (window->targets[rank].deferred)
            status = obtain(window, rank, false);
    return status;
}

ch3rma_status ch3rma_lock_obtain_earlier(void)
{
    const struct ch3rma_lock_put_off earlier = ch3rma_lock_put_off;
    if (earlier.window == NULL || !pthread_equal(earlier.thread, pthread_self()))
        return CH3RMA_OK;
    return obtain(earlier.window, earlier.rank, false);
}

static ch3rma_status check_lockable(struct ch3rma_window *window, int rank)
{
    const ch3rma_status status = ch3rma_target_prepare(window, rank);
    if (status != CH3RMA_OK)
        return status;
    if (window->targets[rank].lock != CH3RMA_UNLOCKED)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "target %d is locked already", rank);
    if (window->access == CH3RMA_EPOCH_LOCKS || ch3rma_require_no_access(window) == CH3RMA_OK)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "cannot lock target %d: %s", rank, ch3rma_explanation());
}

ch3rma_status ch3rma_lock(struct ch3rma_window *window, int rank, bool exclusive,
                          unsigned assertions)
{
    ch3rma_status status = check_lockable(window, rank);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_target *target = &window->targets[rank];
    if (window->tally != NULL)
        window->tally->locks++;
    if (assertions & CH3RMA_MODE_NOCHECK) {
        ch3rma_enter_lock_epoch(window, target, CH3RMA_LOCK_UNCHECKED, exclusive);
        return CH3RMA_OK;
    }
    ch3rma_enter_lock_epoch(window, target, CH3RMA_LOCK_AWAITED, exclusive);
    window->pending_locks++;
    status = ch3rma_lock_obtain_earlier();
    if (status == CH3RMA_OK && target->control == NULL) {
        target->lock = CH3RMA_LOCK_PUT_OFF;
        ch3rma_lock_put_off = (struct ch3rma_lock_put_off){window, rank, pthread_self()};
        return CH3RMA_OK;
    }
    if (status == CH3RMA_OK)
        status = take_on_node(window, rank);
    stop_pending(window, rank, CH3RMA_LOCK_HELD);
    if (status == CH3RMA_OK)
        return ch3rma_open_target(window, rank);
    ch3rma_leave_lock_epoch(window, target);
    return status;
}

static ch3rma_status release(struct ch3rma_window *window, int rank)
{
    const struct ch3rma_target *target = &window->targets[rank];
    if (target->lock == CH3RMA_LOCK_HELD && target->control == NULL)
        return ch3rma_remote_unlocks(window, &rank, 1, ch3rma_lock_flags(target));
    const ch3rma_status status =
        ch3rma_settle(window, rank, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FLUSH);
    if (target->lock == CH3RMA_LOCK_HELD)
        ch3rma_lockword_release(&target->control->lock,
                                ch3rma_own_share(window, target->exclusive));
    return status;
}

/* The epoch ends even if the target is lost. */
ch3rma_status ch3rma_unlock(struct ch3rma_window *window, int rank)
{
    ch3rma_status status = ch3rma_target_prepare(window, rank);
    if (status != CH3RMA_OK)
        return status;
    struct ch3rma_target *target = &window->targets[rank];
    if (target->lock == CH3RMA_UNLOCKED)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "target %d is not locked by MPI_Win_lock", rank);
    if (!target->open)
        status = obtain(window, rank, true);
    if (target->open) {
        const ch3rma_status released = release(window, rank);
        status = released != CH3RMA_OK ? released : status;
    } else {
        ch3rma_deferred_drop(window, rank);
        stop_pending(window, rank, CH3RMA_LOCK_UNCHECKED);
    }
    ch3rma_leave_lock_epoch(window, target);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    return ch3rma_conclude(window, status);
}
