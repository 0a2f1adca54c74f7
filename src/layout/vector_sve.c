/* Sums in SVE, whose vectors have no size that a compiler's vector types could name. Clang takes
 * these intrinsics only if the whole file is compiled for SVE, so it does without. */
#include "layout/vector.h"

#if defined(__aarch64__) && !defined(__clang__) && __GNUC__ >= 10
#include <sys/auxv.h>

#pragma GCC push_options
#pragma GCC target("+sve")
#include <arm_sve.h>

enum { NEON_BYTES = 16 };

/* Bytes are loaded and stored as such, since data lies at any address. */
#define DEFINE_SUM(type)                                                                           \
    static void blocks_SUM_##type(char *to, ptrdiff_t to_stride, const char *from,                 \
                                  ptrdiff_t from_stride, size_t length, size_t count)              \
    {                                                                                              \
        for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {                                         \
            uint8_t *sums = (uint8_t *)to + i * to_stride;                                         \
            const uint8_t *terms = (const uint8_t *)from + i * from_stride;                        \
            for (uint64_t done = 0; done < length; done += svcntb()) {                             \
                const svbool_t lanes = svwhilelt_b8_u64(done, length);                             \
                svst1_u8(lanes, sums + done,                                                       \
                         svreinterpret_u8(                                                         \
                             svadd_x(lanes, svreinterpret_##type(svld1_u8(lanes, sums + done)),    \
                                     svreinterpret_##type(svld1_u8(lanes, terms + done)))));       \
            }                                                                                      \
        }                                                                                          \
    }

/* clang-format off */
DEFINE_SUM(u32)
DEFINE_SUM(u64)
DEFINE_SUM(f32)
DEFINE_SUM(f64)
/* clang-format on */

__attribute__((noinline)) static bool is_wider_than_neon(void)
{
    return svcntb() > NEON_BYTES;
}

#pragma GCC pop_options

void ch3rma_install_sve_kernels(ch3rma_kernel *table[CH3RMA_OPS][CH3RMA_ELEMENTS])
{
    if ((getauxval(AT_HWCAP) & HWCAP_SVE) == 0 || !is_wider_than_neon())
        return;
    ch3rma_kernel **sums = table[CH3RMA_OP_SUM];
    sums[CH3RMA_ELEMENT_INT32] = sums[CH3RMA_ELEMENT_UINT32] = blocks_SUM_u32;
    sums[CH3RMA_ELEMENT_INT64] = sums[CH3RMA_ELEMENT_UINT64] = blocks_SUM_u64;
    sums[CH3RMA_ELEMENT_FLOAT] = sums[CH3RMA_ELEMENT_COMPLEX_FLOAT] = blocks_SUM_f32;
    sums[CH3RMA_ELEMENT_DOUBLE] = sums[CH3RMA_ELEMENT_COMPLEX_DOUBLE] = blocks_SUM_f64;
}
#else
void ch3rma_install_sve_kernels(ch3rma_kernel *table[CH3RMA_OPS][CH3RMA_ELEMENTS])
{
    (void)table;
}
#endif
