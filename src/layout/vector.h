/* The vectorised kernels, once for each instruction set. Each call overwrites its entries in a
 * table like ch3rma_kernels. */
#ifndef CH3RMA_LAYOUT_VECTOR_H
#define CH3RMA_LAYOUT_VECTOR_H

#include "layout/kernel.h"

void ch3rma_install_portable_kernels(ch3rma_kernel *table[CH3RMA_OPS][CH3RMA_ELEMENTS]);

/* False, with the table untouched, where the processor has no AVX2. */
bool ch3rma_install_avx2_kernels(ch3rma_kernel *table[CH3RMA_OPS][CH3RMA_ELEMENTS]);

#endif
