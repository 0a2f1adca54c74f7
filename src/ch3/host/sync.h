/* What MPI_Win_lock's two entries share. */
#ifndef CH3RMA_HOST_SYNC_H
#define CH3RMA_HOST_SYNC_H

#include "ch3/host/internals.h"
#include "ch3/rma/engine.h"

static inline bool ch3rma_is_lock_type(int type)
{
    return type == MPI_LOCK_EXCLUSIVE || type == MPI_LOCK_SHARED;
}

/* Takes MPI's arguments. */
ch3rma_status ch3rma_sync_lock(struct ch3rma_window *engine, int type, int rank, int modes);

#endif
