/* The vectorised kernels, once for each instruction set. Each call overwrites its entries in a
 * table like ch3rma_kernels, unless the processor lacks the instructions. */
#ifndef CH3RMA_LAYOUT_VECTOR_H
#define CH3RMA_LAYOUT_VECTOR_H

#include "layout/kernel.h"

typedef void ch3rma_kernel_installer(ch3rma_kernel *table[CH3RMA_OPS][CH3RMA_ELEMENTS]);

ch3rma_kernel_installer ch3rma_install_portable_kernels, ch3rma_install_avx2_kernels;

/* Only sums, which are nearly all of programs' long accumulates. */
ch3rma_kernel_installer ch3rma_install_avx512_kernels, ch3rma_install_sve_kernels;

#endif
