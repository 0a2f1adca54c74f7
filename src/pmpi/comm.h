/* The host's communicators and groups, for the engine. */
#ifndef CH3RMA_PMPI_COMM_H
#define CH3RMA_PMPI_COMM_H

#include "pmpi/handle_map.h"
#include "pmpi/process.h"

/* For each communicator that has had a window. Only its collective calls use it. */
struct ch3rma_host_comm {
    struct ch3rma_map_entry entry;
    MPI_Comm handle;
    bool joins_jobs;
    bool serves_in_barrier;
};

/* These return MPI error codes. */
int ch3rma_comms_start(void);
int ch3rma_comms_stop(void);
int ch3rma_comm_look_up(MPI_Comm handle, struct ch3rma_host_comm **comm);

/* For all its ranks alike: from now on its barriers run the engine's progress. */
void ch3rma_comm_serve_in_barrier(struct ch3rma_host_comm *comm);

/* Under the host lock. */
void ch3rma_groups_stop(void);

#endif
