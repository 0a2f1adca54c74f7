/* MPICH 4.0. */
#ifndef CH3RMA_HOST_MPICH4_H
#define CH3RMA_HOST_MPICH4_H

#include "ch3/host/mpich.h"

#define HOST_DEFAULTS_TO_SELF 0

#if MPICH_DATATYPE_ENGINE == MPICH_DATATYPE_ENGINE_DATALOOP
#define HOST_DEFERS_DATALOOPS
#endif

typedef int host_count;
typedef int host_unit;

#define HOST_COLLECTIVE(name, ...) MPIR_##name(__VA_ARGS__, &(MPIR_Errflag_t){MPIR_ERR_NONE})
#define HOST_PROGRESS_PARAMETERS int *made_progress
#define HOST_PROGRESS_ARGUMENTS made_progress

static inline MPI_Datatype host_inner_type(MPI_Datatype builtin)
{
    return builtin;
}

static inline void host_comm_inherit(host_comm *stub, const host_comm *comm)
{
    (void)stub;
    (void)comm;
}

/* Processes of this job are numbered as in MPI_COMM_WORLD; all others lie beyond. */
static inline uint64_t host_comm_process(host_comm *comm, int rank)
{
    return (uint64_t)comm->dev.vcrt->vcr_table[rank]->lpid;
}

static inline uint64_t host_group_process(host_group *group, int rank)
{
    return (uint64_t)group->lrank_to_lpid[rank].lpid;
}

#endif
