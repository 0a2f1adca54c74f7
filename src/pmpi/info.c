/* Hints. Most change nothing in the engine, but a program may ask for them again. A value that
 * makes no sense is ignored. */
#include "mpi/hints.h"
#include "pmpi/window.h"

#include <stdio.h>

enum { NO_LOCKS, SAME_SIZE, SAME_UNIT, NONCONTIGUOUS, ALLOCATES_SHARED, SWITCHES };
enum { ORDERINGS = 4, ALL_ORDERINGS = (1 << ORDERINGS) - 1 };

static const char *const switches[SWITCHES] = {"no_locks", "same_size", "same_disp_unit",
                                               "alloc_shared_noncontig", "alloc_shm"};
static const char *const orderings[ORDERINGS] = {"rar", "raw", "war", "waw"};

struct ch3rma_host_info {
    MPI_Info handle;
};

bool ch3rma_host_info_get(struct ch3rma_host_info *info, const char *key,
                          char value[MPI_MAX_INFO_VAL + 1])
{
    int found = 0;
#if MPI_VERSION >= 4
    const int error =
        PMPI_Info_get_string(info->handle, key, &(int){MPI_MAX_INFO_VAL + 1}, value, &found);
#else
    const int error = PMPI_Info_get(info->handle, key, MPI_MAX_INFO_VAL, value, &found);
#endif
    return !error && found;
}

int ch3rma_host_info_set(struct ch3rma_host_info *info, const char *key, const char *value)
{
    return PMPI_Info_set(info->handle, key, value);
}

static unsigned orderings_in(const char *text)
{
    unsigned found = 0;
    for (int k = 0; k < ORDERINGS; k++)
        found |= (strstr(text, orderings[k]) != NULL) << k;
    return found;
}

static void read_hints(struct ch3rma_host_window *window, struct ch3rma_host_info *info)
{
    char value[MPI_MAX_INFO_VAL + 1];
    for (int k = 0; k < SWITCHES; k++) {
        if (!ch3rma_host_info_get(info, switches[k], value))
            continue;
        if (strcmp(value, "true") == 0)
            window->switches |= 1U << k;
        else if (strcmp(value, "false") == 0)
            window->switches &= ~(1U << k);
    }
    if (ch3rma_host_info_get(info, "accumulate_ordering", value) &&
        (orderings_in(value) != 0 || strcmp(value, "none") == 0))
        window->orderings = orderings_in(value);
    if (ch3rma_host_info_get(info, "accumulate_ops", value))
        window->same_op = strcmp(value, "same_op") == 0;
    window->hints.noncontiguous = window->switches >> NONCONTIGUOUS & 1;
    window->hints.same_size = window->switches >> SAME_SIZE & 1;
    window->hints.unordered = window->orderings == 0;
    ch3rma_hint_granularity(info, &window->hints);
}

bool ch3rma_info_declines(MPI_Info info)
{
    return info != MPI_INFO_NULL && ch3rma_hint_declines(&(struct ch3rma_host_info){info});
}

void ch3rma_info_start(struct ch3rma_host_window *window, MPI_Info info)
{
    const bool allocated =
        window->flavor == MPI_WIN_FLAVOR_ALLOCATE || window->flavor == MPI_WIN_FLAVOR_SHARED;
    struct ch3rma_host_info given = {info};
    window->orderings = ALL_ORDERINGS;
    window->switches = (unsigned)allocated << ALLOCATES_SHARED;
    if (info == MPI_INFO_NULL)
        return;
    read_hints(window, &given);
    window->hints.promise = ch3rma_hint_promise(&given);
    if (allocated)
        window->hints.alignment = ch3rma_hint_alignment(&given);
}

CH3RMA_ENTRY int MPI_Win_set_info(MPI_Win win, MPI_Info info)
{
    struct ch3rma_host_window *window = ch3rma_window_look_up(win);
    if (window == NULL || window->engine == NULL || info == MPI_INFO_NULL)
        return ch3rma_next.Win_set_info(win, info);
    ch3rma_enter();
    read_hints(window, &(struct ch3rma_host_info){info});
    ch3rma_window_set_hints(window->engine, &window->hints);
    (void)ch3rma_leave(CH3RMA_OK);
    return MPI_SUCCESS;
}

static int write_hints(const struct ch3rma_host_window *window, struct ch3rma_host_info *info)
{
    char list[sizeof ",rar,raw,war,waw"] = "";
    for (int k = 0; k < ORDERINGS; k++)
        if (window->orderings >> k & 1)
            (void)snprintf(list + strlen(list), sizeof ",rar", ",%s", orderings[k]);
    int error = ch3rma_host_info_set(info, "accumulate_ordering", list[0] ? list + 1 : "none");
    if (!error)
        error = ch3rma_host_info_set(info, "accumulate_ops",
                                     window->same_op ? "same_op" : "same_op_no_op");
    for (int k = 0; k < SWITCHES && !error; k++)
        error =
            ch3rma_host_info_set(info, switches[k], window->switches >> k & 1 ? "true" : "false");
    return error ? error : ch3rma_hints_write(info, &window->hints, window->engine);
}

/* The host's answer is the start, for keys that only it knows. */
CH3RMA_ENTRY int MPI_Win_get_info(MPI_Win win, MPI_Info *info)
{
    int error = ch3rma_next.Win_get_info(win, info);
    const struct ch3rma_host_window *window = error ? NULL : ch3rma_window_look_up(win);
    if (window == NULL || window->engine == NULL)
        return error;
    ch3rma_enter();
    error = write_hints(window, &(struct ch3rma_host_info){*info});
    (void)ch3rma_leave(CH3RMA_OK);
    return error;
}
