/* MPICH 5.0. */
#ifndef CH3RMA_HOST_MPICH5_H
#define CH3RMA_HOST_MPICH5_H

#include "ch3/host/mpich.h"

/* An object without an error handler takes MPI_COMM_SELF's before MPI_COMM_WORLD's. */
#define HOST_DEFAULTS_TO_SELF 1

typedef MPI_Aint host_count;
typedef MPI_Aint host_unit;

#define HOST_COLLECTIVE(name, ...) MPIR_##name(__VA_ARGS__, 0)
#define HOST_PROGRESS_PARAMETERS int vci, int *made_progress
#define HOST_PROGRESS_ARGUMENTS vci, made_progress

/* Below the bindings a builtin type has another handle, which keeps the lowest byte. */
static inline MPI_Datatype host_inner_type(MPI_Datatype builtin)
{
    MPIR_DATATYPE_REPLACE_BUILTIN(builtin);
    return builtin;
}

/* MPI_Win_get_info reports the session's kinds of memory. */
static inline void host_comm_inherit(host_comm *stub, const host_comm *comm)
{
    stub->session_ptr = comm->session_ptr;
}

/* Processes of this job are numbered as in MPI_COMM_WORLD; all others lie beyond. */
static inline uint64_t host_comm_process(host_comm *comm, int rank)
{
    return (uint64_t)MPIR_comm_rank_to_lpid(comm, rank);
}

static inline uint64_t host_group_process(host_group *group, int rank)
{
    return (uint64_t)MPIR_Group_rank_to_lpid(group, rank);
}

#endif
