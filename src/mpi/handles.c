#include "mpi/handles.h"

/* No builtin type and no window leads to entry 0, and no request is -1. */
struct ch3rma_handles ch3rma_handles = {.builtins[0].handle = 1,
                                        .windows[0].handle = 1,
                                        .inline_request = -1,
                                        .ops = {
                                            [0] = CH3RMA_OP_MAX,
                                            [MPI_MIN - MPI_MAX] = CH3RMA_OP_MIN,
                                            [MPI_SUM - MPI_MAX] = CH3RMA_OP_SUM,
                                            [MPI_PROD - MPI_MAX] = CH3RMA_OP_PROD,
                                            [MPI_LAND - MPI_MAX] = CH3RMA_OP_LAND,
                                            [MPI_BAND - MPI_MAX] = CH3RMA_OP_BAND,
                                            [MPI_LOR - MPI_MAX] = CH3RMA_OP_LOR,
                                            [MPI_BOR - MPI_MAX] = CH3RMA_OP_BOR,
                                            [MPI_LXOR - MPI_MAX] = CH3RMA_OP_LXOR,
                                            [MPI_BXOR - MPI_MAX] = CH3RMA_OP_BXOR,
                                            [MPI_MINLOC - MPI_MAX] = CH3RMA_OP_MINLOC,
                                            [MPI_MAXLOC - MPI_MAX] = CH3RMA_OP_MAXLOC,
                                            [MPI_REPLACE - MPI_MAX] = CH3RMA_OP_REPLACE,
                                            [MPI_NO_OP - MPI_MAX] = CH3RMA_OP_NO_OP,
                                        }};

void ch3rma_window_publish(MPI_Win handle, struct ch3rma_window *window)
{
    struct ch3rma_window_slot *slot = ch3rma_window_slot(handle);
    if (slot->window != NULL)
        return;
    slot->window = window;
    CH3RMA_WRITE_ONCE(slot->handle, handle);
}

void ch3rma_window_unpublish(MPI_Win handle)
{
    struct ch3rma_window_slot *slot = ch3rma_window_slot(handle);
    if (slot->handle != handle)
        return;
    CH3RMA_WRITE_ONCE(slot->handle, 0);
    slot->window = NULL;
}
