/* Creates and frees windows, or leaves them to stock CH3 where the engine declines. */
#include "ch3/host/window.h"

#include "ch3/host/error.h"
#include "ch3/host/info.h"

#include <limits.h>

DIVERT(MPID_Win_allocate);
DIVERT(MPID_Win_allocate_shared);
DIVERT(MPID_Win_attach);
DIVERT(MPID_Win_create);
DIVERT(MPID_Win_create_dynamic);
DIVERT(MPID_Win_detach);
DIVERT(MPID_Win_free);
DIVERT(MPID_Win_shared_query);

/* No window's handle leads to entry 0. */
struct ch3rma_open_window ch3rma_open_windows[CH3RMA_OPEN_WINDOWS] = {[0] = {.handle = 1}};

static bool may_skip_bindings(void)
{
#ifdef ENABLE_QMPI
    return false; /* its tools are called from inside the bindings */
#else
    return !host_is_threaded();
#endif
}

static void publish(const struct ch3rma_host_window *window)
{
    struct ch3rma_open_window *open = ch3rma_open_window_at(window->win->handle);
    if (may_skip_bindings() && !open->engine)
        *open = (struct ch3rma_open_window){.handle = window->win->handle,
                                            .ranks = window->win->comm_ptr->local_size,
                                            .engine = window->engine};
}

struct ch3rma_host_window *ch3rma_window_find(MPI_Win handle)
{
    host_win *win = NULL;
    if (HANDLE_GET_MPI_KIND(handle) == HOST_WIN_KIND)
        HOST_GET_WIN(handle, win);
    return win ? ch3rma_window_of(win) : NULL;
}

const char *ch3rma_host_window_name(const struct ch3rma_host_window *window)
{
    return window ? window->win->name : "";
}

static void discard(struct ch3rma_host_window *window)
{
    window->win->start_grp_size = 0;
    host_win_release(window->win);
    free(window);
}

void ch3rma_window_forget(struct ch3rma_host_window *window)
{
    struct ch3rma_open_window *open = ch3rma_open_window_at(window->win->handle);
    if (open->handle == window->win->handle)
        *open = (struct ch3rma_open_window){0};
    ch3rma_comm_release(window->comm);
    discard(window);
}

/* Builds the host's side of the window, which is in request->host even after a failure. */
static ch3rma_status prepare(struct ch3rma_window_request *request, struct ch3rma_comm *comm,
                             host_info *info)
{
    static const int flavors[] = {[CH3RMA_FLAVOR_CREATE] = MPI_WIN_FLAVOR_CREATE,
                                  [CH3RMA_FLAVOR_ALLOCATE] = MPI_WIN_FLAVOR_ALLOCATE,
                                  [CH3RMA_FLAVOR_SHARED] = MPI_WIN_FLAVOR_SHARED,
                                  [CH3RMA_FLAVOR_DYNAMIC] = MPI_WIN_FLAVOR_DYNAMIC};
    struct ch3rma_host_window *window = malloc(sizeof *window);
    host_win *win = window ? host_win_allocate() : NULL;
    if (!win) {
        free(window);
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "no memory for a window object");
    }
    *window = (struct ch3rma_host_window){.win = win, .comm = comm};
    request->host = window;
    win->size = (MPI_Aint)request->size;
    win->disp_unit = (int)request->displacement_unit;
    win->create_flavor = flavors[request->flavor];
    win->model = MPI_WIN_UNIFIED;
    win->comm_ptr = comm->copy;
    if (request->displacement_unit > INT_MAX)
        return CH3RMA_FAIL(CH3RMA_ERR_DISP, "the host holds displacement units up to %d", INT_MAX);
    ch3rma_status status = ch3rma_info_start(window, info);
    request->hints = window->hints;
    return status;
}

