/* What the engine makes of each predefined datatype and operation. */
#include "mpi/handles.h"

#include <limits.h>

/* Sizes differ from build to build, so a type is known by its family and its size. */
enum family {
    OPAQUE,
    SIGNED,
    UNSIGNED,
    LOGICAL,
    REAL,
    COMPLEX,
    LONG_REAL,
    LONG_COMPLEX,
    INTEGER_PAIR,
    REAL_PAIR,
};

static const struct {
    enum family family;
    enum ch3rma_element element;
} elements[] = {
    {SIGNED, CH3RMA_ELEMENT_INT8},
    {SIGNED, CH3RMA_ELEMENT_INT16},
    {SIGNED, CH3RMA_ELEMENT_INT32},
    {SIGNED, CH3RMA_ELEMENT_INT64},
    {SIGNED, CH3RMA_ELEMENT_INT128},
    {UNSIGNED, CH3RMA_ELEMENT_UINT8},
    {UNSIGNED, CH3RMA_ELEMENT_UINT16},
    {UNSIGNED, CH3RMA_ELEMENT_UINT32},
    {UNSIGNED, CH3RMA_ELEMENT_UINT64},
    {LOGICAL, CH3RMA_ELEMENT_LOGICAL8},
    {LOGICAL, CH3RMA_ELEMENT_LOGICAL16},
    {LOGICAL, CH3RMA_ELEMENT_LOGICAL32},
    {LOGICAL, CH3RMA_ELEMENT_LOGICAL64},
    {REAL, CH3RMA_ELEMENT_FLOAT16},
    {REAL, CH3RMA_ELEMENT_FLOAT},
    {REAL, CH3RMA_ELEMENT_DOUBLE},
    {REAL, CH3RMA_ELEMENT_FLOAT128},
    {COMPLEX, CH3RMA_ELEMENT_COMPLEX_FLOAT},
    {COMPLEX, CH3RMA_ELEMENT_COMPLEX_DOUBLE},
    {COMPLEX, CH3RMA_ELEMENT_COMPLEX_FLOAT128},
    {LONG_REAL, CH3RMA_ELEMENT_LONG_DOUBLE},
    {LONG_COMPLEX, CH3RMA_ELEMENT_COMPLEX_LONG_DOUBLE},
    {INTEGER_PAIR, CH3RMA_ELEMENT_INT_INT},
    {REAL_PAIR, CH3RMA_ELEMENT_FLOAT_FLOAT},
    {REAL_PAIR, CH3RMA_ELEMENT_DOUBLE_DOUBLE},
};

/* A type that the build lacks is MPI_DATATYPE_NULL, or is not defined. */
static const struct {
    MPI_Datatype type;
    enum family family;
} types[] = {
    {MPI_BYTE, OPAQUE},
    {MPI_PACKED, OPAQUE},
    {MPI_WCHAR, OPAQUE},
    {MPI_CHAR, CHAR_MIN < 0 ? SIGNED : UNSIGNED},
    {MPI_CHARACTER, CHAR_MIN < 0 ? SIGNED : UNSIGNED},
    {MPI_SIGNED_CHAR, SIGNED},
    {MPI_SHORT, SIGNED},
    {MPI_INT, SIGNED},
    {MPI_LONG, SIGNED},
    {MPI_LONG_LONG, SIGNED},
    {MPI_INT8_T, SIGNED},
    {MPI_INT16_T, SIGNED},
    {MPI_INT32_T, SIGNED},
    {MPI_INT64_T, SIGNED},
    {MPI_AINT, SIGNED},
    {MPI_OFFSET, SIGNED},
    {MPI_COUNT, SIGNED},
    {MPI_INTEGER, SIGNED},
    {MPI_UNSIGNED_CHAR, UNSIGNED},
    {MPI_UNSIGNED_SHORT, UNSIGNED},
    {MPI_UNSIGNED, UNSIGNED},
    {MPI_UNSIGNED_LONG, UNSIGNED},
    {MPI_UNSIGNED_LONG_LONG, UNSIGNED},
    {MPI_UINT8_T, UNSIGNED},
    {MPI_UINT16_T, UNSIGNED},
    {MPI_UINT32_T, UNSIGNED},
    {MPI_UINT64_T, UNSIGNED},
    {MPI_C_BOOL, LOGICAL},
    {MPI_CXX_BOOL, LOGICAL},
    {MPI_LOGICAL, LOGICAL},
    {MPI_FLOAT, REAL},
    {MPI_DOUBLE, REAL},
    {MPI_REAL, REAL},
    {MPI_DOUBLE_PRECISION, REAL},
    {MPI_LONG_DOUBLE, LONG_REAL},
    {MPI_C_FLOAT_COMPLEX, COMPLEX},
    {MPI_C_DOUBLE_COMPLEX, COMPLEX},
    {MPI_CXX_FLOAT_COMPLEX, COMPLEX},
    {MPI_CXX_DOUBLE_COMPLEX, COMPLEX},
    {MPI_COMPLEX, COMPLEX},
    {MPI_DOUBLE_COMPLEX, COMPLEX},
    {MPI_C_LONG_DOUBLE_COMPLEX, LONG_COMPLEX},
    {MPI_CXX_LONG_DOUBLE_COMPLEX, LONG_COMPLEX},
    {MPI_2INT, INTEGER_PAIR},
    {MPI_2INTEGER, INTEGER_PAIR},
    {MPI_2REAL, REAL_PAIR},
    {MPI_2DOUBLE_PRECISION, REAL_PAIR},
#ifdef MPI_INTEGER4
    {MPI_INTEGER1, SIGNED},
    {MPI_INTEGER2, SIGNED},
    {MPI_INTEGER4, SIGNED},
    {MPI_INTEGER8, SIGNED},
    {MPI_REAL4, REAL},
    {MPI_REAL8, REAL},
    {MPI_COMPLEX8, COMPLEX},
    {MPI_COMPLEX16, COMPLEX},
#endif
#ifdef MPI_INTEGER16
    {MPI_INTEGER16, SIGNED},
#endif
#ifdef MPI_REAL16
    {MPI_REAL16, REAL},
#endif
#ifdef MPI_COMPLEX32
    {MPI_COMPLEX32, COMPLEX},
#endif
#ifdef MPIX_C_FLOAT16
    {MPIX_C_FLOAT16, REAL},
#endif
#ifdef MPI_LOGICAL1
    {MPI_LOGICAL1, LOGICAL},
    {MPI_LOGICAL2, LOGICAL},
    {MPI_LOGICAL4, LOGICAL},
    {MPI_LOGICAL8, LOGICAL},
#endif
#ifdef MPI_LOGICAL16
    {MPI_LOGICAL16, LOGICAL},
#endif
#ifdef MPI_REAL2
    {MPI_REAL2, REAL},
#endif
#ifdef MPI_COMPLEX4
    {MPI_COMPLEX4, COMPLEX},
#endif
#ifdef MPIX_BFLOAT16
    {MPIX_BFLOAT16, OPAQUE},
#endif
};

