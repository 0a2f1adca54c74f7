/* Creates and frees windows, or leaves them to stock CH3 where the engine declines. */
#include "ch3/host/window.h"

#include "ch3/host/error.h"
#include "ch3/host/info.h"
#include "ch3/host/process.h"
#include "mpi/entry.h"

#include <limits.h>

DIVERT(MPID_Win_allocate);
DIVERT(MPID_Win_allocate_shared);
DIVERT(MPID_Win_create);
DIVERT(MPID_Win_create_dynamic);
DIVERT(MPID_Win_free);
DIVERT(MPID_Win_shared_query);
CH3RMA_REPLACES(Win_free);

struct ch3rma_host_window *ch3rma_window_find(MPI_Win handle)
{
    host_win *win = NULL;
    if (HANDLE_GET_MPI_KIND(handle) == HOST_WIN_KIND)
        HOST_GET_WIN(handle, win);
    return win ? ch3rma_window_of(win) : NULL;
}

struct ch3rma_window *ch3rma_host_find_window(MPI_Win win)
{
    const struct ch3rma_host_window *window = ch3rma_window_find(win);
    return window ? window->engine : NULL;
}

const char *ch3rma_host_window_name(const struct ch3rma_host_window *window)
{
    return window ? window->win->name : "";
}

void ch3rma_host_window_forget(struct ch3rma_host_window *window)
{
    ch3rma_window_unpublish(window->win->handle);
    if (window->comm.local_group)
        (void)MPIR_Group_free_impl(window->comm.local_group); /* cannot fail */
    window->win->start_grp_size = 0;
    host_win_release(window->win);
    free(window);
}

/* Builds the host's side of the window, which is in params->host even after a failure. */
static ch3rma_status prepare(struct ch3rma_window_params *params, MPI_Aint unit, host_info *info,
                             host_comm *comm)
{
    static const int flavors[] = {[CH3RMA_FLAVOR_CREATE] = MPI_WIN_FLAVOR_CREATE,
                                  [CH3RMA_FLAVOR_ALLOCATE] = MPI_WIN_FLAVOR_ALLOCATE,
                                  [CH3RMA_FLAVOR_SHARED] = MPI_WIN_FLAVOR_SHARED,
                                  [CH3RMA_FLAVOR_DYNAMIC] = MPI_WIN_FLAVOR_DYNAMIC};
    struct ch3rma_host_window *window = calloc(1, sizeof *window);
    host_win *win = window ? host_win_allocate() : NULL;
    if (!win) {
        free(window);
        return CH3RMA_FAIL(CH3RMA_DECLINED, "no memory for a window object");
    }
    params->host = window;
    window->win = win;
    window->comm.rank = comm->rank;
    window->comm.local_size = window->comm.remote_size = comm->local_size;
    window->comm.comm_kind = HOST_INTRACOMM;
    host_comm_inherit(&window->comm, comm);
    win->size = (MPI_Aint)params->size;
    win->disp_unit = (int)unit;
    win->create_flavor = flavors[params->flavor];
    win->model = MPI_WIN_UNIFIED;
    win->comm_ptr = &window->comm;
    const int error = MPIR_Comm_group_impl(comm, &window->comm.local_group);
    if (error)
        return ch3rma_error_from_host(error, "make the window's group");
    if (unit > INT_MAX)
        return CH3RMA_FAIL(CH3RMA_ERR_DISP, "the host holds displacement units up to %d", INT_MAX);
    const ch3rma_status status = ch3rma_info_start(window, info);
    params->hints = window->hints;
    return status;
}

/* Collective. `base` is NULL, or where the application wants the address of allocated memory. */
static ch3rma_status create(struct ch3rma_window_params *params, MPI_Aint unit, host_info *info,
                            host_comm *comm, void *base, host_win **created)
{
    if (comm->revoked || comm->comm_kind != HOST_INTRACOMM)
        return CH3RMA_DECLINED; /* erroneous, and the host's to answer */
    (void)ch3rma_process_start();
    params->is_for_host = ch3rma_hint_declines((struct ch3rma_host_info *)info);
    params->comm = (struct ch3rma_host_comm *)comm;
    params->rank = comm->rank;
    params->ranks = comm->local_size;
    params->displacement_unit = (uint32_t)unit;
    params->errors_abort = ch3rma_handler_aborts(comm->errhandler);
    params->prepared = prepare(params, unit, info, comm);
    struct ch3rma_host_window *window = params->host;
    struct ch3rma_window *engine = NULL;
    void *memory = NULL;
    const ch3rma_status status = ch3rma_window_create(params, &engine, &memory);
    if (status || !window) {
        if (window)
            ch3rma_host_window_forget(window);
        return status ? status : params->prepared;
    }
    window->engine = engine;
    window->win->base = base ? memory : params->base;
    window->win->start_grp_size = CH3RMA_WINDOW_MARK;
    window->win->start_ranks_in_win_grp = (int *)(void *)window;
    if (HOST_MAY_BE_BYPASSED)
        ch3rma_window_publish(window->win->handle, engine);
    if (base)
        *(void **)base = memory;
    *created = window->win;
    return CH3RMA_OK;
}

