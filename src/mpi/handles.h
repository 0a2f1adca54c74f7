/* What the application's handles stand for, in tables that any thread reads without a lock. */
#ifndef CH3RMA_MPI_HANDLES_H
#define CH3RMA_MPI_HANDLES_H

#include "mpi/abi.h"
#include "mpi/host.h"
#include "util/tsan.h"

/* A predefined type with no gaps. */
struct ch3rma_builtin {
    MPI_Datatype handle;
    uint8_t bytes;
    uint8_t element; /* an enum ch3rma_element */
    bool is_element; /* false if the engine knows it only as several bytes */
    bool swaps;      /* fit for MPI_Compare_and_swap */
};

struct ch3rma_window_slot {
    MPI_Win handle;
    struct ch3rma_window *window;
};

/* Written under the host lock, before the application has the handle that leads to an entry. An
 * unused entry has a handle that does not lead to it. */
struct ch3rma_handles {
    /* A window whose slot is taken does without: its calls go through the host's. */
    struct ch3rma_window_slot windows[CH3RMA_WINDOW_SLOTS];
    struct ch3rma_builtin builtins[CH3RMA_BUILTINS];
    MPI_Request done_request;   /* stands for every operation that is complete on return */
    MPI_Request inline_request; /* the same, if wait and test calls may keep it from the host */
    MPI_Status empty_status;
    uint8_t ops[CH3RMA_MPI_OPS];
    MPI_Op op_handles[CH3RMA_MPI_OPS];
    uint64_t multiplier; /* of the hash, where handles are pointers */
};

extern CH3RMA_HIDDEN struct ch3rma_handles ch3rma_handles;

/* With `adds_bytes`, arithmetic takes MPI_BYTE as an unsigned character. */
void ch3rma_builtins_load(bool adds_bytes);

static inline struct ch3rma_builtin *ch3rma_builtin_at(MPI_Datatype type)
{
    return &ch3rma_handles.builtins[CH3RMA_TYPE_INDEX(type, ch3rma_handles.multiplier)];
}

static inline bool ch3rma_is_builtin(MPI_Datatype type)
{
    return ch3rma_builtin_at(type)->handle == type;
}

/* The same for a part of a derived type, which MPICH 5 knows by another handle. That has the same
 * lowest byte, and the top two bits of every builtin object. */
static inline bool ch3rma_is_builtin_part(MPI_Datatype type)
{
    return CH3RMA_HANDLES_ARE_INTEGERS ? CH3RMA_HANDLE_BITS(type) >> 30 == 1
                                       : ch3rma_is_builtin(type);
}

/* Put and get pass this as a constant, which the compiler can then follow. */
CH3RMA_INLINE bool ch3rma_is_constant_replace(MPI_Op op)
{
    return __builtin_constant_p(op == MPI_REPLACE) && op == MPI_REPLACE;
}

CH3RMA_INLINE bool ch3rma_is_op(MPI_Op op)
{
    const size_t index = CH3RMA_OP_INDEX(op, ch3rma_handles.multiplier);
    if (CH3RMA_HANDLES_ARE_INTEGERS)
        return index < CH3RMA_MPI_OPS;
    return ch3rma_is_constant_replace(op) || ch3rma_handles.op_handles[index] == op;
}

CH3RMA_INLINE enum ch3rma_op ch3rma_op_of(MPI_Op op)
{
    if (ch3rma_is_constant_replace(op))
        return CH3RMA_OP_REPLACE;
    return ch3rma_handles.ops[CH3RMA_OP_INDEX(op, ch3rma_handles.multiplier)];
}

static inline struct ch3rma_window_slot *ch3rma_window_slot(MPI_Win handle)
{
    return &ch3rma_handles.windows[ch3rma_window_index(handle)];
}

CH3RMA_INLINE bool ch3rma_is_published(MPI_Win handle)
{
    return CH3RMA_HOLDS(CH3RMA_READ_ONCE(ch3rma_window_slot(handle)->handle) == handle);
}

CH3RMA_INLINE struct ch3rma_window *ch3rma_published_window(MPI_Win handle)
{
    CH3RMA_ORDER_IN_RANK();
    return ch3rma_window_slot(handle)->window;
}

void ch3rma_window_publish(MPI_Win handle, struct ch3rma_window *window);
void ch3rma_window_unpublish(MPI_Win handle);

#endif
