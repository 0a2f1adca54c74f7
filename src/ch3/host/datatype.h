/* The layouts of the host's datatypes. */
#ifndef CH3RMA_HOST_DATATYPE_H
#define CH3RMA_HOST_DATATYPE_H

#include "ch3/host/internals.h"
#include "mpi/handles.h"

void ch3rma_datatypes_stop(void);

/* Whether an operation has ever had a derived type. It needs no lock. */
bool ch3rma_datatypes_are_in_use(void);

/* Handles are reused, so this must precede the freeing of each derived type. */
void ch3rma_datatype_forget(MPI_Datatype type);

#endif
