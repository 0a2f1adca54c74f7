/* MPI-4's communication calls with large counts. */
#include "mpi/operation.h"

#if MPI_VERSION >= 4

CH3RMA_OUT_OF_LINE bool is_engines(MPI_Win win)
{
    ch3rma_enter();
    const bool found = ch3rma_host_find_window(win) != NULL;
    (void)ch3rma_leave(CH3RMA_OK);
    return found;
}

/* MPICH 4.0 cuts counts down to an int, so no larger one may go through the host's function. */
CH3RMA_INLINE bool is_ours(MPI_Win win, struct ch3rma_call call)
{
    if (CH3RMA_UNLIKELY(call.source.count > INT32_MAX || call.result.count > INT32_MAX ||
                        call.target.count > INT32_MAX))
        return ch3rma_is_op(call.op) && (!call.has_request || call.request != NULL) &&
               is_engines(win) && !ch3rma_call_is_contiguous(call);
    return ch3rma_is_published(win) && ch3rma_call_is_ordinary(call);
}

typedef MPI_Count call_count;
#define COUNTED_CALL(name, ...) CH3RMA_COMMUNICATION_CALL(name##_c, __VA_ARGS__)
#include "mpi/counted_calls.h"

#endif
