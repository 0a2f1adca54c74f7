/* Every kernel against a model that widens each element, computes, and narrows it again. */
#include "layout/kernel.h"
#include "layout/vector.h"

/* AVX-512's loops, in whatever instructions this processor has. */
#define VECTOR_BYTES 64
#define VECTOR_TARGET
#define VECTOR_SUMS_ONLY
#include "layout/vector_loops.h"

#include "run_cases.h"
#include "seeded.h"

#include <float.h>
#include <math.h>
#include <string.h>

__extension__ typedef __int128 i128;
__extension__ typedef unsigned __int128 u128;

enum { ARENA_BYTES = 16384, MIDDLE = ARENA_BYTES / 2, SHAPES = 40 };

enum class { NONE, BYTES, LOGICAL, SIGNED, UNSIGNED, HALF, REAL, EXTENDED, QUAD };

struct scalar {
    enum class class;
    size_t bytes;
};

/* A second part makes it complex, or else a pair of value and index. */
struct description {
    struct scalar first, second;
    bool complex;
};

#define E(name) [CH3RMA_ELEMENT_##name]
/* clang-format off */
#define LONG_DOUBLE {EXTENDED, sizeof(long double)}
static const struct description elements[CH3RMA_ELEMENTS] = {
    E(BYTE) = {.first = {BYTES, 1}},
    E(INT8) = {.first = {SIGNED, 1}},      E(UINT8) = {.first = {UNSIGNED, 1}},
    E(INT16) = {.first = {SIGNED, 2}},     E(UINT16) = {.first = {UNSIGNED, 2}},
    E(INT32) = {.first = {SIGNED, 4}},     E(UINT32) = {.first = {UNSIGNED, 4}},
    E(INT64) = {.first = {SIGNED, 8}},     E(UINT64) = {.first = {UNSIGNED, 8}},
    E(INT128) = {.first = {SIGNED, 16}},   E(FLOAT16) = {.first = {HALF, 2}},
    E(FLOAT) = {.first = {REAL, 4}},       E(DOUBLE) = {.first = {REAL, 8}},
    E(LONG_DOUBLE) = {.first = LONG_DOUBLE}, E(FLOAT128) = {.first = {QUAD, 16}},
    E(LOGICAL8) = {.first = {LOGICAL, 1}},  E(LOGICAL16) = {.first = {LOGICAL, 2}},
    E(LOGICAL32) = {.first = {LOGICAL, 4}}, E(LOGICAL64) = {.first = {LOGICAL, 8}},
    E(COMPLEX_FLOAT) = {{REAL, 4}, {REAL, 4}, true},
    E(COMPLEX_DOUBLE) = {{REAL, 8}, {REAL, 8}, true},
    E(COMPLEX_LONG_DOUBLE) = {LONG_DOUBLE, LONG_DOUBLE, true},
    E(COMPLEX_FLOAT128) = {{QUAD, 16}, {QUAD, 16}, true},
    E(SHORT_INT) = {{SIGNED, 2}, {SIGNED, 4}, false},
    E(INT_INT) = {{SIGNED, 4}, {SIGNED, 4}, false},
    E(LONG_INT) = {{SIGNED, 8}, {SIGNED, 4}, false},
    E(FLOAT_INT) = {{REAL, 4}, {SIGNED, 4}, false},
    E(DOUBLE_INT) = {{REAL, 8}, {SIGNED, 4}, false},
    E(LONG_DOUBLE_INT) = {LONG_DOUBLE, {SIGNED, 4}, false},
    E(FLOAT_FLOAT) = {{REAL, 4}, {REAL, 4}, false},
    E(DOUBLE_DOUBLE) = {{REAL, 8}, {REAL, 8}, false},
};
/* clang-format on */

#ifdef __FLT16_MAX__
__extension__ typedef _Float16 half;
#else
typedef int16_t half; /* only ever copied */
#endif
#ifdef __SIZEOF_FLOAT128__
__extension__ typedef __float128 quad;
#else
typedef long double quad;
#endif

