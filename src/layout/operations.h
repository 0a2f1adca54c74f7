/* Private to src/layout: what each operation computes, and on which elements. The lists call
 * X(operation, element, type), where `type` is the one that the arithmetic is done in. */
#ifndef CH3RMA_LAYOUT_OPERATIONS_H
#define CH3RMA_LAYOUT_OPERATIONS_H

#include "layout/kernel.h"

/* Data lies at any address and has any declared type. */
#define ANYWHERE __attribute__((aligned(1), may_alias))

typedef int8_t i8 ANYWHERE;
typedef int16_t i16 ANYWHERE;
typedef int32_t i32 ANYWHERE;
typedef int64_t i64 ANYWHERE;
typedef uint8_t u8 ANYWHERE;
typedef uint16_t u16 ANYWHERE;
typedef uint32_t u32 ANYWHERE;
typedef uint64_t u64 ANYWHERE;
typedef float f32 ANYWHERE;
typedef double f64 ANYWHERE;

/* `a` is the target's value and `b` the origin's. Signed sums and products are done unsigned, so
 * they wrap; 1U keeps narrow factors from being promoted to int. */
#define SCALAR_SUM(a, b) ((a) + (b))
#define SCALAR_PROD(a, b) (1U * (a) * (b))
#define SCALAR_MAX(a, b) ((a) > (b) ? (a) : (b))
#define SCALAR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SCALAR_LAND(a, b) ((a) != 0 && (b) != 0)
#define SCALAR_LOR(a, b) ((a) != 0 || (b) != 0)
#define SCALAR_LXOR(a, b) (((a) != 0) != ((b) != 0))
#define SCALAR_BAND(a, b) ((a) & (b))
#define SCALAR_BOR(a, b) ((a) | (b))
#define SCALAR_BXOR(a, b) ((a) ^ (b))

/* Defines a ch3rma_single_kernel named like one_SUM_f64. */
#define DEFINE_ONE(op, element, type)                                                              \
    static inline void one_##op##_##type(char *to, const char *from)                               \
    {                                                                                              \
        const type a = *(const type *)to;                                                          \
        const type b = *(const type *)from;                                                        \
        *(type *)to = (type)SCALAR_##op(a, b);                                                     \
    }

/* clang-format off */
#define ARITHMETIC(X, element, type) X(SUM, element, type) X(PROD, element, type)
#define ORDER(X, element, type) X(MAX, element, type) X(MIN, element, type)
#define LOGIC(X, element, type) X(LAND, element, type) X(LOR, element, type) X(LXOR, element, type)
#define BITS(X, element, type) X(BAND, element, type) X(BOR, element, type) X(BXOR, element, type)

#define SIGNLESS(X, element, type) \
    ARITHMETIC(X, element, type) LOGIC(X, element, type) BITS(X, element, type)

/* The logical operations on floating types are MPICH's extension. */
#define FLOATING(X, element, type) \
    ARITHMETIC(X, element, type) ORDER(X, element, type) LOGIC(X, element, type)

/* The types that fit the lanes of a vector: each operation on each type once, */
#define LANE_KERNELS(X) \
    SIGNLESS(X, UINT8, u8)   ORDER(X, UINT8, u8)   ORDER(X, INT8, i8) \
    SIGNLESS(X, UINT16, u16) ORDER(X, UINT16, u16) ORDER(X, INT16, i16) \
    SIGNLESS(X, UINT32, u32) ORDER(X, UINT32, u32) ORDER(X, INT32, i32) \
    SIGNLESS(X, UINT64, u64) ORDER(X, UINT64, u64) ORDER(X, INT64, i64) \
    FLOATING(X, FLOAT, f32)  FLOATING(X, DOUBLE, f64)

/* and the further elements that the same kernels serve. */
#define LANE_ALIASES(X) \
    SIGNLESS(X, INT8, u8)   LOGIC(X, LOGICAL8, u8)   BITS(X, BYTE, u8) \
    SIGNLESS(X, INT16, u16) LOGIC(X, LOGICAL16, u16) \
    SIGNLESS(X, INT32, u32) LOGIC(X, LOGICAL32, u32) \
    SIGNLESS(X, INT64, u64) LOGIC(X, LOGICAL64, u64)
/* clang-format on */

LANE_KERNELS(DEFINE_ONE)

#endif
