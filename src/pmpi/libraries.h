/* What else the process has loaded, whether at its start or by dlopen. */
#ifndef CH3RMA_PMPI_LIBRARIES_H
#define CH3RMA_PMPI_LIBRARIES_H

/* This library brings the MPI that it was built against. If the program has loaded another, handles
 * would reach the wrong one, so this says so and ends the process. */
void ch3rma_require_one_mpi(void);

/* A definition of the symbol other than `unwanted`, or NULL. */
void *ch3rma_find_other_definition(const char *symbol, const void *unwanted);

/* The name of a loaded GPU driver, or NULL. */
const char *ch3rma_loaded_gpu_driver(void);

#endif
