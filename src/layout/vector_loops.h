/* Private to src/layout: defines install_vector_kernels for one instruction set. The file that
 * includes it defines VECTOR_BYTES and the function attributes VECTOR_TARGET first.
 *
 * The loops use the vector types of GCC and Clang, and so depend on no optimiser's judgement. */
#ifndef CH3RMA_LAYOUT_VECTOR_LOOPS_H
#define CH3RMA_LAYOUT_VECTOR_LOOPS_H

#include "layout/operations.h"

#define VECTOR_INLINE __attribute__((always_inline)) VECTOR_TARGET static inline

/* Clang would multiply the size of every kernel for loops that cannot gain from it. */
#ifdef __clang__
#define KEEP_ROLLED _Pragma("clang loop vectorize(disable) unroll(disable)")
#else
#define KEEP_ROLLED
#endif

enum { NARROW_BYTES = 16, UNROLLED_BYTES = 4 * VECTOR_BYTES, ALIGNING_PAYS_FROM_BYTES = 512 };

/* A comparison gives a mask, with all of a lane's bits set where it holds. */
#define CHOOSE(mask, yes, no)                                                                      \
    ((lanes)(((mask) & (__typeof__(mask))(yes)) | (~(mask) & (__typeof__(mask))(no))))
#define TRUTH(mask) ((lanes)((mask) & (__typeof__(mask))((lanes){0} + 1)))

#define VECTOR_SUM SCALAR_SUM
#define VECTOR_PROD(a, b) ((a) * (b))
#define VECTOR_MAX(a, b) CHOOSE((a) > (b), a, b)
#define VECTOR_MIN(a, b) CHOOSE((a) < (b), a, b)
#define VECTOR_LAND(a, b) TRUTH(((a) != 0) & ((b) != 0))
#define VECTOR_LOR(a, b) TRUTH(((a) != 0) | ((b) != 0))
#define VECTOR_LXOR(a, b) TRUTH(((a) != 0) ^ ((b) != 0))
#define VECTOR_BAND SCALAR_BAND
#define VECTOR_BOR SCALAR_BOR
#define VECTOR_BXOR SCALAR_BXOR

/* One operation at three widths. All is constant where the loops are inlined. */
struct steps {
    ch3rma_single_kernel *wide, *narrow, *one;
    size_t element_bytes;
};

VECTOR_INLINE void combine_block(struct steps steps, char *to, const char *from, size_t length)
{
    size_t done = 0;
    if (VECTOR_BYTES > NARROW_BYTES && length >= ALIGNING_PAYS_FROM_BYTES &&
        ((uintptr_t)to & NARROW_BYTES) != 0) {
        steps.narrow(to, from);
        done = NARROW_BYTES;
    }
    for (; done + UNROLLED_BYTES <= length; done += UNROLLED_BYTES) {
#pragma GCC unroll 4
        for (size_t part = 0; part < UNROLLED_BYTES; part += VECTOR_BYTES)
            steps.wide(to + done + part, from + done + part);
    }
    for (; done + VECTOR_BYTES <= length; done += VECTOR_BYTES)
        steps.wide(to + done, from + done);
    if (VECTOR_BYTES > NARROW_BYTES && done + NARROW_BYTES <= length) {
        steps.narrow(to + done, from + done);
        done += NARROW_BYTES;
    }
    KEEP_ROLLED
    for (; done < length; done += steps.element_bytes)
        steps.one(to + done, from + done);
}

VECTOR_INLINE void step_each(ch3rma_single_kernel *step, char *to, ptrdiff_t to_stride,
                             const char *from, ptrdiff_t from_stride, ptrdiff_t count)
{
    KEEP_ROLLED
    for (ptrdiff_t i = 0; i < count; i++)
        step(to + i * to_stride, from + i * from_stride);
}

VECTOR_INLINE void combine_blocks(struct steps steps, char *to, ptrdiff_t to_stride,
                                  const char *from, ptrdiff_t from_stride, size_t length,
                                  ptrdiff_t count)
{
    if (length == steps.element_bytes)
        step_each(steps.one, to, to_stride, from, from_stride, count);
    else if (length == NARROW_BYTES)
        step_each(steps.narrow, to, to_stride, from, from_stride, count);
    else
        for (ptrdiff_t i = 0; i < count; i++)
            combine_block(steps, to + i * to_stride, from + i * from_stride, length);
}

#define DEFINE_STEP(width, bytes, op, type)                                                        \
    VECTOR_INLINE void width##_##op##_##type(char *to, const char *from)                           \
    {                                                                                              \
        typedef type lanes __attribute__((vector_size(bytes)));                                    \
        lanes a;                                                                                   \
        lanes b;                                                                                   \
        __builtin_memcpy(&a, to, bytes);                                                           \
        __builtin_memcpy(&b, from, bytes);                                                         \
        a = VECTOR_##op(a, b);                                                                     \
        __builtin_memcpy(to, &a, bytes);                                                           \
    }

#define DEFINE_VECTOR_KERNEL(op, element, type)                                                    \
    DEFINE_STEP(wide, VECTOR_BYTES, op, type)                                                      \
    DEFINE_STEP(narrow, NARROW_BYTES, op, type)                                                    \
    VECTOR_TARGET static void blocks_##op##_##type(char *to, ptrdiff_t to_stride,                  \
                                                   const char *from, ptrdiff_t from_stride,        \
                                                   size_t length, size_t count)                    \
    {                                                                                              \
        const struct steps steps = {wide_##op##_##type, narrow_##op##_##type, one_##op##_##type,   \
                                    sizeof(type)};                                                 \
        combine_blocks(steps, to, to_stride, from, from_stride, length, (ptrdiff_t)count);         \
    }

LANE_KERNELS(DEFINE_VECTOR_KERNEL)

#define INSTALL(op, element, type)                                                                 \
    table[CH3RMA_OP_##op][CH3RMA_ELEMENT_##element] = blocks_##op##_##type;

static void install_vector_kernels(ch3rma_kernel *table[CH3RMA_OPS][CH3RMA_ELEMENTS])
{
    LANE_KERNELS(INSTALL)
    LANE_ALIASES(INSTALL)
    /* A complex sum is the sum of the parts. */
    INSTALL(SUM, COMPLEX_FLOAT, f32)
    INSTALL(SUM, COMPLEX_DOUBLE, f64)
}

#endif
