/* Private to src/layout: defines install_vector_kernels for one instruction set. The file that
 * includes it defines VECTOR_BYTES and the function attributes VECTOR_TARGET first, and
 * VECTOR_SUMS_ONLY if it wants no other kernels.
 *
 * The loops use the vector types of GCC and Clang, and so depend on no optimiser's judgement. */
#ifndef CH3RMA_LAYOUT_VECTOR_LOOPS_H
#define CH3RMA_LAYOUT_VECTOR_LOOPS_H

#include "layout/operations.h"

#define VECTOR_INLINE __attribute__((always_inline)) VECTOR_TARGET static inline

/* Clang would multiply the size of every kernel for loops that cannot gain from it. */
#ifdef __clang__
#define KEEP_SCALAR _Pragma("clang loop vectorize(disable) unroll(disable)")
#else
#define KEEP_SCALAR
#endif

enum { NARROW_BYTES = 16, UNROLLED_BYTES = 4 * VECTOR_BYTES, BATCH_BLOCKS = 32, FEW_ELEMENTS = 7 };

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
    bool in_pairs; /* unroll over blocks too: worth the code only for sums */
};

/* Addresses are integers, since the step past the last block may leave the buffer. */
struct blocks {
    uintptr_t to, to_stride, from, from_stride;
    size_t count;
};

/* `bytes` are one element, one or two narrow vectors, or up to four wide ones. */
VECTOR_INLINE void combine(struct steps steps, uintptr_t to, uintptr_t from, size_t bytes)
{
    if (bytes == steps.element_bytes)
        steps.one((char *)to, (const char *)from);
    else if (bytes == NARROW_BYTES || bytes < VECTOR_BYTES)
#pragma GCC unroll 2
        for (size_t done = 0; done < bytes; done += NARROW_BYTES)
            steps.narrow((char *)(to + done), (const char *)(from + done));
    else
#pragma GCC unroll 4
        for (size_t done = 0; done < bytes; done += VECTOR_BYTES)
            steps.wide((char *)(to + done), (const char *)(from + done));
}

/* Combines the next `bytes` of every block, and moves past them. */
VECTOR_INLINE void combine_column(struct steps steps, struct blocks *blocks, size_t bytes)
{
    uintptr_t to = blocks->to;
    uintptr_t from = blocks->from;
    size_t left = blocks->count;
    KEEP_SCALAR
    for (; steps.in_pairs && left > 1; left -= 2) {
        combine(steps, to, from, bytes);
        combine(steps, to + blocks->to_stride, from + blocks->from_stride, bytes);
        to += 2 * blocks->to_stride;
        from += 2 * blocks->from_stride;
    }
    KEEP_SCALAR
    for (; left > 0; left--) {
        combine(steps, to, from, bytes);
        to += blocks->to_stride;
        from += blocks->from_stride;
    }
    blocks->to += bytes;
    blocks->from += bytes;
}

/* The same, block by block, for a multiple of UNROLLED_BYTES. */
VECTOR_INLINE void combine_rows(struct steps steps, struct blocks *blocks, size_t bytes)
{
    for (size_t row = 0; row < blocks->count; row++) {
        uintptr_t to = blocks->to + row * blocks->to_stride;
        uintptr_t from = blocks->from + row * blocks->from_stride;
        KEEP_SCALAR
        for (const uintptr_t end = to + bytes; to != end; to += UNROLLED_BYTES) {
            combine(steps, to, from, UNROLLED_BYTES);
            from += UNROLLED_BYTES;
        }
    }
    blocks->to += bytes;
    blocks->from += bytes;
}

/* Each bit of the length is a column with a loop of its own, so no block costs a branch. */
VECTOR_INLINE void combine_batch(struct steps steps, struct blocks blocks, size_t length)
{
    if (length >= UNROLLED_BYTES)
        combine_rows(steps, &blocks, length - length % UNROLLED_BYTES);
    if (length & (2 * VECTOR_BYTES))
        combine_column(steps, &blocks, 2 * VECTOR_BYTES);
    if (length & VECTOR_BYTES)
        combine_column(steps, &blocks, VECTOR_BYTES);
    if (VECTOR_BYTES > 2 * NARROW_BYTES && (length & (size_t)2 * NARROW_BYTES))
        combine_column(steps, &blocks, (size_t)2 * NARROW_BYTES);
    if (VECTOR_BYTES > NARROW_BYTES && (length & NARROW_BYTES))
        combine_column(steps, &blocks, NARROW_BYTES);
    KEEP_SCALAR
    for (size_t left = length % NARROW_BYTES / steps.element_bytes; left > 0; left--)
        combine_column(steps, &blocks, steps.element_bytes);
}

