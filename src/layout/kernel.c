/* The tables of kernels, and the kernels of the elements that fit no vector lane. */
#include "layout/kernel.h"

#include "layout/operations.h"
#include "layout/vector.h"
#include "util/bytes.h"

#include <float.h>

typedef long double ldouble ANYWHERE;
__extension__ typedef __int128 i128 ANYWHERE;
__extension__ typedef unsigned __int128 u128 ANYWHERE;

/* A host that the same compiler builds has no arithmetic for a type that is missing here. */
#ifdef __FLT16_MAX__
__extension__ typedef _Float16 f16 ANYWHERE;
#define IF_FLOAT16(...) __VA_ARGS__
#else
#define IF_FLOAT16(...)
#endif

#if LDBL_MANT_DIG == 113
typedef long double f128 ANYWHERE;
#define IF_FLOAT128(...) __VA_ARGS__
#elif defined(__SIZEOF_FLOAT128__)
__extension__ typedef __float128 f128 ANYWHERE;
#define IF_FLOAT128(...) __VA_ARGS__
#else
#define IF_FLOAT128(...)
#endif

/* clang-format off */
#define WIDE_KERNELS(X) \
    SIGNLESS(X, INT128, u128) ORDER(X, INT128, i128) FLOATING(X, LONG_DOUBLE, ldouble) \
    IF_FLOAT16(FLOATING(X, FLOAT16, f16)) IF_FLOAT128(FLOATING(X, FLOAT128, f128))

/* X(element, type of a part) */
#define COMPLEX_ELEMENTS(X) \
    X(COMPLEX_FLOAT, f32) X(COMPLEX_DOUBLE, f64) X(COMPLEX_LONG_DOUBLE, ldouble) \
    IF_FLOAT128(X(COMPLEX_FLOAT128, f128))

/* X(element, type of the value, type of the index) */
#define PAIR_ELEMENTS(X) \
    X(SHORT_INT, i16, i32) X(INT_INT, i32, i32) X(LONG_INT, i64, i32) X(FLOAT_INT, f32, i32) \
    X(DOUBLE_INT, f64, i32) X(LONG_DOUBLE_INT, ldouble, i32) X(FLOAT_FLOAT, f32, f32) \
    X(DOUBLE_DOUBLE, f64, f64)

/* X(element, bytes) for all that are replaced byte for byte */
#define PLAIN_ELEMENTS(X) \
    X(BYTE, 1) X(INT8, 1) X(INT16, 2) X(INT32, 4) X(INT64, 8) X(INT128, 16) \
    X(UINT8, 1) X(UINT16, 2) X(UINT32, 4) X(UINT64, 8) \
    X(FLOAT16, 2) X(FLOAT, 4) X(DOUBLE, 8) X(LONG_DOUBLE, sizeof(long double)) X(FLOAT128, 16) \
    X(COMPLEX_FLOAT, 8) X(COMPLEX_DOUBLE, 16) X(COMPLEX_LONG_DOUBLE, 2 * sizeof(long double)) \
    X(COMPLEX_FLOAT128, 32) X(LOGICAL8, 1) X(LOGICAL16, 2) X(LOGICAL32, 4) X(LOGICAL64, 8) \
    X(INT_INT, 8) X(LONG_INT, 12) X(FLOAT_INT, 8) X(DOUBLE_INT, 12) \
    X(LONG_DOUBLE_INT, sizeof(long double) + 4) X(FLOAT_FLOAT, 8) X(DOUBLE_DOUBLE, 16)
/* clang-format on */

_Static_assert(sizeof(long) == 8 && sizeof(int) == 4, "the pairs are laid out for LP64");

#define BYTES_ENTRY(element, bytes) [CH3RMA_ELEMENT_##element] = (bytes),

const uint8_t ch3rma_element_bytes[CH3RMA_ELEMENTS] = {
    [CH3RMA_ELEMENT_MIXED] = 1, [CH3RMA_ELEMENT_SHORT_INT] = 8, PLAIN_ELEMENTS(BYTES_ENTRY)};

/* Defines blocks_NAME from one_NAME. */
#define DEFINE_BLOCKS(name, element)                                                               \
    static void blocks_##name(char *to, ptrdiff_t to_stride, const char *from,                     \
                              ptrdiff_t from_stride, size_t length, size_t count)                  \
    {                                                                                              \
        const size_t step = ch3rma_element_bytes[CH3RMA_ELEMENT_##element];                        \
        for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)                                           \
            for (size_t done = 0; done < length; done += step)                                     \
                one_##name(to + i * to_stride + done, from + i * from_stride + done);              \
    }

