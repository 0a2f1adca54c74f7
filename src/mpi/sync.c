#include "mpi/sync.h"

#include <stdlib.h>

enum { SMALL_GROUP = 128 };

typedef ch3rma_status epoch_opener(struct ch3rma_window *window, const int *job_ranks, int count,
                                   unsigned assertions);

/* MVAPICH2 checks only the assertions of the locks. */
static ch3rma_status check_modes(const struct ch3rma_window *window, int modes, int allowed)
{
    if ((modes & ~allowed) == 0 || ch3rma_tolerate(window, CH3RMA_VIOLATION_ASSERTION))
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_ASSERT, "%#x is not a set of this call's assertions",
                       (unsigned)modes);
}

ch3rma_status ch3rma_mpi_fence(struct ch3rma_window *window, int modes)
{
    const ch3rma_status status = check_modes(window, modes, CH3RMA_FENCE_MODES);
    return status != CH3RMA_OK ? status : ch3rma_fence(window, ch3rma_assertions_of(modes));
}

static ch3rma_status open_epoch(epoch_opener *open, struct ch3rma_window *window, MPI_Group group,
                                int modes, int allowed)
{
    const int size = ch3rma_host_group_size(group);
    ch3rma_status status =
        size < 0 ? CH3RMA_FAIL(CH3RMA_ERR_GROUP, "%#zx is not a group", CH3RMA_HANDLE_BITS(group))
                 : check_modes(window, modes, allowed);
    if (status != CH3RMA_OK)
        return status;
    int few[SMALL_GROUP];
    int *members = size <= SMALL_GROUP ? few : malloc((size_t)size * sizeof *members);
    if (members == NULL)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a group of %d", size);
    ch3rma_host_group_members(group, members);
    status = open(window, members, size, ch3rma_assertions_of(modes));
    if (members != few)
        free(members);
    return status;
}

ch3rma_status ch3rma_mpi_post(struct ch3rma_window *window, MPI_Group group, int modes)
{
    return open_epoch(ch3rma_post, window, group, modes, CH3RMA_POST_MODES);
}

ch3rma_status ch3rma_mpi_start(struct ch3rma_window *window, MPI_Group group, int modes)
{
    return open_epoch(ch3rma_start_access, window, group, modes, CH3RMA_ACCESS_MODES);
}

ch3rma_status ch3rma_mpi_test(struct ch3rma_window *window, int *flag)
{
    bool done = false;
    const ch3rma_status status = ch3rma_test_exposure(window, &done);
    *flag = done;
    return status;
}

ch3rma_status ch3rma_mpi_lock(struct ch3rma_window *window, int type, int rank, int modes)
{
    if (!ch3rma_is_lock_type(type))
        return CH3RMA_FAIL(CH3RMA_ERR_LOCKTYPE,
                           "lock type %d for rank %d is neither MPI_LOCK_SHARED (%d) nor "
                           "MPI_LOCK_EXCLUSIVE (%d)",
                           type, rank, MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE);
    const ch3rma_status status = check_modes(window, modes, CH3RMA_ACCESS_MODES);
    if (status != CH3RMA_OK || rank == MPI_PROC_NULL)
        return status;
    return ch3rma_lock_locked(window, rank, type == MPI_LOCK_EXCLUSIVE,
                              ch3rma_assertions_of(modes));
}

ch3rma_status ch3rma_mpi_unlock(struct ch3rma_window *window, int rank)
{
    return rank == MPI_PROC_NULL ? CH3RMA_OK : ch3rma_unlock_locked(window, rank);
}

ch3rma_status ch3rma_mpi_lock_all(struct ch3rma_window *window, int modes)
{
    const ch3rma_status status = check_modes(window, modes, CH3RMA_ACCESS_MODES);
    return status != CH3RMA_OK ? status : ch3rma_lock_all(window, ch3rma_assertions_of(modes));
}

ch3rma_status ch3rma_mpi_flush(struct ch3rma_window *window, int rank, enum ch3rma_level level)
{
    return rank == MPI_PROC_NULL ? CH3RMA_OK : ch3rma_flush_locked(window, rank, level);
}
