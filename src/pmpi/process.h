/* The engine's life in this process. */
#ifndef CH3RMA_PMPI_PROCESS_H
#define CH3RMA_PMPI_PROCESS_H

#include "mpi/entry.h"
#include "pmpi/interpose.h"

/* Constant between MPI_Init and MPI_Finalize. */
struct ch3rma_process {
    bool running;  /* otherwise every call goes straight to the host */
    bool disabled; /* by CH3RMA_ENABLE, on all ranks */
    MPI_Comm self; /* a private copy of MPI_COMM_SELF, on which errors return */
    MPI_Group world_group;
};

extern CH3RMA_HIDDEN struct ch3rma_process ch3rma_process;

/* One turn of the engine's progress, for a rank that waits in one of the host's calls. Takes the
 * host lock, unless another thread wants it. */
void ch3rma_process_serve(void);

#endif
