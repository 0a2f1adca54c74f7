/* The model's arithmetic: predefined types and operations, done one element at a time. */
#ifndef CH3RMA_CHECKER_ELEMENT_H
#define CH3RMA_CHECKER_ELEMENT_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

/* SWAP stands for compare-and-swap. */
enum op {
    REPLACE,
    NO_OP,
    SUM,
    PROD,
    MAX,
    MIN,
    LAND,
    LOR,
    LXOR,
    BAND,
    BOR,
    BXOR,
    MAXLOC,
    MINLOC,
    SWAP
};

enum family { RAW, UNSIGNED, SIGNED, FLOATING, PAIR };

struct element {
    const char *name;
    MPI_Datatype type;
    enum family family;
    int bytes;       /* its extent */
    int value_bytes; /* of a pair, whose index is its second half */
};

enum { MOST_DATA_BYTES = 5 << 20 };

extern const struct element *const byte_element;

/* Once, before the first program. */
void element_prepare(void);

const struct element *draw_element(void);
enum op draw_op(const struct element *element);

/* Up to MOST_DATA_BYTES of values to send. Floating-point ones are finite and not zero, so that
 * the result has the same bits whichever operand comes first. */
const char *draw_data(const struct element *element);

MPI_Op op_handle(enum op op);
const char *op_name(enum op op);

/* Whether any order of several such accumulates gives the same result. */
bool commutes(enum op op, const struct element *element);

/* Leaves padding alone. */
void copy_elements(const struct element *element, char *to, const char *from, int count);
void combine(const struct element *element, enum op op, char *to, const char *from, int count);

#endif
