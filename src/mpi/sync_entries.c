/* The synchronisation calls, and attach and detach. */
#include "mpi/sync.h"

CH3RMA_REPLACES(Win_attach);
CH3RMA_REPLACES(Win_complete);
CH3RMA_REPLACES(Win_detach);
CH3RMA_REPLACES(Win_fence);
CH3RMA_REPLACES(Win_flush);
CH3RMA_REPLACES(Win_flush_all);
CH3RMA_REPLACES(Win_flush_local);
CH3RMA_REPLACES(Win_flush_local_all);
CH3RMA_REPLACES(Win_lock);
CH3RMA_REPLACES(Win_lock_all);
CH3RMA_REPLACES(Win_post);
CH3RMA_REPLACES(Win_start);
CH3RMA_REPLACES(Win_sync);
CH3RMA_REPLACES(Win_test);
CH3RMA_REPLACES(Win_unlock);
CH3RMA_REPLACES(Win_unlock_all);
CH3RMA_REPLACES(Win_wait);

/* These two enclose a body: leave(body(enter(win), ...), win, name). */
CH3RMA_INLINE struct ch3rma_window *enter(MPI_Win win)
{
    ch3rma_enter();
    return ch3rma_published_window(win);
}

CH3RMA_INLINE int leave(ch3rma_status status, MPI_Win win, const char *name)
{
    return ch3rma_entry_result(ch3rma_leave(status), win, name);
}

CH3RMA_INLINE bool is_ours(MPI_Win win, int modes, int allowed)
{
    return ch3rma_is_published(win) && CH3RMA_LIKELY((modes & ~allowed) == 0);
}

/* ---- Active target ---- */

CH3RMA_ENTRY int MPI_Win_fence(int modes, MPI_Win win)
{
    if (!is_ours(win, modes, CH3RMA_FENCE_MODES))
        return CH3RMA_HOST_CALL(Win_fence)(modes, win);
    return leave(ch3rma_mpi_fence(enter(win), modes), win, "MPI_Win_fence");
}

CH3RMA_ENTRY int MPI_Win_post(MPI_Group group, int modes, MPI_Win win)
{
    if (!is_ours(win, modes, CH3RMA_POST_MODES))
        return CH3RMA_HOST_CALL(Win_post)(group, modes, win);
    return leave(ch3rma_mpi_post(enter(win), group, modes), win, "MPI_Win_post");
}

CH3RMA_ENTRY int MPI_Win_start(MPI_Group group, int modes, MPI_Win win)
{
    if (!is_ours(win, modes, CH3RMA_ACCESS_MODES))
        return CH3RMA_HOST_CALL(Win_start)(group, modes, win);
    return leave(ch3rma_mpi_start(enter(win), group, modes), win, "MPI_Win_start");
}

CH3RMA_ENTRY int MPI_Win_complete(MPI_Win win)
{
    if (!ch3rma_is_published(win))
        return CH3RMA_HOST_CALL(Win_complete)(win);
    return leave(ch3rma_complete(enter(win)), win, "MPI_Win_complete");
}

CH3RMA_ENTRY int MPI_Win_wait(MPI_Win win)
{
    if (!ch3rma_is_published(win))
        return CH3RMA_HOST_CALL(Win_wait)(win);
    return leave(ch3rma_wait_exposure(enter(win)), win, "MPI_Win_wait");
}

CH3RMA_ENTRY int MPI_Win_test(MPI_Win win, int *flag)
{
    if (!ch3rma_is_published(win) || flag == NULL)
        return CH3RMA_HOST_CALL(Win_test)(win, flag);
    return leave(ch3rma_mpi_test(enter(win), flag), win, "MPI_Win_test");
}

/* ---- Passive target ---- */

/* The host's function would call a bad lock type MPI_ERR_ARG, so that is answered here. */
CH3RMA_OUT_OF_LINE int lock(int type, int rank, int modes, MPI_Win win)
{
    if (!is_ours(win, modes, CH3RMA_ACCESS_MODES))
        return CH3RMA_HOST_CALL(Win_lock)(type, rank, modes, win);
    return leave(ch3rma_mpi_lock(enter(win), type, rank, modes), win, "MPI_Win_lock");
}

CH3RMA_INLINE int try_lock(int type, int rank, int modes, MPI_Win win, bool threaded)
{
    if (is_ours(win, modes, CH3RMA_ACCESS_MODES) && ch3rma_is_lock_type(type) &&
        ch3rma_lock_inline(ch3rma_published_window(win), rank, type == MPI_LOCK_EXCLUSIVE,
                           ch3rma_assertions_of(modes), threaded))
        return MPI_SUCCESS;
    return lock(type, rank, modes, win);
}

CH3RMA_ENTRY int MPI_Win_lock(int type, int rank, int modes, MPI_Win win)
{
    return CH3RMA_UNLIKELY(ch3rma_context.job.threaded) ? try_lock(type, rank, modes, win, true)
                                                        : try_lock(type, rank, modes, win, false);
}

