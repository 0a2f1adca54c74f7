/* What both adapters do with derived datatypes. */
#ifndef CH3RMA_MPI_TYPE_H
#define CH3RMA_MPI_TYPE_H

#include "mpi/handles.h"

/* A derived type's constructor and its arguments, in the order of MPI_Type_get_contents. */
struct ch3rma_type_contents {
    int combiner;
    int int_count, type_count;
    const int *ints;
    const MPI_Aint *addresses;
    const MPI_Datatype *types;
};

/* For a type that has data. False, with the layout untouched, unless these arguments say all. */
bool ch3rma_type_read(const struct ch3rma_type_contents *contents, struct ch3rma_layout *layout,
                      ch3rma_status *status);

/* In between, some types that the program frees are kept for it (type_reuse.c). */
void ch3rma_type_reuse_start(void);
void ch3rma_type_reuse_stop(void);

/* Under the host lock, when a handle ceases to mean its type. */
void ch3rma_type_reuse_forget(MPI_Datatype type);

/* ---- The adapter's, under the host lock ---- */

/* Takes any handle. True for a derived type that has a layout, and no name or attribute. */
bool ch3rma_host_type_is_reusable(MPI_Datatype type);

/* Both for a type that was reusable. The contents, if it has any, last as long as the type. */
bool ch3rma_host_type_contents(MPI_Datatype type, struct ch3rma_type_contents *contents);
void ch3rma_host_type_free(MPI_Datatype *type);

#endif
