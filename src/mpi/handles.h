/* What the application's handles stand for, in tables that any thread reads without a lock. */
#ifndef CH3RMA_MPI_HANDLES_H
#define CH3RMA_MPI_HANDLES_H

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

enum {
    CH3RMA_BUILTINS = 256,
    CH3RMA_WINDOW_SLOTS = 1024,
    CH3RMA_MPI_OPS = MPI_NO_OP - MPI_MAX + 1,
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
};

extern CH3RMA_HIDDEN struct ch3rma_handles ch3rma_handles;

/* With `adds_bytes`, arithmetic takes MPI_BYTE as an unsigned character. */
void ch3rma_builtins_load(bool adds_bytes);

/* Hosts tell builtin types apart by the handle's lowest byte. */
static inline struct ch3rma_builtin *ch3rma_builtin_at(MPI_Datatype type)
{
    return &ch3rma_handles.builtins[(unsigned)type % CH3RMA_BUILTINS];
}

static inline bool ch3rma_is_builtin(MPI_Datatype type)
{
    return ch3rma_builtin_at(type)->handle == type;
}

static inline bool ch3rma_is_op(MPI_Op op)
{
    return (unsigned)op - MPI_MAX < CH3RMA_MPI_OPS;
}

CH3RMA_INLINE enum ch3rma_op ch3rma_op_of(MPI_Op op)
{
    /* Put and get pass this as a constant, which the compiler can then follow. */
    if (__builtin_constant_p(op) && op == MPI_REPLACE)
        return CH3RMA_OP_REPLACE;
    return ch3rma_handles.ops[(unsigned)op - MPI_MAX];
}

static inline struct ch3rma_window_slot *ch3rma_window_slot(MPI_Win handle)
{
    /* The top two bits tell the host's two series of handles apart. */
    const unsigned rotated = (unsigned)handle << 2 | (unsigned)handle >> 30;
    return &ch3rma_handles.windows[rotated % CH3RMA_WINDOW_SLOTS];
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
