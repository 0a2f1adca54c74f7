#include "element.h"

#include "draw.h"

#include <string.h>

enum { POOL_BYTES = MOST_DATA_BYTES + (1 << 16) };

static const struct element elements[] = {
    {"byte", MPI_BYTE, RAW, 1, 0},
    {"int8", MPI_INT8_T, SIGNED, 1, 0},
    {"uint16", MPI_UINT16_T, UNSIGNED, 2, 0},
    {"int", MPI_INT, SIGNED, 4, 0},
    {"unsigned", MPI_UNSIGNED, UNSIGNED, 4, 0},
    {"int64", MPI_INT64_T, SIGNED, 8, 0},
    {"long long", MPI_LONG_LONG, SIGNED, 8, 0},
    {"uint64", MPI_UINT64_T, UNSIGNED, 8, 0},
    {"float", MPI_FLOAT, FLOATING, 4, 0},
    {"double", MPI_DOUBLE, FLOATING, 8, 0},
    {"2int", MPI_2INT, PAIR, 8, 4},
    {"short_int", MPI_SHORT_INT, PAIR, 8, 2},
};

static const struct {
    const char *name;
    MPI_Op handle;
} ops[] = {
    {"replace", MPI_REPLACE}, {"no_op", MPI_NO_OP},   {"sum", MPI_SUM},      {"prod", MPI_PROD},
    {"max", MPI_MAX},         {"min", MPI_MIN},       {"land", MPI_LAND},    {"lor", MPI_LOR},
    {"lxor", MPI_LXOR},       {"band", MPI_BAND},     {"bor", MPI_BOR},      {"bxor", MPI_BXOR},
    {"maxloc", MPI_MAXLOC},   {"minloc", MPI_MINLOC}, {"swap", MPI_OP_NULL},
};

const struct element *const byte_element = &elements[0];

static char bytes[POOL_BYTES];
static float floats[POOL_BYTES / sizeof(float)];
static double doubles[POOL_BYTES / sizeof(double)];

void element_prepare(void)
{
    draw_restart(0);
    for (int i = 0; i < LENGTH(bytes); i++)
        bytes[i] = (char)below(256);
    for (int i = 0; i < LENGTH(floats); i++)
        floats[i] = (float)between(-99, 99) + 0.5F;
    for (int i = 0; i < LENGTH(doubles); i++)
        doubles[i] = between(-9999, 9999) + 0.25;
}

const struct element *draw_element(void)
{
    return &elements[below(LENGTH(elements))];
}

enum op draw_op(const struct element *element)
{
    if (chance(20))
        return REPLACE;
    switch (element->family) {
    case RAW:
        return between(BAND, BXOR);
    case FLOATING:
        return chance(80) ? SUM : PROD;
    case PAIR:
        return between(MAXLOC, MINLOC);
    default:
        return chance(50) ? SUM : between(SUM, BXOR);
    }
}

const char *draw_data(const struct element *element)
{
    int start = below((POOL_BYTES - MOST_DATA_BYTES) / element->bytes);
    if (element->family != FLOATING)
        return &bytes[start];
    return element->bytes == sizeof(float) ? (char *)&floats[start] : (char *)&doubles[start];
}

MPI_Op op_handle(enum op op)
{
    return ops[op].handle;
}

const char *op_name(enum op op)
{
    return ops[op].name;
}

bool commutes(enum op op, const struct element *element)
{
    return op != REPLACE && op != SWAP && element->family != FLOATING;
}

void copy_elements(const struct element *element, char *to, const char *from, int count)
{
    int half = element->bytes / 2;
    if (element->family != PAIR) {
        memcpy(to, from, (size_t)count * element->bytes);
        return;
    }
    for (int at = 0; at < count * element->bytes; at += element->bytes) {
        memcpy(to + at, from + at, element->value_bytes);
        memcpy(to + at + half, from + at + half, half);
    }
}

/* Little-endian, moved to the top bits so that one comparison serves every width. */
static uint64_t load(const char *from, int width)
{
    uint64_t value = 0;
    for (int i = 0; i < width; i++)
        value = value >> 8 | (uint64_t)(unsigned char)from[i] << 56;
    return value;
}

static bool less(uint64_t a, uint64_t b, enum family family)
{
    return family == UNSIGNED ? a < b : (int64_t)a < (int64_t)b;
}

static uint64_t integer_result(enum op op, uint64_t a, uint64_t b, bool a_is_less)
{
    switch (op) {
    case SUM:
        return a + b;
    case PROD:
        return a * b;
    case MAX:
        return a_is_less ? b : a;
    case MIN:
        return a_is_less ? a : b;
    case LAND:
        return a && b;
    case LOR:
        return a || b;
    case LXOR:
        return !a != !b;
    case BAND:
        return a & b;
    case BOR:
        return a | b;
    default:
        return a ^ b;
    }
}

static void combine_integer(const struct element *element, enum op op, char *to, const char *from)
{
    int unused_bits = 64 - 8 * element->bytes;
    uint64_t a = load(to, element->bytes);
    uint64_t b = load(from, element->bytes);
    uint64_t result =
        integer_result(op, a >> unused_bits, b >> unused_bits, less(a, b, element->family));
    for (int i = 0; i < element->bytes; i++)
        to[i] = (char)(result >> 8 * i);
}

static void combine_floating(const struct element *element, enum op op, char *to, const char *from)
{
    union {
        float narrow;
        double wide;
    } a, b;
    memcpy(&a, to, element->bytes);
    memcpy(&b, from, element->bytes);
    if (element->bytes == sizeof(float))
        a.narrow = op == SUM ? a.narrow + b.narrow : a.narrow * b.narrow;
    else
        a.wide = op == SUM ? a.wide + b.wide : a.wide * b.wide;
    memcpy(to, &a, element->bytes);
}

static void combine_pair(const struct element *element, enum op op, char *to, const char *from)
{
    int half = element->bytes / 2;
    uint64_t held = load(to, element->value_bytes);
    uint64_t offered = load(from, element->value_bytes);
    bool lower_index = less(load(from + half, half), load(to + half, half), SIGNED);
    if (held == offered ? lower_index : less(held, offered, SIGNED) == (op == MAXLOC))
        copy_elements(element, to, from, 1);
}

void combine(const struct element *element, enum op op, char *to, const char *from, int count)
{
    if (op == REPLACE)
        copy_elements(element, to, from, count);
    if (op == REPLACE || op == NO_OP)
        return;
    for (int at = 0; at < count * element->bytes; at += element->bytes) {
        if (element->family == FLOATING)
            combine_floating(element, op, to + at, from + at);
        else if (element->family == PAIR)
            combine_pair(element, op, to + at, from + at);
        else
            combine_integer(element, op, to + at, from + at);
    }
}
