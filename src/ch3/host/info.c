#include "ch3/host/info.h"

#include "ch3/host/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

DIVERT(MPID_Win_get_info);
DIVERT(MPID_Win_set_info);

enum { DECIMAL = 10, NUMBER_BYTES = 32 };

static const char alignment_key[] = "mpi_minimum_memory_alignment";
static const char granularity_key[] = "mpi_accumulate_granularity";

/* A hint that is absent or makes no sense is ignored, as MPI allows. */
static uint64_t read_number(host_info *info, const char *key, uint64_t otherwise)
{
    if (!info)
        return otherwise;
    char text[MPI_MAX_INFO_VAL + 1];
    int found = 0;
    (void)MPIR_Info_get_impl(info, key, MPI_MAX_INFO_VAL, text, &found); /* any value fits */
    if (!found)
        return otherwise;
    char *end = NULL;
    errno = 0;
    long long number = strtoll(text, &end, DECIMAL);
    return errno || end == text || end[strspn(end, " ")] || number < 0 ? otherwise
                                                                       : (uint64_t)number;
}

static int write_number(host_info *info, const char *key, uint64_t number)
{
    char text[NUMBER_BYTES];
    (void)snprintf(text, sizeof text, "%" PRIu64, number);
    return MPIR_Info_set_impl(info, key, text);
}

uint64_t ch3rma_info_alignment(host_info *info)
{
    uint64_t alignment = read_number(info, alignment_key, 0);
    return alignment & (alignment - 1) ? 0 : alignment;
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
    hints->accumulate_granularity =
        read_number(info, granularity_key, hints->accumulate_granularity);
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
        window->hints.alignment = ch3rma_info_alignment(info);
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
    error = write_number(*info, granularity_key, window->hints.accumulate_granularity);
    if (!error && window->hints.alignment)
        error = write_number(*info, alignment_key, window->hints.alignment);
    return error ? error
                 : MPIR_Info_set_impl(*info, "ch3rma_transport",
                                      ch3rma_window_transport(window->engine));
}