/* Batches keep the blocks in cache from one column to the next. */
VECTOR_INLINE void combine_blocks(struct steps steps, struct blocks blocks, size_t length)
{
    const bool one_column =
        length == steps.element_bytes || (length >= NARROW_BYTES && (length & (length - 1)) == 0);
    for (size_t left = blocks.count; left > 0; left -= blocks.count) {
        blocks.count = one_column || left < BATCH_BLOCKS ? left : BATCH_BLOCKS;
        combine_batch(steps, blocks, length);
        blocks.to += blocks.count * blocks.to_stride;
        blocks.from += blocks.count * blocks.from_stride;
    }
}

VECTOR_INLINE void combine_elements(ch3rma_single_kernel *one, size_t element_bytes, char *to,
                                    const char *from, size_t length)
{
    KEEP_SCALAR
    for (size_t done = 0; done < length; done += element_bytes)
        one(to + done, from + done);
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

/* An irregular type brings one block of a few elements at a time, and those take less time than the
 * general loops take to start. */
#define DEFINE_VECTOR_KERNEL(op, element, type)                                                    \
    DEFINE_STEP(wide, VECTOR_BYTES, op, type)                                                      \
    DEFINE_STEP(narrow, NARROW_BYTES, op, type)                                                    \
    __attribute__((noinline)) VECTOR_TARGET static void general_##op##_##type(                     \
        char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride, size_t length,     \
        size_t count)                                                                              \
    {                                                                                              \
        const struct steps steps = {wide_##op##_##type, narrow_##op##_##type, one_##op##_##type,   \
                                    sizeof(type), CH3RMA_OP_##op == CH3RMA_OP_SUM};                \
        combine_blocks(steps,                                                                      \
                       (struct blocks){(uintptr_t)to, (uintptr_t)to_stride, (uintptr_t)from,       \
                                       (uintptr_t)from_stride, count},                             \
                       length);                                                                    \
    }                                                                                              \
    VECTOR_TARGET static void blocks_##op##_##type(char *to, ptrdiff_t to_stride,                  \
                                                   const char *from, ptrdiff_t from_stride,        \
                                                   size_t length, size_t count)                    \
    {                                                                                              \
        if (count == 1 && length <= FEW_ELEMENTS * sizeof(type))                                   \
            combine_elements(one_##op##_##type, sizeof(type), to, from, length);                   \
        else                                                                                       \
            general_##op##_##type(to, to_stride, from, from_stride, length, count);                \
    }

/* clang-format off */
#ifdef VECTOR_SUMS_ONLY
#define VECTOR_KERNELS(X) X(SUM, UINT32, u32) X(SUM, UINT64, u64) X(SUM, FLOAT, f32) X(SUM, DOUBLE, f64)
#define VECTOR_ALIASES(X) X(SUM, INT32, u32) X(SUM, INT64, u64)
#else
#define VECTOR_KERNELS LANE_KERNELS
#define VECTOR_ALIASES LANE_ALIASES
#endif
/* clang-format on */

VECTOR_KERNELS(DEFINE_VECTOR_KERNEL)

#define INSTALL(op, element, type)                                                                 \
    table[CH3RMA_OP_##op][CH3RMA_ELEMENT_##element] = blocks_##op##_##type;

static void install_vector_kernels(ch3rma_kernel *table[CH3RMA_OPS][CH3RMA_ELEMENTS])
{
    VECTOR_KERNELS(INSTALL)
    VECTOR_ALIASES(INSTALL)
    /* A complex sum is the sum of the parts. */
    INSTALL(SUM, COMPLEX_FLOAT, f32)
    INSTALL(SUM, COMPLEX_DOUBLE, f64)
}

#endif
