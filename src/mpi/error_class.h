/* The MPI error class of each of the engine's failures. */
#ifndef CH3RMA_MPI_ERROR_CLASS_H
#define CH3RMA_MPI_ERROR_CLASS_H

#include "util/status.h"

int ch3rma_error_class(ch3rma_status status);

#endif
