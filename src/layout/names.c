/* What messages call operations and elements. */
#include "layout/kernel.h"

const char *ch3rma_op_name(enum ch3rma_op op)
{
    static const char *const names[CH3RMA_OPS] = {
        [CH3RMA_OP_REPLACE] = "MPI_REPLACE", [CH3RMA_OP_NO_OP] = "MPI_NO_OP",
        [CH3RMA_OP_SUM] = "MPI_SUM",         [CH3RMA_OP_PROD] = "MPI_PROD",
        [CH3RMA_OP_MAX] = "MPI_MAX",         [CH3RMA_OP_MIN] = "MPI_MIN",
        [CH3RMA_OP_LAND] = "MPI_LAND",       [CH3RMA_OP_LOR] = "MPI_LOR",
        [CH3RMA_OP_LXOR] = "MPI_LXOR",       [CH3RMA_OP_BAND] = "MPI_BAND",
        [CH3RMA_OP_BOR] = "MPI_BOR",         [CH3RMA_OP_BXOR] = "MPI_BXOR",
        [CH3RMA_OP_MAXLOC] = "MPI_MAXLOC",   [CH3RMA_OP_MINLOC] = "MPI_MINLOC",
    };
    return (unsigned)op < CH3RMA_OPS ? names[op] : "an unknown operation";
}

const char *ch3rma_element_name(enum ch3rma_element element)
{
    static const char *const names[CH3RMA_ELEMENTS] = {
        [CH3RMA_ELEMENT_MIXED] = "mixed types",
        [CH3RMA_ELEMENT_BYTE] = "byte",
        [CH3RMA_ELEMENT_INT8] = "8-bit integer",
        [CH3RMA_ELEMENT_INT16] = "16-bit integer",
        [CH3RMA_ELEMENT_INT32] = "32-bit integer",
        [CH3RMA_ELEMENT_INT64] = "64-bit integer",
        [CH3RMA_ELEMENT_INT128] = "128-bit integer",
        [CH3RMA_ELEMENT_UINT8] = "8-bit unsigned integer",
        [CH3RMA_ELEMENT_UINT16] = "16-bit unsigned integer",
        [CH3RMA_ELEMENT_UINT32] = "32-bit unsigned integer",
        [CH3RMA_ELEMENT_UINT64] = "64-bit unsigned integer",
        [CH3RMA_ELEMENT_FLOAT16] = "16-bit float",
        [CH3RMA_ELEMENT_FLOAT] = "float",
        [CH3RMA_ELEMENT_DOUBLE] = "double",
        [CH3RMA_ELEMENT_LONG_DOUBLE] = "long double",
        [CH3RMA_ELEMENT_FLOAT128] = "128-bit float",
        [CH3RMA_ELEMENT_COMPLEX_FLOAT] = "complex float",
        [CH3RMA_ELEMENT_COMPLEX_DOUBLE] = "complex double",
        [CH3RMA_ELEMENT_COMPLEX_LONG_DOUBLE] = "complex long double",
        [CH3RMA_ELEMENT_COMPLEX_FLOAT128] = "complex 128-bit float",
        [CH3RMA_ELEMENT_LOGICAL8] = "8-bit logical",
        [CH3RMA_ELEMENT_LOGICAL16] = "16-bit logical",
        [CH3RMA_ELEMENT_LOGICAL32] = "32-bit logical",
        [CH3RMA_ELEMENT_LOGICAL64] = "64-bit logical",
        [CH3RMA_ELEMENT_SHORT_INT] = "pair of short and int",
        [CH3RMA_ELEMENT_INT_INT] = "pair of int and int",
        [CH3RMA_ELEMENT_LONG_INT] = "pair of long and int",
        [CH3RMA_ELEMENT_FLOAT_INT] = "pair of float and int",
        [CH3RMA_ELEMENT_DOUBLE_INT] = "pair of double and int",
        [CH3RMA_ELEMENT_LONG_DOUBLE_INT] = "pair of long double and int",
        [CH3RMA_ELEMENT_FLOAT_FLOAT] = "pair of float and float",
        [CH3RMA_ELEMENT_DOUBLE_DOUBLE] = "pair of double and double",
    };
    return (unsigned)element < CH3RMA_ELEMENTS ? names[element] : "an unknown type";
}