/* Collective. `base` is NULL, or where the application wants the address of allocated memory. */
static ch3rma_status create(struct ch3rma_window_request *request, host_info *info,
                            host_comm *original, void *base, host_win **created)
{
    if (original->revoked || original->comm_kind != HOST_INTRACOMM)
        return CH3RMA_DECLINED; /* erroneous, and the host's to answer */
    bool shared = request->flavor == CH3RMA_FLAVOR_SHARED;
    struct ch3rma_comm *comm = NULL;
    ch3rma_status status = ch3rma_comm_acquire(original, shared, &comm);
    if (status)
        return status;
    request->prepared = prepare(request, comm, info);
    struct ch3rma_host_window *window = request->host;
    struct ch3rma_window *engine = NULL;
    void *memory = NULL;
    status = ch3rma_window_create(comm->kinds[shared].team, request, &engine, &memory);
    if (status || !window) {
        if (window)
            discard(window);
        ch3rma_comm_release(comm);
        return status ? status : request->prepared;
    }
    window->engine = engine;
    window->win->base = base ? memory : request->base;
    window->win->start_grp_size = CH3RMA_WINDOW_MARK;
    window->win->start_ranks_in_win_grp = (int *)(void *)window;
    publish(window);
    if (base)
        *(void **)base = memory;
    *created = window->win;
    return CH3RMA_OK;
}

int OURS(MPID_Win_create)(void *base, MPI_Aint size, host_unit unit, host_info *info,
                          host_comm *comm, host_win **win)
{
    struct ch3rma_window_request request = {.flavor = CH3RMA_FLAVOR_CREATE,
                                            .base = base,
                                            .size = (uint64_t)size,
                                            .displacement_unit = (uint64_t)unit};
    ch3rma_status status = create(&request, info, comm, NULL, win);
    return status == CH3RMA_DECLINED ? STOCK(MPID_Win_create)(base, size, unit, info, comm, win)
                                     : ch3rma_result(status, "MPI_Win_create");
}

int OURS(MPID_Win_allocate)(MPI_Aint size, host_unit unit, host_info *info, host_comm *comm,
                            void *base, host_win **win)
{
    struct ch3rma_window_request request = {.flavor = CH3RMA_FLAVOR_ALLOCATE,
                                            .size = (uint64_t)size,
                                            .displacement_unit = (uint64_t)unit};
    ch3rma_status status = create(&request, info, comm, base, win);
    return status == CH3RMA_DECLINED ? STOCK(MPID_Win_allocate)(size, unit, info, comm, base, win)
                                     : ch3rma_result(status, "MPI_Win_allocate");
}

int OURS(MPID_Win_allocate_shared)(MPI_Aint size, host_unit unit, host_info *info, host_comm *comm,
                                   void *base, host_win **win)
{
    struct ch3rma_window_request request = {.flavor = CH3RMA_FLAVOR_SHARED,
                                            .size = (uint64_t)size,
                                            .displacement_unit = (uint64_t)unit};
    ch3rma_status status = create(&request, info, comm, base, win);
    return status == CH3RMA_DECLINED
               ? STOCK(MPID_Win_allocate_shared)(size, unit, info, comm, base, win)
               : ch3rma_result(status, "MPI_Win_allocate_shared");
}

int OURS(MPID_Win_create_dynamic)(host_info *info, host_comm *comm, host_win **win)
{
    struct ch3rma_window_request request = {
        .flavor = CH3RMA_FLAVOR_DYNAMIC, .base = MPI_BOTTOM, .displacement_unit = 1};
    ch3rma_status status = create(&request, info, comm, NULL, win);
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
        ch3rma_window_forget(window);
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

int OURS(MPID_Win_attach)(host_win *win, void *base, MPI_Aint size)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_attach)(win, base, size);
    return ch3rma_result(size < 0 ? CH3RMA_FAIL(CH3RMA_ERR_ARG, "size %ld is negative", (long)size)
                                  : ch3rma_attach(window->engine, base, (uint64_t)size),
                         "MPI_Win_attach");
}

int OURS(MPID_Win_detach)(host_win *win, const void *base)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    return window ? ch3rma_result(ch3rma_detach(window->engine, base), "MPI_Win_detach")
                  : STOCK(MPID_Win_detach)(win, base);
}
