#include "ch3/host/info.h"

#include "ch3/host/error.h"

DIVERT(MPID_Win_get_info);
DIVERT(MPID_Win_set_info);

bool ch3rma_host_info_get(struct ch3rma_host_info *info, const char *key,
                          char value[MPI_MAX_INFO_VAL + 1])
{
    int found = 0; /* any value fits, so this cannot fail */
    (void)MPIR_Info_get_impl((host_info *)info, key, MPI_MAX_INFO_VAL, value, &found);
    return found;
}

int ch3rma_host_info_set(struct ch3rma_host_info *info, const char *key, const char *value)
{
    return MPIR_Info_set_impl((host_info *)info, key, value);
}

static ch3rma_status read_hints(struct ch3rma_host_window *window, host_info *info)
{
    host_win *win = window->win;
    __typeof__(win->info_args) before = win->info_args;
    if (STOCK(MPID_Win_set_info)(win, info)) {
        win->info_args = before;
        return CH3RMA_FAIL(CH3RMA_ERR_ARG,
                           "accumulate_ordering must be none or a list of rar, raw, war and waw");
    }
    struct ch3rma_hints *hints = &window->hints;
    hints->noncontiguous = win->info_args.alloc_shared_noncontig;
    hints->same_size = win->info_args.same_size;
    hints->unordered = win->info_args.accumulate_ordering == 0;
    ch3rma_hint_granularity((struct ch3rma_host_info *)info, hints);
    return CH3RMA_OK;
}

ch3rma_status ch3rma_info_start(struct ch3rma_host_window *window, host_info *info)
{
    host_win *win = window->win;
    bool allocated = win->create_flavor == MPI_WIN_FLAVOR_ALLOCATE ||
                     win->create_flavor == MPI_WIN_FLAVOR_SHARED;
    win->info_args.accumulate_ordering =
        MPIDI_ACC_ORDER_RAR | MPIDI_ACC_ORDER_RAW | MPIDI_ACC_ORDER_WAR | MPIDI_ACC_ORDER_WAW;
    win->info_args.accumulate_ops = MPIDI_ACC_OPS_SAME_OP_NO_OP;
    win->info_args.alloc_shm = allocated;
    if (allocated)
        window->hints.alignment = ch3rma_hint_alignment((struct ch3rma_host_info *)info);
    window->hints.promise = ch3rma_hint_promise((struct ch3rma_host_info *)info);
    return read_hints(window, info);
}

int OURS(MPID_Win_set_info)(host_win *win, host_info *info)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Win_set_info)(win, info);
    ch3rma_status status = read_hints(window, info);
    if (!status)
        ch3rma_window_set_hints(window->engine, &window->hints);
    return ch3rma_result(status, "MPI_Win_set_info");
}

int OURS(MPID_Win_get_info)(host_win *win, host_info **info)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    int error = STOCK(MPID_Win_get_info)(win, info);
    if (error || !window)
        return error;
    return ch3rma_hints_write((struct ch3rma_host_info *)*info, &window->hints, window->engine);
}
