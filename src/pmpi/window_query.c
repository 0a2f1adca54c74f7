/* What the host's empty window would answer wrongly, or must tell us. */
#include "pmpi/error.h"
#include "pmpi/window.h"

void *ch3rma_window_attribute(struct ch3rma_host_window *window, int key)
{
    switch (key) {
    case MPI_WIN_BASE:
        return &window->base;
    case MPI_WIN_SIZE:
        return &window->size;
    case MPI_WIN_DISP_UNIT:
        return &window->unit;
    case MPI_WIN_CREATE_FLAVOR:
        return &window->flavor;
    case MPI_WIN_MODEL:
        return &window->model;
    default:
        return NULL;
    }
}

CH3RMA_ENTRY int MPI_Win_get_attr(MPI_Win win, int key, void *value, int *flag)
{
    const int error = ch3rma_next.Win_get_attr(win, key, value, flag);
    struct ch3rma_host_window *window = error ? NULL : ch3rma_window_look_up(win);
    void *attribute = window != NULL ? ch3rma_window_attribute(window, key) : NULL;
    if (attribute != NULL) {
        *(void **)value = key == MPI_WIN_BASE ? window->base : attribute;
        *flag = true;
    }
    return error;
}

CH3RMA_ENTRY int MPI_Win_get_group(MPI_Win win, MPI_Group *group)
{
    const struct ch3rma_host_window *window = ch3rma_window_look_up(win);
    if (window == NULL || group == NULL)
        return ch3rma_next.Win_get_group(win, group);
    return PMPI_Group_excl(window->group, 0, &(int){0}, group); /* MPI has no other way to copy */
}

CH3RMA_ENTRY int MPI_Win_set_errhandler(MPI_Win win, MPI_Errhandler handler)
{
    const int error = ch3rma_next.Win_set_errhandler(win, handler);
    struct ch3rma_host_window *window = error ? NULL : ch3rma_window_look_up(win);
    if (window != NULL)
        CH3RMA_WRITE_ONCE(window->errors_abort, ch3rma_handler_aborts(handler));
    return error;
}

static int query(MPI_Win win, int rank, MPI_Aint *size, uint64_t *unit, void *base)
{
    static const char call[] = "MPI_Win_shared_query";
    struct ch3rma_window *window = ch3rma_engine_of(win);
    uint64_t bytes = 0;
    if (size == NULL || unit == NULL || base == NULL)
        return ch3rma_host_raise(win, CH3RMA_FAIL(CH3RMA_ERR_ARG, "a pointer is NULL"), call);
    if (rank < 0 && rank != MPI_PROC_NULL)
        return ch3rma_host_raise(win, CH3RMA_FAIL(CH3RMA_ERR_RANK, "rank %d is negative", rank),
                                 call);
    ch3rma_enter();
    const ch3rma_status status =
        ch3rma_leave(ch3rma_window_query(window, rank, base, &bytes, unit));
    if (status == CH3RMA_OK)
        *size = (MPI_Aint)bytes;
    return ch3rma_entry_result(status, win, call);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a type */
#define QUERYING_CALL(name, unit_type)                                                             \
    CH3RMA_ENTRY int MPI_##name(MPI_Win win, int rank, MPI_Aint *size, unit_type *unit,            \
                                void *base)                                                        \
    {                                                                                              \
        if (ch3rma_engine_of(win) == NULL)                                                         \
            return ch3rma_next.name(win, rank, size, unit, base);                                  \
        uint64_t wide_unit = 0;                                                                    \
        const int error = query(win, rank, size, unit != NULL ? &wide_unit : NULL, base);          \
        if (!error && unit != NULL)                                                                \
            *unit = (unit_type)wide_unit;                                                          \
        return error;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

QUERYING_CALL(Win_shared_query, int)
#if MPI_VERSION >= 4
QUERYING_CALL(Win_shared_query_c, MPI_Aint)
#endif
