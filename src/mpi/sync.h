/* The bodies of the synchronisation calls, for any arguments and under the host lock. */
#ifndef CH3RMA_MPI_SYNC_H
#define CH3RMA_MPI_SYNC_H

#include "mpi/entry.h"

ch3rma_status ch3rma_mpi_fence(struct ch3rma_window *window, int modes);
ch3rma_status ch3rma_mpi_post(struct ch3rma_window *window, MPI_Group group, int modes);
ch3rma_status ch3rma_mpi_start(struct ch3rma_window *window, MPI_Group group, int modes);
ch3rma_status ch3rma_mpi_test(struct ch3rma_window *window, int *flag);
ch3rma_status ch3rma_mpi_lock(struct ch3rma_window *window, int type, int rank, int modes);
ch3rma_status ch3rma_mpi_unlock(struct ch3rma_window *window, int rank);
ch3rma_status ch3rma_mpi_lock_all(struct ch3rma_window *window, int modes);
ch3rma_status ch3rma_mpi_flush(struct ch3rma_window *window, int rank, enum ch3rma_level level);

/* The assertions that each call takes. */
enum {
    CH3RMA_ACCESS_MODES = MPI_MODE_NOCHECK,
    CH3RMA_POST_MODES = MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT,
    CH3RMA_FENCE_MODES =
        MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED,
};

static inline unsigned ch3rma_assertions_of(int modes)
{
    return (modes & MPI_MODE_NOCHECK ? CH3RMA_MODE_NOCHECK : 0U) |
           (modes & MPI_MODE_NOSUCCEED ? CH3RMA_MODE_NOSUCCEED : 0U);
}

static inline bool ch3rma_is_lock_type(int type)
{
    return CH3RMA_LIKELY(type == MPI_LOCK_EXCLUSIVE || type == MPI_LOCK_SHARED);
}

#endif