CH3RMA_OUT_OF_LINE int unlock(int rank, MPI_Win win)
{
    return leave(ch3rma_mpi_unlock(enter(win), rank), win, "MPI_Win_unlock");
}

CH3RMA_INLINE int try_unlock(int rank, MPI_Win win, bool threaded)
{
    if (!ch3rma_is_published(win))
        return CH3RMA_HOST_CALL(Win_unlock)(rank, win);
    return ch3rma_unlock_inline(ch3rma_published_window(win), rank, threaded) ? MPI_SUCCESS
                                                                              : unlock(rank, win);
}

CH3RMA_ENTRY int MPI_Win_unlock(int rank, MPI_Win win)
{
    return CH3RMA_UNLIKELY(ch3rma_context.job.threaded) ? try_unlock(rank, win, true)
                                                        : try_unlock(rank, win, false);
}

CH3RMA_ENTRY int MPI_Win_lock_all(int modes, MPI_Win win)
{
    if (!is_ours(win, modes, CH3RMA_ACCESS_MODES))
        return CH3RMA_HOST_CALL(Win_lock_all)(modes, win);
    return leave(ch3rma_mpi_lock_all(enter(win), modes), win, "MPI_Win_lock_all");
}

CH3RMA_ENTRY int MPI_Win_unlock_all(MPI_Win win)
{
    if (!ch3rma_is_published(win))
        return CH3RMA_HOST_CALL(Win_unlock_all)(win);
    return leave(ch3rma_unlock_all(enter(win)), win, "MPI_Win_unlock_all");
}

CH3RMA_OUT_OF_LINE int flush_with_lock(int rank, MPI_Win win, enum ch3rma_level level,
                                       const char *name)
{
    return leave(ch3rma_flush_locked(enter(win), rank, level), win, name);
}

CH3RMA_INLINE int flush(int rank, MPI_Win win, enum ch3rma_level level, const char *name)
{
    return ch3rma_flush_inline(ch3rma_published_window(win), rank)
               ? MPI_SUCCESS
               : flush_with_lock(rank, win, level, name);
}

CH3RMA_ENTRY int MPI_Win_flush(int rank, MPI_Win win)
{
    if (!ch3rma_is_published(win) || CH3RMA_UNLIKELY(rank < 0))
        return CH3RMA_HOST_CALL(Win_flush)(rank, win);
    return flush(rank, win, CH3RMA_LEVEL_VISIBLE, "MPI_Win_flush");
}

CH3RMA_ENTRY int MPI_Win_flush_local(int rank, MPI_Win win)
{
    if (!ch3rma_is_published(win) || CH3RMA_UNLIKELY(rank < 0))
        return CH3RMA_HOST_CALL(Win_flush_local)(rank, win);
    return flush(rank, win, CH3RMA_LEVEL_LOCAL, "MPI_Win_flush_local");
}

CH3RMA_ENTRY int MPI_Win_flush_all(MPI_Win win)
{
    if (!ch3rma_is_published(win))
        return CH3RMA_HOST_CALL(Win_flush_all)(win);
    return flush(CH3RMA_ALL_RANKS, win, CH3RMA_LEVEL_VISIBLE, "MPI_Win_flush_all");
}

CH3RMA_ENTRY int MPI_Win_flush_local_all(MPI_Win win)
{
    if (!ch3rma_is_published(win))
        return CH3RMA_HOST_CALL(Win_flush_local_all)(win);
    return flush(CH3RMA_ALL_RANKS, win, CH3RMA_LEVEL_LOCAL, "MPI_Win_flush_local_all");
}

CH3RMA_OUT_OF_LINE int sync_with_lock(MPI_Win win)
{
    return leave(ch3rma_sync_locked(enter(win)), win, "MPI_Win_sync");
}

CH3RMA_ENTRY int MPI_Win_sync(MPI_Win win)
{
    if (!ch3rma_is_published(win))
        return CH3RMA_HOST_CALL(Win_sync)(win);
    return ch3rma_sync_inline(ch3rma_published_window(win)) ? MPI_SUCCESS : sync_with_lock(win);
}

/* ---- Dynamic windows. The host's functions would drop an attach of no bytes, but not its detach.
 * ---- */

CH3RMA_ENTRY int MPI_Win_attach(MPI_Win win, void *base, MPI_Aint size)
{
    if (!ch3rma_is_published(win) || size < 0 || (base == NULL && size != 0))
        return CH3RMA_HOST_CALL(Win_attach)(win, base, size);
    return leave(ch3rma_attach(enter(win), base, (uint64_t)size), win, "MPI_Win_attach");
}

CH3RMA_ENTRY int MPI_Win_detach(MPI_Win win, const void *base)
{
    if (!ch3rma_is_published(win))
        return CH3RMA_HOST_CALL(Win_detach)(win, base);
    return leave(ch3rma_detach(enter(win), base), win, "MPI_Win_detach");
}