/* Floating values are small whole numbers, exact in every format, so one integer models all. */
union value {
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    i128 i128;
    half half;
    float single;
    double twice;
    long double extended;
    quad quad;
};

static i128 load(struct scalar type, const char *from)
{
    union value value = {.i128 = 0};
    memcpy(&value, from, type.bytes);
    if (type.class == HALF)
        return (int)value.half;
    if (type.class == REAL)
        return type.bytes == 4 ? (int)value.single : (int)value.twice;
    if (type.class == EXTENDED || type.class == QUAD)
        return type.class == QUAD ? (int)value.quad : (int)value.extended;
    const i128 widened[] = {
        [1] = value.i8, [2] = value.i16, [4] = value.i32, [8] = value.i64, [16] = value.i128};
    const i128 number = widened[type.bytes];
    return type.class == SIGNED ? number : number & (((i128)1 << 8 * type.bytes) - 1);
}

static void store(struct scalar type, char *to, i128 number)
{
    union value value = {.i128 = 0};
    if (type.class == HALF)
        value.half = (half)(int)number;
    else if (type.class == REAL && type.bytes == 4)
        value.single = (float)(int)number;
    else if (type.class == REAL)
        value.twice = (int)number;
    else if (type.class == EXTENDED)
        value.extended = (int)number;
    else if (type.class == QUAD)
        value.quad = (int)number;
    else if (type.bytes == 1)
        value.i8 = (int8_t)number;
    else if (type.bytes == 2)
        value.i16 = (int16_t)number;
    else if (type.bytes == 4)
        value.i32 = (int32_t)number;
    else if (type.bytes == 8)
        value.i64 = (int64_t)number;
    else
        value.i128 = number;
    memcpy(to, &value, type.bytes);
}

static size_t second_offset(const struct description *type)
{
    return type->first.bytes > type->second.bytes ? type->first.bytes : type->second.bytes;
}

static bool is_defined(enum ch3rma_op op, const struct description *type)
{
    const enum class class = type->first.class;
    if (class == NONE || op <= CH3RMA_OP_NO_OP)
        return class != NONE;
#ifndef __FLT16_MAX__
    if (class == HALF)
        return false;
#endif
    if (type->second.class != NONE)
        return type->complex ? op <= CH3RMA_OP_PROD : op >= CH3RMA_OP_MAXLOC;
    if (op <= CH3RMA_OP_MIN)
        return class >= SIGNED;
    if (op <= CH3RMA_OP_LXOR)
        return class >= LOGICAL;
    return op <= CH3RMA_OP_BXOR && (class == BYTES || class == SIGNED || class == UNSIGNED);
}

static i128 model_scalar(enum ch3rma_op op, i128 a, i128 b)
{
    const i128 results[CH3RMA_OPS] = {
        [CH3RMA_OP_REPLACE] = b,
        [CH3RMA_OP_NO_OP] = a,
        [CH3RMA_OP_SUM] = (i128)((u128)a + (u128)b),
        [CH3RMA_OP_PROD] = (i128)((u128)a * (u128)b),
        [CH3RMA_OP_MAX] = a < b ? b : a,
        [CH3RMA_OP_MIN] = a < b ? a : b,
        [CH3RMA_OP_LAND] = a && b,
        [CH3RMA_OP_LOR] = a || b,
        [CH3RMA_OP_LXOR] = !a != !b,
        [CH3RMA_OP_BAND] = a & b,
        [CH3RMA_OP_BOR] = a | b,
        [CH3RMA_OP_BXOR] = a ^ b,
    };
    return results[op];
}

static void model(enum ch3rma_op op, const struct description *type, char *to, const char *from)
{
    const i128 a = load(type->first, to);
    const i128 b = load(type->first, from);
    i128 first = model_scalar(op, a, b);
    if (type->second.class != NONE) {
        const i128 c = load(type->second, to + second_offset(type));
        const i128 d = load(type->second, from + second_offset(type));
        i128 second = model_scalar(op, c, d);
        if (op == CH3RMA_OP_PROD) {
            first = a * b - c * d;
            second = a * d + c * b;
        } else if (op >= CH3RMA_OP_MAXLOC) {
            first = model_scalar(op == CH3RMA_OP_MAXLOC ? CH3RMA_OP_MAX : CH3RMA_OP_MIN, a, b);
            second = a == b ? model_scalar(CH3RMA_OP_MIN, c, d) : first == a ? c : d;
        }
        store(type->second, to + second_offset(type), second);
    }
    store(type->first, to, first);
}

