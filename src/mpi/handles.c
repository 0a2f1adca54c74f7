#include "mpi/handles.h"

/* A handle of 1 does not lead to entry 0, and no request is -1. */
struct ch3rma_handles ch3rma_handles = {.builtins[0].handle = (MPI_Datatype)1,
                                        .windows[0].handle = (MPI_Win)1,
                                        .op_handles[0] = (MPI_Op)1,
                                        .inline_request = (MPI_Request)-1,
                                        .multiplier = CH3RMA_HASH_MULTIPLIER};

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
    CH3RMA_WRITE_ONCE(slot->handle, (MPI_Win)(uintptr_t)(slot == ch3rma_handles.windows));
    slot->window = NULL;
}
