/* The engine's failures as MPI error codes. */
#ifndef CH3RMA_HOST_ERROR_H
#define CH3RMA_HOST_ERROR_H

#include "ch3/host/internals.h"
#include "util/status.h"

/* A code of the status's class that reads "CALL: explanation". */
__attribute__((cold)) int ch3rma_error_code(ch3rma_status status, const char *call);

/* Whether an error ends the job, on an object with this handler or with none. */
bool ch3rma_handler_aborts(const host_errhandler *handler);

/* Explains that the host failed at `task`. */
__attribute__((cold)) ch3rma_status ch3rma_error_from_host(int error, const char *task);

static inline int ch3rma_result(ch3rma_status status, const char *call)
{
    return status ? ch3rma_error_code(status, call) : MPI_SUCCESS;
}

#endif