/* Integers keep their random bits half the time; small values make ties and zeros. */
static void randomise(struct seeded *random, struct scalar type, char *at)
{
    if (type.class >= HALF || (type.class != NONE && seeded_next(random) % 2))
        store(type, at, seeded_between(random, -3, 3));
}

/* Makes equal values equal in bytes: no negative zero, and nothing in a long double's padding. */
static void normalise(struct scalar type, char *at)
{
    if (type.class >= HALF)
        store(type, at, load(type, at));
    if (type.class == EXTENDED && LDBL_MANT_DIG == 64)
        memset(at + 10, 0, type.bytes - 10);
}

static void check_shape(struct seeded *random, ch3rma_kernel *kernel, enum ch3rma_op op,
                        enum ch3rma_element element)
{
    static char got[ARENA_BYTES];
    static char wanted[ARENA_BYTES];
    static char source[ARENA_BYTES];
    const struct description *type = &elements[element];
    const int64_t step = ch3rma_element_bytes[element];
    const int64_t longest[] = {step, 32, 160, 1000};
    const int64_t length =
        step * seeded_between(random, 1, longest[seeded_next(random) % 4] / step);
    const int64_t count = seeded_between(random, 0, length <= 64 && random->state % 2 ? 70 : 6);
    const int64_t to_stride =
        (length + seeded_between(random, 0, 9)) * (random->state % 3 ? 1 : -1);
    const int64_t from_stride = length + seeded_between(random, 0, 9);
    const int64_t start = MIDDLE + seeded_between(random, 0, 63);
    const char *from = source + seeded_between(random, 0, 63);
    if (seeded_next(random) % 16 == 0 || source[0] == 0) {
        seeded_fill(random, source, sizeof source);
        seeded_fill(random, got, sizeof got);
    }
    memcpy(wanted, got, sizeof got);
    for (int64_t block = 0; block < count; block++)
        for (int64_t at = 0; at < length; at += step) {
            const int64_t place = start + block * to_stride + at;
            char *operands[] = {got + place, source + (from - source) + block * from_stride + at};
            for (size_t side = 0; side < 2; side++) {
                randomise(random, type->first, operands[side]);
                randomise(random, type->second, operands[side] + second_offset(type));
            }
            memcpy(wanted + place, got + place, (size_t)step);
            model(op, type, wanted + place, operands[1]);
            if (!kernel)
                ch3rma_single_kernels[op][element](operands[0], operands[1]);
        }
    if (kernel)
        kernel(got + start, to_stride, from, from_stride, (size_t)length, (size_t)count);
    for (int64_t i = 0; i < count * length; i += step) {
        const int64_t place = start + i / length * to_stride + i % length;
        char *results[] = {got + place, wanted + place};
        for (size_t side = 0; side < 2; side++) {
            normalise(type->first, results[side]);
            normalise(type->second, results[side] + second_offset(type));
        }
    }
    ck_assert_msg(memcmp(got, wanted, sizeof got) == 0, "%s on %s, %d blocks of %d bytes",
                  ch3rma_op_name(op), ch3rma_element_name(element), (int)count, (int)length);
}

