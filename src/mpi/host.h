/* What the MPI calls ask of their host, beyond the engine's needs in api/host.h. */
#ifndef CH3RMA_MPI_HOST_H
#define CH3RMA_MPI_HOST_H

#include "api/engine.h"

#include <mpi.h>

/* The host's own MPI_name, which our definition hides. The link makes these symbols (maint/graft.d/
 * link-arguments). */
#define CH3RMA_HOST_CALL(name) ch3rma_host_call_##name
#define CH3RMA_REPLACES(name) extern CH3RMA_HIDDEN __typeof__(MPI_##name) CH3RMA_HOST_CALL(name)

/* Passes the engine's error to the window's handler, and returns its code. Takes the host lock. */
__attribute__((cold)) int ch3rma_host_raise(MPI_Win win, ch3rma_status status, const char *call);

/* ---- Under the host lock. Each takes any handle from the application. ---- */

/* NULL unless it is one of the engine's. */
struct ch3rma_window *ch3rma_host_find_window(MPI_Win win);

/* 0 for a predefined type that this build lacks, or that has gaps. */
size_t ch3rma_host_builtin_bytes(MPI_Datatype type);

/* The layout lasts until the host frees the type, unless somebody holds it. */
ch3rma_status ch3rma_host_layout(MPI_Datatype type, struct ch3rma_layout **layout);

/* For a request of ch3rma_host_request_create that the application will not get. */
void ch3rma_host_request_free(MPI_Request request);

/* Negative if it is not a group. Then the members' ranks in MPI_COMM_WORLD; negative for others. */
int ch3rma_host_group_size(MPI_Group group);
void ch3rma_host_group_members(MPI_Group group, int *job_ranks);

#endif
