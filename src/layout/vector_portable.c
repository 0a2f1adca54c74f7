/* Sixteen bytes suit SSE2, NEON and VSX; without those the compiler works lane by lane. */
#include "layout/vector.h"

#define VECTOR_BYTES 16
#define VECTOR_TARGET
#include "layout/vector_loops.h"

void ch3rma_install_portable_kernels(ch3rma_kernel *table[CH3RMA_OPS][CH3RMA_ELEMENTS])
{
    install_vector_kernels(table);
}