START_TEST(kernels_match_the_model)
{
    static ch3rma_kernel *portable[CH3RMA_OPS][CH3RMA_ELEMENTS];
    static ch3rma_kernel *widest[CH3RMA_OPS][CH3RMA_ELEMENTS];
    ch3rma_install_portable_kernels(portable);
    install_vector_kernels(widest);
    const enum ch3rma_element element = (enum ch3rma_element)_i;
    struct seeded random = {(uint64_t)_i};
    for (enum ch3rma_op op = 0; op < CH3RMA_OPS; op++) {
        const bool defined = is_defined(op, &elements[element]);
        ck_assert_int_eq(ch3rma_kernels[op][element] != NULL, defined);
        ck_assert_int_eq(ch3rma_single_kernels[op][element] != NULL, defined);
        for (int shape = 0; defined && shape < SHAPES; shape++) {
            check_shape(&random, ch3rma_kernels[op][element], op, element);
            check_shape(&random, portable[op][element], op, element); /* NULL: the single kernel */
            if (widest[op][element] != NULL)
                check_shape(&random, widest[op][element], op, element);
            if (shape % 8 == 0)
                check_shape(&random, NULL, op, element);
        }
    }
}
END_TEST

START_TEST(elements_are_described)
{
    const struct description *type = &elements[_i];
    const enum class class = type->first.class;
    if (class != NONE)
        ck_assert_uint_eq(ch3rma_element_bytes[_i], second_offset(type) + type->second.bytes);
    ck_assert_ptr_nonnull(ch3rma_element_name((enum ch3rma_element)_i));
    ck_assert_int_eq(ch3rma_element_swaps((enum ch3rma_element)_i),
                     class >= BYTES && class <= UNSIGNED && type->second.class == NONE);
}
END_TEST

/* The result must not depend on whether an element falls in a vector or in the tail. */
START_TEST(fractions_and_nans_are_the_same_in_every_lane)
{
    enum { COUNT = 23 };
    const enum ch3rma_op op = (enum ch3rma_op)_i;
    const double samples[] = {0.1, -0.0, 0.0, NAN, INFINITY, DBL_MIN / 4, -2.5};
    const size_t kinds = sizeof samples / sizeof *samples;
    for (size_t pair = 0; pair < kinds * kinds; pair++) {
        double to[COUNT];
        double from[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            to[i] = samples[pair / kinds];
            from[i] = samples[pair % kinds];
        }
        double alone = to[0];
        ch3rma_single_kernels[op][CH3RMA_ELEMENT_DOUBLE]((char *)&alone, (char *)from);
        if (op == CH3RMA_OP_SUM)
            ck_assert(alone == to[0] + from[0] || isnan(to[0] + from[0]));
        ch3rma_kernels[op][CH3RMA_ELEMENT_DOUBLE]((char *)to, 0, (char *)from, 0, sizeof to, 1);
        for (size_t i = 0; i < COUNT; i++)
            ck_assert(isnan(alone) ? isnan(to[i])
                                   : to[i] == alone && !signbit(to[i]) == !signbit(alone));
    }
}
END_TEST

START_TEST(copies_of_every_length_tolerate_overlap)
{
    enum { ROOM = 2048, LONGEST = 200, STRIDE = 600 };
    struct seeded random = {(uint64_t)_i};
    for (size_t length = 0; length <= LONGEST; length++) {
        char got[ROOM];
        char wanted[ROOM];
        seeded_fill(&random, got, ROOM);
        memcpy(wanted, got, ROOM);
        const size_t count = 1 + (size_t)_i % 3;
        const int64_t to = LONGEST + seeded_between(&random, -(int64_t)length, (int64_t)length);
        for (size_t block = 0; block < count; block++)
            memmove(wanted + to + block * STRIDE, wanted + LONGEST + block * STRIDE, length);
        ch3rma_copy_blocks(got + to, STRIDE, got + LONGEST, STRIDE, length, count);
        ck_assert_msg(memcmp(got, wanted, ROOM) == 0, "%zu blocks of %zu bytes", count, length);
    }
}
END_TEST

int main(void)
{
    TCase *cases = tcase_create("kernel");
    tcase_add_loop_test(cases, kernels_match_the_model, 0, CH3RMA_ELEMENTS);
    tcase_add_loop_test(cases, elements_are_described, 0, CH3RMA_ELEMENTS);
    tcase_add_loop_test(cases, fractions_and_nans_are_the_same_in_every_lane, CH3RMA_OP_SUM,
                        CH3RMA_OP_LXOR + 1);
    tcase_add_loop_test(cases, copies_of_every_length_tolerate_overlap, 0, 12);
    return run_cases("kernel", cases);
}
