/* The layouts of the host's datatypes. */
#ifndef CH3RMA_HOST_DATATYPE_H
#define CH3RMA_HOST_DATATYPE_H

#include "ch3/host/internals.h"
#include "mpi/handles.h"

void ch3rma_datatypes_stop(void);

/* For a type that has data. False, with the layout untouched, unless its constructor's arguments
 * say all (type_contents.c). */
bool ch3rma_datatype_read(const host_datatype *type, struct ch3rma_layout *layout,
                          ch3rma_status *status);

/* Takes any handle. True only for a live derived type that has been flattened. */
bool ch3rma_datatype_has_layout(MPI_Datatype type);

/* In between, some types that the program frees are kept for it (type_reuse.c). */
void ch3rma_type_reuse_start(void);
void ch3rma_type_reuse_stop(void);

/* Handles are reused, so this must precede the freeing of each derived type. */
void ch3rma_datatype_forget(MPI_Datatype type);

#endif
