/* The layouts of the host's datatypes. */
#ifndef CH3RMA_PMPI_DATATYPE_H
#define CH3RMA_PMPI_DATATYPE_H

#include "mpi/type.h"
#include "pmpi/process.h"

enum { CH3RMA_NOTED_INTS = 14 };

/* What type_reuse.c asks of a type: its contents, if it has one part and few arguments. Otherwise
 * int_count is 0. */
struct ch3rma_type_note {
    int combiner, int_count;
    int ints[CH3RMA_NOTED_INTS];
    MPI_Aint address;
    MPI_Datatype part;
};

/* Under the host lock, for a valid type. The layout is the caller's to release. `note` may be NULL.
 */
ch3rma_status ch3rma_type_flatten(MPI_Datatype type, struct ch3rma_layout **layout,
                                  struct ch3rma_type_note *note);

/* Named, or from MPI_Type_create_f90_real and its like. */
bool ch3rma_type_is_predefined(MPI_Datatype type);

/* The type has been given a name or an attribute. Takes the host lock. */
void ch3rma_type_mark(MPI_Datatype type);

/* Under the host lock. */
void ch3rma_datatypes_stop(void);

#endif
