/* How the library gets between a program and its MPI. The compiler reads this before each file of
 * this folder and of src/mpi.
 *
 *     program -> MPI_X (interpose.c) -> [a profiler's MPI_X] -> PMPI_X (ours) -> the host's PMPI_X
 *
 * What those files define as MPI_X is linked as PMPI_X, which is what profilers and some hosts'
 * Fortran bindings call. So they reach the host's form of a call in calls.h only through
 * ch3rma_next. */
#ifndef CH3RMA_PMPI_INTERPOSE_H
#define CH3RMA_PMPI_INTERPOSE_H

#include "util/compiler.h"

#include <mpi.h>

#define CH3RMA_HAS_MPI_4_1 (MPI_VERSION * 10 + MPI_SUBVERSION >= 41)

/* NOLINTBEGIN(bugprone-macro-parentheses, readability-redundant-declaration) */
#define INTERPOSED(name, parameters, arguments)                                                    \
    extern __typeof__(MPI_##name) MPI_##name __asm__("PMPI_" #name);
#include "pmpi/calls.h"
#undef INTERPOSED

struct ch3rma_calls {
#define INTERPOSED(name, parameters, arguments) int(*name) parameters;
#include "pmpi/calls.h"
#undef INTERPOSED
};
/* NOLINTEND(bugprone-macro-parentheses, readability-redundant-declaration) */

/* The host's own. Constant once the library is loaded. */
extern CH3RMA_HIDDEN struct ch3rma_calls ch3rma_next;

/* The library's constructor, which a call that may precede it runs too. Ends the process if its MPI
 * is not ours. */
void ch3rma_interpose(void);

#endif
