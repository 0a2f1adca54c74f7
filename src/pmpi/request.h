/* The engine's requests, as the host's. One inactive persistent request stands for all that are
 * complete on return, and each of the others is a generalised request. */
#ifndef CH3RMA_PMPI_REQUEST_H
#define CH3RMA_PMPI_REQUEST_H

#include "pmpi/process.h"

#include <stdatomic.h>

/* The generalised requests that are not complete. */
extern CH3RMA_HIDDEN atomic_int ch3rma_open_requests;

/* These return MPI error codes. */
int ch3rma_requests_start(void);
int ch3rma_requests_stop(void);

/* Once, without blocking. */
void ch3rma_run_host_progress(void);

/* After a wait or test call has failed with this code and these statuses, gives our requests'
 * errors their class again: MPICH makes MPI_ERR_OTHER of it. Returns the code. */
__attribute__((cold)) int ch3rma_restore_classes(int code, int count, MPI_Status *statuses);

#endif
