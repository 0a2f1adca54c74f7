/* The engine's failures as MPI errors, and the host's as the engine's. */
#ifndef CH3RMA_PMPI_ERROR_H
#define CH3RMA_PMPI_ERROR_H

#include "pmpi/process.h"

/* Each passes this thread's explanation to the object's error handler, and returns the class. They
 * are called without the host lock. */
__attribute__((cold)) int ch3rma_raise_on_window(MPI_Win win, int error_class, const char *call);
__attribute__((cold)) int ch3rma_raise_on_comm(MPI_Comm comm, int error_class, const char *call);

/* Makes MPI_Error_string give the explanation, and prints it if the error will end the job. */
__attribute__((cold)) void ch3rma_error_note(int error_class, const char *call, bool aborts);

bool ch3rma_has_class(int code, int wanted);
bool ch3rma_handler_aborts(MPI_Errhandler handler);
bool ch3rma_comm_errors_abort(MPI_Comm comm);

/* OK, or explains that the host failed at `task`. */
ch3rma_status ch3rma_host_status(int error, const char *task);

#endif
