/* The engine's life in this process, and its share of the host's progress. */
#ifndef CH3RMA_HOST_PROCESS_H
#define CH3RMA_HOST_PROCESS_H

#include "ch3/host/internals.h"
#include "mpi/host.h"

/* Starts the engine at its first use, so that MPI_Init pays nothing for it. Returns why this rank
 * cannot use it, or NULL. */
const char *ch3rma_process_start(void);

/* Collective. For MPI_Finalize, once the attribute callbacks have had their chance to free
 * windows. */
void ch3rma_process_finish(void);

/* For the host's progress loop, while ch3rma_wants_progress. */
void ch3rma_process_serve(int *made_progress);

/* Each host's file defines these. The first sets the done request, and returns why the host is
 * unfit or NULL. The second is called whenever the engine polls the host. */
const char *ch3rma_hooks_install(void);
void ch3rma_hooks_renew(void);
void ch3rma_hooks_remove(void);

#endif
