/* MPI_Win_lock_all: on return no rank holds an exclusive lock, or can get one. */
#include "ch3/rma/sync_lock.h"

#include "ch3/rma/progress.h"

ch3rma_status ch3rma_lock_all(struct ch3rma_window *window, unsigned assertions)
{
    ch3rma_status status = ch3rma_require_no_access(window);
    if (status != CH3RMA_OK)
        return status;
    if (window->tally != NULL)
        window->tally->locks++;
    window->all_unchecked = (assertions & CH3RMA_MODE_NOCHECK) != 0;
    if (!window->all_unchecked)
        status = ch3rma_lock_obtain_earlier();
    if (!window->all_unchecked && status == CH3RMA_OK)
        status = ch3rma_gate_await(window, CH3RMA_GATE_ALL);
    if (status == CH3RMA_OK)
        ch3rma_set_access(window, CH3RMA_EPOCH_LOCK_ALL);
    return status;
}

/* The epoch ends even if a target is lost. */
ch3rma_status ch3rma_unlock_all(struct ch3rma_window *window)
{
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