#define DEFINE_WIDE(op, element, type)                                                             \
    DEFINE_ONE(op, element, type)                                                                  \
    DEFINE_BLOCKS(op##_##type, element)

#define DEFINE_COMPLEX(element, part)                                                              \
    static inline void one_SUM_##element(char *to, const char *from)                               \
    {                                                                                              \
        one_SUM_##part(to, from);                                                                  \
        one_SUM_##part(to + sizeof(part), from + sizeof(part));                                    \
    }                                                                                              \
    static inline void one_PROD_##element(char *to, const char *from)                              \
    {                                                                                              \
        const part *a = (const part *)to;                                                          \
        const part *b = (const part *)from;                                                        \
        const part real = a[0] * b[0] - a[1] * b[1];                                               \
        const part imaginary = a[0] * b[1] + a[1] * b[0];                                          \
        ((part *)to)[0] = real;                                                                    \
        ((part *)to)[1] = imaginary;                                                               \
    }                                                                                              \
    DEFINE_BLOCKS(SUM_##element, element)                                                          \
    DEFINE_BLOCKS(PROD_##element, element)

/* The first multiple of the index's size that is past the value. */
#define INDEX_OFFSET(value, index) ch3rma_round_up(sizeof(value), sizeof(index))

/* Of equal values, the one with the lower index stays. */
#define DEFINE_LOCATION(op, beats, element, value, index)                                          \
    static inline void one_##op##_##element(char *to, const char *from)                            \
    {                                                                                              \
        const size_t offset = INDEX_OFFSET(value, index);                                          \
        const value held = *(const value *)to;                                                     \
        const value offered = *(const value *)from;                                                \
        const index offered_index = *(const index *)(from + offset);                               \
        if (offered beats held ||                                                                  \
            (offered == held && offered_index < *(const index *)(to + offset))) {                  \
            *(value *)to = offered;                                                                \
            *(index *)(to + offset) = offered_index;                                               \
        }                                                                                          \
    }                                                                                              \
    DEFINE_BLOCKS(op##_##element, element)

#define DEFINE_PAIR(element, value, index)                                                         \
    DEFINE_LOCATION(MAXLOC, >, element, value, index)                                              \
    DEFINE_LOCATION(MINLOC, <, element, value, index)

#define DEFINE_REPLACE(element, bytes)                                                             \
    static void one_REPLACE_##element(char *to, const char *from)                                  \
    {                                                                                              \
        __builtin_memmove(to, from, bytes);                                                        \
    }

static inline void one_REPLACE_SHORT_INT(char *to, const char *from)
{
    *(i16 *)to = *(const i16 *)from;
    *(i32 *)(to + sizeof(i32)) = *(const i32 *)(from + sizeof(i32));
}

static void one_NO_OP(char *to, const char *from)
{
    (void)to, (void)from;
}

static void blocks_NO_OP(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                         size_t length, size_t count)
{
    (void)to, (void)to_stride, (void)from, (void)from_stride, (void)length, (void)count;
}

/* clang-format off */
WIDE_KERNELS(DEFINE_WIDE)
COMPLEX_ELEMENTS(DEFINE_COMPLEX)
PAIR_ELEMENTS(DEFINE_PAIR)
PLAIN_ELEMENTS(DEFINE_REPLACE)
DEFINE_BLOCKS(REPLACE_SHORT_INT, SHORT_INT)

/* Both tables are made from these entries, each with its own meaning of KERNEL and COPY. */
#define ENTRY(op, element, kernel) [CH3RMA_OP_##op][CH3RMA_ELEMENT_##element] = (kernel),
#define TYPED_ENTRY(op, element, type) ENTRY(op, element, KERNEL(op##_##type))
#define OWN_ENTRY(op, element) TYPED_ENTRY(op, element, element)
#define COMPLEX_ENTRIES(element, part) OWN_ENTRY(SUM, element) OWN_ENTRY(PROD, element)
#define PAIR_ENTRIES(element, value, index) OWN_ENTRY(MAXLOC, element) OWN_ENTRY(MINLOC, element)
#define PLAIN_ENTRIES(element, bytes) \
    ENTRY(REPLACE, element, COPY(element)) ENTRY(NO_OP, element, KERNEL(NO_OP))
#define COMMON_ENTRIES \
    WIDE_KERNELS(TYPED_ENTRY) COMPLEX_ELEMENTS(COMPLEX_ENTRIES) PAIR_ELEMENTS(PAIR_ENTRIES) \
    PLAIN_ELEMENTS(PLAIN_ENTRIES) OWN_ENTRY(REPLACE, SHORT_INT) \
    ENTRY(NO_OP, SHORT_INT, KERNEL(NO_OP))

#define KERNEL(name) one_##name
#define COPY(element) one_REPLACE_##element
ch3rma_single_kernel *const ch3rma_single_kernels[CH3RMA_OPS][CH3RMA_ELEMENTS] = {
    COMMON_ENTRIES LANE_KERNELS(TYPED_ENTRY) LANE_ALIASES(TYPED_ENTRY)
};
#undef KERNEL
#undef COPY

#define KERNEL(name) blocks_##name
#define COPY(element) ch3rma_copy_blocks
ch3rma_kernel *ch3rma_kernels[CH3RMA_OPS][CH3RMA_ELEMENTS] = {COMMON_ENTRIES};
/* clang-format on */

/* From the narrowest to the widest. */
__attribute__((constructor)) static void choose_vector_kernels(void)
{
    ch3rma_install_portable_kernels(ch3rma_kernels);
    ch3rma_install_avx2_kernels(ch3rma_kernels);
    ch3rma_install_avx512_kernels(ch3rma_kernels);
    ch3rma_install_sve_kernels(ch3rma_kernels);
}

bool ch3rma_element_swaps(enum ch3rma_element element)
{
    return (element >= CH3RMA_ELEMENT_BYTE && element <= CH3RMA_ELEMENT_UINT64) ||
           (element >= CH3RMA_ELEMENT_LOGICAL8 && element <= CH3RMA_ELEMENT_LOGICAL64);
}