static const MPI_Op ops[CH3RMA_OPS] = {
    [CH3RMA_OP_REPLACE] = MPI_REPLACE, [CH3RMA_OP_NO_OP] = MPI_NO_OP,   [CH3RMA_OP_SUM] = MPI_SUM,
    [CH3RMA_OP_PROD] = MPI_PROD,       [CH3RMA_OP_MAX] = MPI_MAX,       [CH3RMA_OP_MIN] = MPI_MIN,
    [CH3RMA_OP_LAND] = MPI_LAND,       [CH3RMA_OP_LOR] = MPI_LOR,       [CH3RMA_OP_LXOR] = MPI_LXOR,
    [CH3RMA_OP_BAND] = MPI_BAND,       [CH3RMA_OP_BOR] = MPI_BOR,       [CH3RMA_OP_BXOR] = MPI_BXOR,
    [CH3RMA_OP_MAXLOC] = MPI_MAXLOC,   [CH3RMA_OP_MINLOC] = MPI_MINLOC,
};

/* False if another handle has the entry. */
static bool claim(uintptr_t *entry, uintptr_t handle)
{
    if (*entry == 0)
        *entry = handle;
    return *entry == handle;
}

static bool has_collisions(void)
{
    uintptr_t type_at[CH3RMA_BUILTINS] = {0};
    uintptr_t op_at[CH3RMA_MPI_OPS] = {0};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (!claim(&type_at[CH3RMA_TYPE_INDEX(types[i].type, ch3rma_handles.multiplier)],
                   CH3RMA_HANDLE_BITS(types[i].type)))
            return true;
    for (size_t i = 0; i < CH3RMA_OPS; i++)
        if (!claim(&op_at[CH3RMA_OP_INDEX(ops[i], ch3rma_handles.multiplier)],
                   CH3RMA_HANDLE_BITS(ops[i])))
            return true;
    return false;
}

/* Even for random addresses, one multiplier in some ten thousand will do. Its top bit keeps a
 * handle of 1 away from entry 0. */
static void choose_multiplier(void)
{
    while (!CH3RMA_HANDLES_ARE_INTEGERS && has_collisions())
        ch3rma_handles.multiplier = ch3rma_handles.multiplier * CH3RMA_HASH_MULTIPLIER | UINT64_C(1)
                                                                                             << 63;
}

/* What has no arithmetic in the engine can still be moved and replaced, as bytes. */
static enum ch3rma_element element_of(enum family family, uint8_t bytes)
{
    for (size_t i = 0; i < sizeof elements / sizeof *elements; i++)
        if (elements[i].family == family && ch3rma_element_bytes[elements[i].element] == bytes)
            return elements[i].element;
    return CH3RMA_ELEMENT_BYTE;
}

void ch3rma_builtins_load(bool adds_bytes)
{
    choose_multiplier();
    for (size_t i = 0; i < CH3RMA_OPS; i++) {
        const size_t index = CH3RMA_OP_INDEX(ops[i], ch3rma_handles.multiplier);
        ch3rma_handles.ops[index] = (uint8_t)i;
        ch3rma_handles.op_handles[index] = ops[i];
    }
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        const uint8_t bytes = (uint8_t)ch3rma_host_builtin_bytes(types[i].type);
        if (bytes == 0)
            continue;
        const enum ch3rma_element element =
            element_of(adds_bytes && types[i].type == MPI_BYTE ? UNSIGNED : types[i].family, bytes);
        const bool is_element = ch3rma_element_bytes[element] == bytes;
        *ch3rma_builtin_at(types[i].type) =
            (struct ch3rma_builtin){.handle = types[i].type,
                                    .bytes = bytes,
                                    .element = (uint8_t)element,
                                    .is_element = is_element,
                                    .swaps = is_element && ch3rma_element_swaps(element)};
    }
}
