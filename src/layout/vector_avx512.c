#include "layout/vector.h"

#ifdef __x86_64__
#define VECTOR_BYTES 64
#define VECTOR_TARGET __attribute__((target("avx512f")))
#define VECTOR_SUMS_ONLY
#include "layout/vector_loops.h"
#endif

void ch3rma_install_avx512_kernels(ch3rma_kernel *table[CH3RMA_OPS][CH3RMA_ELEMENTS])
{
#ifdef __x86_64__
    __builtin_cpu_init(); /* the caller may be a constructor that runs before the compiler's own */
    if (__builtin_cpu_supports("avx512f"))
        install_vector_kernels(table);
#endif
    (void)table;
}
