/* Synchronisation calls, as the host's bindings pass them on. */
#include "ch3/host/sync.h"

#include "ch3/host/error.h"
#include "ch3/host/window.h"
#include "ch3/rma/quick.h"

DIVERT(MPID_Win_complete);
DIVERT(MPID_Win_fence);
DIVERT(MPID_Win_flush);
DIVERT(MPID_Win_flush_all);
DIVERT(MPID_Win_flush_local);
DIVERT(MPID_Win_flush_local_all);
DIVERT(MPID_Win_lock);
DIVERT(MPID_Win_lock_all);
DIVERT(MPID_Win_post);
DIVERT(MPID_Win_start);
DIVERT(MPID_Win_sync);
DIVERT(MPID_Win_test);
DIVERT(MPID_Win_unlock);
DIVERT(MPID_Win_unlock_all);
DIVERT(MPID_Win_wait);

enum { SMALL_GROUP = 128 };

typedef ch3rma_status epoch_opener(struct ch3rma_window *window, const int *ranks, int count,
                                   unsigned assertions);

/* The assertions that each call takes. MVAPICH2's bindings check only those of the locks. */
enum {
    ACCESS_MODES = MPI_MODE_NOCHECK,
    POST_MODES = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT,
    FENCE_MODES = MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED,
};

static ch3rma_status check_modes(int modes, int allowed)
{
    if (modes & ~allowed)
        return CH3RMA_FAIL(CH3RMA_ERR_ASSERT, "%#x is not a set of this call's assertions",
                           (unsigned)modes);
    return CH3RMA_OK;
}

static unsigned assertions_of(int modes)
{
    return (modes & MPI_MODE_NOCHECK ? CH3RMA_MODE_NOCHECK : 0U) |
           (modes & MPI_MODE_NOPRECEDE ? CH3RMA_MODE_NOPRECEDE : 0U) |
           (modes & MPI_MODE_NOSUCCEED ? CH3RMA_MODE_NOSUCCEED : 0U);
}

static ch3rma_status open_epoch(epoch_opener *open, const struct ch3rma_host_window *window,
                                host_group *group, int modes, int allowed)
{
    ch3rma_status status = check_modes(modes, allowed);
    if (status)
        return status;
    int few[SMALL_GROUP];
    int *ranks = group->size <= SMALL_GROUP ? few : malloc((size_t)group->size * sizeof *ranks);
    if (!ranks)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a group of %d", group->size);
    ch3rma_comm_translate(window->comm, group, ranks);
    status = open(window->engine, ranks, group->size, assertions_of(modes));
    if (ranks != few)
        free(ranks);
    return status;
}

ch3rma_status ch3rma_sync_lock(struct ch3rma_window *engine, int type, int rank, int modes)
{
    bool exclusive = type == MPI_LOCK_EXCLUSIVE;
    if (!ch3rma_is_lock_type(type))
        return CH3RMA_FAIL(CH3RMA_ERR_LOCKTYPE,
                           "lock type %d for rank %d is neither MPI_LOCK_SHARED (%d) nor "
                           "MPI_LOCK_EXCLUSIVE (%d)",
                           type, rank, MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE);
    ch3rma_status status = check_modes(modes, ACCESS_MODES);
    if (status || rank == MPI_PROC_NULL || (!modes && ch3rma_quick_lock(engine, rank, exclusive)))
        return status;
    return ch3rma_lock(engine, rank, exclusive, assertions_of(modes));
}

int OURS(MPID_Win_fence)(int modes, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_fence)(modes, win);
    ch3rma_status status = check_modes(modes, FENCE_MODES);
    return ch3rma_result(status ? status : ch3rma_fence(window->engine, assertions_of(modes)),
                         "MPI_Win_fence");
}

int OURS(MPID_Win_post)(host_group *group, int modes, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    return window ? ch3rma_result(open_epoch(ch3rma_post, window, group, modes, POST_MODES),
                                  "MPI_Win_post")
                  : STOCK(MPID_Win_post)(group, modes, win);
}

int OURS(MPID_Win_start)(host_group *group, int modes, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_start)(group, modes, win);
    return ch3rma_result(open_epoch(ch3rma_start_access, window, group, modes, ACCESS_MODES),
                         "MPI_Win_start");
}

int OURS(MPID_Win_complete)(host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    return window ? ch3rma_result(ch3rma_complete(window->engine), "MPI_Win_complete")
                  : STOCK(MPID_Win_complete)(win);
}

int OURS(MPID_Win_wait)(host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    return window ? ch3rma_result(ch3rma_wait(window->engine), "MPI_Win_wait")
                  : STOCK(MPID_Win_wait)(win);
}

int OURS(MPID_Win_test)(host_win *win, int *flag)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_test)(win, flag);
    bool done = false;
    ch3rma_status status = ch3rma_test(window->engine, &done);
    *flag = done;
    return ch3rma_result(status, "MPI_Win_test");
}

int OURS(MPID_Win_lock)(int type, int rank, int modes, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_lock)(type, rank, modes, win);
    return ch3rma_result(ch3rma_sync_lock(window->engine, type, rank, modes), "MPI_Win_lock");
}

int OURS(MPID_Win_unlock)(int rank, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_unlock)(rank, win);
    if (rank == MPI_PROC_NULL || ch3rma_quick_unlock(window->engine, rank))
        return MPI_SUCCESS;
    return ch3rma_result(ch3rma_unlock(window->engine, rank), "MPI_Win_unlock");
}

int OURS(MPID_Win_lock_all)(int modes, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_lock_all)(modes, win);
    ch3rma_status status = check_modes(modes, ACCESS_MODES);
    return ch3rma_result(status ? status : ch3rma_lock_all(window->engine, assertions_of(modes)),
                         "MPI_Win_lock_all");
}

int OURS(MPID_Win_unlock_all)(host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    return window ? ch3rma_result(ch3rma_unlock_all(window->engine), "MPI_Win_unlock_all")
                  : STOCK(MPID_Win_unlock_all)(win);
}

int OURS(MPID_Win_flush)(int rank, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_flush)(rank, win);
    if (rank == MPI_PROC_NULL || ch3rma_quick_flush(window->engine, rank))
        return MPI_SUCCESS;
    return ch3rma_result(ch3rma_flush(window->engine, rank), "MPI_Win_flush");
}

int OURS(MPID_Win_flush_local)(int rank, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_flush_local)(rank, win);
    if (rank == MPI_PROC_NULL || ch3rma_quick_flush(window->engine, rank))
        return MPI_SUCCESS;
    return ch3rma_result(ch3rma_flush_local(window->engine, rank), "MPI_Win_flush_local");
}

int OURS(MPID_Win_flush_all)(host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_flush_all)(win);
    return ch3rma_result(ch3rma_flush(window->engine, CH3RMA_ALL_RANKS), "MPI_Win_flush_all");
}

int OURS(MPID_Win_flush_local_all)(host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_flush_local_all)(win);
    return ch3rma_result(ch3rma_flush_local(window->engine, CH3RMA_ALL_RANKS),
                         "MPI_Win_flush_local_all");
}

int OURS(MPID_Win_sync)(host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    return window ? ch3rma_result(ch3rma_sync(window->engine), "MPI_Win_sync")
                  : STOCK(MPID_Win_sync)(win);
}
