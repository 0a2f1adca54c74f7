/* The blocks that each of MPI's constructors makes of its parts. */
#ifndef CH3RMA_PMPI_TYPE_BLOCKS_H
#define CH3RMA_PMPI_TYPE_BLOCKS_H

#include "layout/layout.h"

/* Fills an empty layout. `numbers` are the constructor's arguments in the order of the call,
 * whatever their C type, and `parts` are the layouts of its datatypes. */
ch3rma_status ch3rma_add_constructed(struct ch3rma_layout *layout, int combiner,
                                     const int64_t *numbers, struct ch3rma_layout *const *parts);

#endif