int OURS(MPID_Win_create)(void *base, MPI_Aint size, host_unit unit, host_info *info,
                          host_comm *comm, host_win **win)
{
    struct ch3rma_window_params params = {
        .flavor = CH3RMA_FLAVOR_CREATE, .base = base, .size = (uint64_t)size};
    ch3rma_status status = create(&params, unit, info, comm, NULL, win);
    return status == CH3RMA_DECLINED ? STOCK(MPID_Win_create)(base, size, unit, info, comm, win)
                                     : ch3rma_result(status, "MPI_Win_create");
}

int OURS(MPID_Win_allocate)(MPI_Aint size, host_unit unit, host_info *info, host_comm *comm,
                            void *base, host_win **win)
{
    struct ch3rma_window_params params = {.flavor = CH3RMA_FLAVOR_ALLOCATE, .size = (uint64_t)size};
    ch3rma_status status = create(&params, unit, info, comm, base, win);
    return status == CH3RMA_DECLINED ? STOCK(MPID_Win_allocate)(size, unit, info, comm, base, win)
                                     : ch3rma_result(status, "MPI_Win_allocate");
}

int OURS(MPID_Win_allocate_shared)(MPI_Aint size, host_unit unit, host_info *info, host_comm *comm,
                                   void *base, host_win **win)
{
    struct ch3rma_window_params params = {.flavor = CH3RMA_FLAVOR_SHARED, .size = (uint64_t)size};
    ch3rma_status status = create(&params, unit, info, comm, base, win);
    return status == CH3RMA_DECLINED
               ? STOCK(MPID_Win_allocate_shared)(size, unit, info, comm, base, win)
               : ch3rma_result(status, "MPI_Win_allocate_shared");
}

int OURS(MPID_Win_create_dynamic)(host_info *info, host_comm *comm, host_win **win)
{
    struct ch3rma_window_params params = {.flavor = CH3RMA_FLAVOR_DYNAMIC, .base = MPI_BOTTOM};
    ch3rma_status status = create(&params, 1, info, comm, NULL, win);
    return status == CH3RMA_DECLINED ? STOCK(MPID_Win_create_dynamic)(info, comm, win)
                                     : ch3rma_result(status, "MPI_Win_create_dynamic");
}

int OURS(MPID_Win_free)(host_win **win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(*win);
    if (!window)
        return STOCK(MPID_Win_free)(win);
    ch3rma_status status = ch3rma_window_free(window->engine);
    if (!status)
        ch3rma_host_window_forget(window);
    return ch3rma_result(status, "MPI_Win_free");
}

int OURS(MPID_Win_shared_query)(host_win *win, int rank, MPI_Aint *size, int *unit, void *base)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_shared_query)(win, rank, size, unit, base);
    uint64_t bytes = 0;
    uint64_t wide_unit = 0;
    ch3rma_status status = ch3rma_window_query(window->engine, rank, base, &bytes, &wide_unit);
    if (!status) {
        *size = (MPI_Aint)bytes;
        *unit = (int)wide_unit;
    }
    return ch3rma_result(status, "MPI_Win_shared_query");
}

/* The host's function releases the window's error handler before it knows whether the window will
 * go. An extra reference keeps the handler for a window that stays. */
CH3RMA_ENTRY int MPI_Win_free(MPI_Win *win)
{
    ch3rma_host_lock();
    struct ch3rma_host_window *window = win ? ch3rma_window_find(*win) : NULL;
    host_errhandler *handler = window ? window->win->errhandler : NULL;
    bool held = handler && !host_is_builtin(handler->handle);
    if (held)
        MPIR_Errhandler_add_ref(handler);
    ch3rma_host_unlock();
    int error = CH3RMA_HOST_CALL(Win_free)(win);
    if (held && *win == MPI_WIN_NULL) {
        ch3rma_host_lock();
        host_errhandler_release(handler);
        ch3rma_host_unlock();
    }
    return error;
}
