/* MPI's datatypes and operations, in the engine's terms. */
#ifndef CH3RMA_HOST_DATATYPE_H
#define CH3RMA_HOST_DATATYPE_H

#include "ch3/host/internals.h"
#include "layout/layout.h"

/* A predefined type with no gaps. */
struct ch3rma_builtin {
    MPI_Datatype handle; /* as applications know it */
    uint8_t bytes;
    uint8_t element;              /* an enum ch3rma_element */
    bool is_element;              /* false if the engine knows it only as several bytes */
    bool swaps;                   /* fit for MPI_Compare_and_swap */
    struct ch3rma_layout *layout; /* NULL until its first use */
};

enum { CH3RMA_BUILTINS = 256, CH3RMA_HOST_OPS = MPI_NO_OP - MPI_MAX + 1 };

/* By the handle's lowest byte. An unused entry has a handle that does not lead to it. */
extern HIDDEN struct ch3rma_builtin ch3rma_builtins[CH3RMA_BUILTINS];
extern HIDDEN const uint8_t ch3rma_ops[CH3RMA_HOST_OPS];

static inline struct ch3rma_builtin *ch3rma_builtin_at(MPI_Datatype type)
{
    return &ch3rma_builtins[(unsigned)type % CH3RMA_BUILTINS];
}

/* For any handle from the application. */
static inline bool ch3rma_is_builtin(MPI_Datatype type)
{
    return ch3rma_builtin_at(type)->handle == type;
}

static inline bool ch3rma_is_op(MPI_Op op)
{
    return (unsigned)op - MPI_MAX < CH3RMA_HOST_OPS;
}

static inline enum ch3rma_op ch3rma_op_of(MPI_Op op)
{
    return ch3rma_ops[(unsigned)op - MPI_MAX];
}

void ch3rma_datatypes_start(void);
void ch3rma_datatypes_stop(void);

/* The layout lasts until the host frees the type, unless somebody holds it. */
ch3rma_status ch3rma_datatype_layout(MPI_Datatype type, struct ch3rma_layout **layout);

/* True if the type, which has data, is a vector or a 2-D subarray of a builtin type (rows.c). */
bool ch3rma_datatype_rows(const host_datatype *type, struct ch3rma_run *rows);

/* Handles are reused, so this must precede the freeing of each derived type. */
void ch3rma_datatype_forget(MPI_Datatype type);

#endif
