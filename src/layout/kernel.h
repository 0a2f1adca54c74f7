/* The loops that copy and reduce, one for each operation and element. None needs alignment. */
#ifndef CH3RMA_LAYOUT_KERNEL_H
#define CH3RMA_LAYOUT_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ch3rma_op {
    CH3RMA_OP_REPLACE,
    CH3RMA_OP_NO_OP,
    CH3RMA_OP_SUM,
    CH3RMA_OP_PROD,
    CH3RMA_OP_MAX,
    CH3RMA_OP_MIN,
    CH3RMA_OP_LAND,
    CH3RMA_OP_LOR,
    CH3RMA_OP_LXOR,
    CH3RMA_OP_BAND,
    CH3RMA_OP_BOR,
    CH3RMA_OP_BXOR,
    CH3RMA_OP_MAXLOC,
    CH3RMA_OP_MINLOC,
    CH3RMA_OPS
};

/* What predefined datatypes come down to. */
enum ch3rma_element {
    CH3RMA_ELEMENT_MIXED, /* a datatype made of several: no kernel applies */
    CH3RMA_ELEMENT_BYTE,
    CH3RMA_ELEMENT_INT8,
    CH3RMA_ELEMENT_INT16,
    CH3RMA_ELEMENT_INT32,
    CH3RMA_ELEMENT_INT64,
    CH3RMA_ELEMENT_INT128,
    CH3RMA_ELEMENT_UINT8,
    CH3RMA_ELEMENT_UINT16,
    CH3RMA_ELEMENT_UINT32,
    CH3RMA_ELEMENT_UINT64,
    CH3RMA_ELEMENT_FLOAT16,
    CH3RMA_ELEMENT_FLOAT,
    CH3RMA_ELEMENT_DOUBLE,
    CH3RMA_ELEMENT_LONG_DOUBLE,
    CH3RMA_ELEMENT_FLOAT128,
    CH3RMA_ELEMENT_COMPLEX_FLOAT,
    CH3RMA_ELEMENT_COMPLEX_DOUBLE,
    CH3RMA_ELEMENT_COMPLEX_LONG_DOUBLE,
    CH3RMA_ELEMENT_COMPLEX_FLOAT128,
    CH3RMA_ELEMENT_LOGICAL8, /* C and C++ bool too; true is 1 */
    CH3RMA_ELEMENT_LOGICAL16,
    CH3RMA_ELEMENT_LOGICAL32,
    CH3RMA_ELEMENT_LOGICAL64,
    CH3RMA_ELEMENT_SHORT_INT,
    CH3RMA_ELEMENT_INT_INT,
    CH3RMA_ELEMENT_LONG_INT,
    CH3RMA_ELEMENT_FLOAT_INT,
    CH3RMA_ELEMENT_DOUBLE_INT,
    CH3RMA_ELEMENT_LONG_DOUBLE_INT,
    CH3RMA_ELEMENT_FLOAT_FLOAT,
    CH3RMA_ELEMENT_DOUBLE_DOUBLE,
    CH3RMA_ELEMENTS
};

/* From an element's first byte to its last: 12 for DOUBLE_INT, whose padding trails, and 8 for
 * SHORT_INT, whose padding is inside. Kernels step by this and never write padding. */
extern const uint8_t ch3rma_element_bytes[CH3RMA_ELEMENTS];

/* Combines `count` blocks of `length` bytes into the destination's. Blocks hold whole elements. */
typedef void ch3rma_kernel(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                           size_t length, size_t count);

/* The same for exactly one element. */
typedef void ch3rma_single_kernel(char *to, const char *from);

/* NULL where neither MPI nor MPICH defines the operation on the element, or the compiler has no
 * such type. Ready when the library loads. */
extern ch3rma_kernel *ch3rma_kernels[CH3RMA_OPS][CH3RMA_ELEMENTS];
extern ch3rma_single_kernel *const ch3rma_single_kernels[CH3RMA_OPS][CH3RMA_ELEMENTS];

/* The kernel of put and get. A block may overlap its source. */
ch3rma_kernel ch3rma_copy_blocks;

/* Whether MPI_Compare_and_swap takes it: integers, logicals and bytes. */
bool ch3rma_element_swaps(enum ch3rma_element element);

const char *ch3rma_op_name(enum ch3rma_op op);                /* "MPI_SUM" */
const char *ch3rma_element_name(enum ch3rma_element element); /* "32-bit integer" */

#endif
