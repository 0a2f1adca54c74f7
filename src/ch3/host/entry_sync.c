/* Synchronisation calls, ahead of the host's bindings. */
#include "ch3/host/entry.h"

#include "ch3/host/sync.h"
#include "ch3/rma/requests.h"

static inline bool is_open_to(MPI_Win win, int rank)
{
    return is_open(win) && (unsigned)rank < (unsigned)ch3rma_open_window_at(win)->ranks;
}

OUT_OF_LINE int flush(int rank, MPI_Win win)
{
    if (!is_open_to(win, rank))
        return PMPI_Win_flush(rank, win);
    if (ch3rma_quick_drain(engine_of(win), rank))
        return MPI_SUCCESS;
    return result_of(ch3rma_flush(engine_of(win), rank), win, "MPI_Win_flush");
}

ENTRY int MPI_Win_flush(int rank, MPI_Win win)
{
    if (LIKELY(is_open(win) && ch3rma_quick_flush(engine_of(win), rank)))
        return MPI_SUCCESS;
    return flush(rank, win);
}

OUT_OF_LINE int flush_local(int rank, MPI_Win win)
{
    if (!is_open_to(win, rank))
        return PMPI_Win_flush_local(rank, win);
    return result_of(ch3rma_flush_local(engine_of(win), rank), win, "MPI_Win_flush_local");
}

ENTRY int MPI_Win_flush_local(int rank, MPI_Win win)
{
    if (LIKELY(is_open(win) && ch3rma_quick_flush(engine_of(win), rank)))
        return MPI_SUCCESS;
    return flush_local(rank, win);
}

ENTRY int MPI_Win_flush_all(MPI_Win win)
{
    if (UNLIKELY(!is_open(win)))
        return PMPI_Win_flush_all(win);
    return result_of(ch3rma_flush(engine_of(win), CH3RMA_ALL_RANKS), win, "MPI_Win_flush_all");
}

ENTRY int MPI_Win_sync(MPI_Win win)
{
    if (UNLIKELY(!is_open(win)))
        return PMPI_Win_sync(win);
    return result_of(ch3rma_sync(engine_of(win)), win, "MPI_Win_sync");
}

ENTRY int MPI_Win_fence(int modes, MPI_Win win)
{
    if (UNLIKELY(modes || !is_open(win)))
        return PMPI_Win_fence(modes, win);
    return result_of(ch3rma_fence(engine_of(win), 0), win, "MPI_Win_fence");
}

ENTRY int MPI_Win_complete(MPI_Win win)
{
    if (UNLIKELY(!is_open(win)))
        return PMPI_Win_complete(win);
    return result_of(ch3rma_complete(engine_of(win)), win, "MPI_Win_complete");
}

ENTRY int MPI_Win_wait(MPI_Win win)
{
    if (UNLIKELY(!is_open(win)))
        return PMPI_Win_wait(win);
    return result_of(ch3rma_wait(engine_of(win)), win, "MPI_Win_wait");
}

#if defined(HOST_IS_MPICH) && !defined(ENABLE_QMPI)
/* A neighbour's answer comes sooner than one turn of the host's progress loop ends. */
OUT_OF_LINE int wait_in_host(MPI_Request *request, MPI_Status *status)
{
    const host_request *latest = host_is_threaded() ? NULL : (void *)ch3rma_requests_latest();
    if (latest && request && latest->handle == *request)
        ch3rma_requests_hurry();
    return PMPI_Wait(request, status);
}

/* On mapped memory a request is born complete, as one of the host's constants. */
ENTRY int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    if (status != MPI_STATUS_IGNORE || !request || *request != host_request_done()->handle)
        return wait_in_host(request, status);
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}
#endif

/* The bindings would call a bad lock type MPI_ERR_ARG, so it is answered here under any threads. */
__attribute__((cold)) static int lock_wrongly(int type, int rank, int modes, MPI_Win win)
{
    host_enter();
    struct ch3rma_host_window *window = ch3rma_window_find(win);
    int error =
        window ? result_of(ch3rma_sync_lock(window->engine, type, rank, modes), win, "MPI_Win_lock")
               : MPI_SUCCESS;
    host_leave();
    return window ? error : PMPI_Win_lock(type, rank, modes, win);
}

OUT_OF_LINE int lock(int type, int rank, int modes, MPI_Win win)
{
    if (!ch3rma_is_lock_type(type))
        return lock_wrongly(type, rank, modes, win);
    if (!is_open_to(win, rank) || (modes & ~MPI_MODE_NOCHECK))
        return PMPI_Win_lock(type, rank, modes, win);
    return result_of(ch3rma_lock(engine_of(win), rank, type == MPI_LOCK_EXCLUSIVE,
                                 modes ? CH3RMA_MODE_NOCHECK : 0),
                     win, "MPI_Win_lock");
}

ENTRY int MPI_Win_lock(int type, int rank, int modes, MPI_Win win)
{
    if (LIKELY(!modes && ch3rma_is_lock_type(type) && is_open(win) &&
               ch3rma_quick_lock(engine_of(win), rank, type == MPI_LOCK_EXCLUSIVE)))
        return MPI_SUCCESS;
    return lock(type, rank, modes, win);
}

OUT_OF_LINE int unlock(int rank, MPI_Win win)
{
    if (!is_open_to(win, rank))
        return PMPI_Win_unlock(rank, win);
    if (ch3rma_quick_drain(engine_of(win), rank) && ch3rma_quick_release(engine_of(win), rank))
        return MPI_SUCCESS;
    return result_of(ch3rma_unlock(engine_of(win), rank), win, "MPI_Win_unlock");
}

ENTRY int MPI_Win_unlock(int rank, MPI_Win win)
{
    if (LIKELY(is_open(win) && ch3rma_quick_unlock(engine_of(win), rank)))
        return MPI_SUCCESS;
    return unlock(rank, win);
}

/* The binding releases the window's error handler before it knows whether the window will go. An
 * extra reference keeps the handler for a window that stays. */
ENTRY int MPI_Win_free(MPI_Win *win)
{
    host_enter();
    struct ch3rma_host_window *window = win ? ch3rma_window_find(*win) : NULL;
    host_errhandler *handler = window ? window->win->errhandler : NULL;
    bool held = handler && !host_is_builtin(handler->handle);
    if (held)
        MPIR_Errhandler_add_ref(handler);
    host_leave();
    int error = PMPI_Win_free(win);
    if (held && *win == MPI_WIN_NULL) {
        host_enter();
        host_errhandler_release(handler);
        host_leave();
    }
    return error;
}
