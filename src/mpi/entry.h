/* A host's own MPI functions cost more than a small operation on mapped memory, so this folder
 * defines the calls that programs make often, under both their MPI_ and their PMPI_ names. A
 * profiling tool's MPI_ functions replace them in turn.
 *
 * Each passes a window that is not the engine's, and any argument that looks wrong, to the host's
 * function. If that accepts the call on a window of ours, the adapter brings it back to the same
 * body, by way of its ..._locked form. */
#ifndef CH3RMA_MPI_ENTRY_H
#define CH3RMA_MPI_ENTRY_H

#include "ch3/rma/fast_path.h"
#include "mpi/handles.h"

#define CH3RMA_ENTRY __attribute__((visibility("default")))

CH3RMA_INLINE int ch3rma_entry_result(ch3rma_status status, MPI_Win win, const char *call)
{
    return CH3RMA_LIKELY(status == CH3RMA_OK) ? MPI_SUCCESS : ch3rma_host_raise(win, status, call);
}

#endif
