/* MPI_Win_lock_all: on return no rank holds an exclusive lock, or can get one.
 *
 * That moment never comes while some rank goes round hand over hand. A call that is starved so
 * opens a lock epoch instead, which takes a shared lock on each target at its first use. */
#include "ch3/rma/sync_lock.h"

#include "ch3/rma/progress.h"

/* The fast path would take MPI_Win_lock and MPI_Win_unlock for part of that epoch. */
static void set_by_target(struct ch3rma_window *window, bool by_target)
{
    window->all_by_target = by_target;
    CH3RMA_WRITE_ONCE(window->fast_ranks, ch3rma_count_fast_ranks(window));
}

/* No call announces the program's loads and stores, so its own lock comes at once. */
static ch3rma_status lock_by_target(struct ch3rma_window *window)
{
    set_by_target(window, true);
    const ch3rma_status status = ch3rma_lock_target(window, window->comm->rank, false, 0);
    if (status != CH3RMA_OK)
        set_by_target(window, false);
    return status;
}

/* Another thread may be taking it. An operation that was queued meanwhile could escape a flush. */
ch3rma_status ch3rma_lock_at_first_use(struct ch3rma_window *window, int rank)
{
    const ch3rma_status status = ch3rma_target_of(window, rank)->lock == CH3RMA_UNLOCKED
                                     ? ch3rma_lock_target(window, rank, false, 0)
                                     : CH3RMA_OK;
    return status != CH3RMA_OK ? status : ch3rma_lock_obtain(window, rank);
}

static ch3rma_status unlock_by_target(struct ch3rma_window *window)
{
    struct ch3rma_fault failure;
    failure.status = CH3RMA_OK;
    for (int rank = 0; rank < window->comm->size; rank++)
        if (ch3rma_target_of(window, rank)->lock != CH3RMA_UNLOCKED)
            ch3rma_fault_record(&failure, ch3rma_unlock_target(window, rank));
    set_by_target(window, false);
    return ch3rma_fault_status(&failure);
}

ch3rma_status ch3rma_lock_all(struct ch3rma_window *window, unsigned assertions)
{
    ch3rma_status status = ch3rma_require_no_access(window);
    if (status != CH3RMA_OK)
        return status;
    bool starved = false;
    window->all_unchecked = (assertions & CH3RMA_MODE_NOCHECK) != 0;
    if (!window->all_unchecked)
        status = ch3rma_lock_obtain_earlier();
    if (!window->all_unchecked && status == CH3RMA_OK)
        status = ch3rma_gate_await(window, CH3RMA_GATE_ALL, &starved);
    window->all_was_starved = starved;
    if (starved)
        return lock_by_target(window);
    if (window->tally != NULL)
        window->tally->locks++;
    if (status == CH3RMA_OK)
        ch3rma_set_access(window, CH3RMA_EPOCH_LOCK_ALL);
    return status;
}

/* The epoch ends even if a target is lost. */
ch3rma_status ch3rma_unlock_all(struct ch3rma_window *window)
{
    if (window->all_by_target)
        return unlock_by_target(window);
    if (window->access != CH3RMA_EPOCH_LOCK_ALL)
        return CH3RMA_FAIL(CH3RMA_ERR_SYNC, "no epoch of MPI_Win_lock_all is open");
    const ch3rma_status status =
        ch3rma_flush_targets(window, CH3RMA_LEVEL_VISIBLE, CH3RMA_SYNC_FLUSH);
    if (!window->all_unchecked)
        ch3rma_gate_leave(&window->exposure.control->member, CH3RMA_GATE_ALL);
    ch3rma_set_access(window, CH3RMA_EPOCH_NONE);
    if (status == CH3RMA_OK)
        ch3rma_count_poll();
    return ch3rma_conclude(window, status);
}
