/* The communication calls. */
#include "mpi/operation.h"

/* MVAPICH2's MPI_Rget_accumulate would refuse a valid result at MPI_BOTTOM. The other calls leave
 * that case to the host: the test keeps the arguments in memory, which doubles a small call's time.
 */
CH3RMA_INLINE bool is_ours(MPI_Win win, struct ch3rma_call call)
{
    return ch3rma_is_published(win) && (ch3rma_call_is_ordinary(call) ||
                                        (call.kind == CH3RMA_GET_ACCUMULATE && call.has_request &&
                                         ch3rma_call_is_from_bottom(call)));
}

typedef int call_count;
#define COUNTED_CALL CH3RMA_COMMUNICATION_CALL
#include "mpi/counted_calls.h"

CH3RMA_COMMUNICATION_CALL(Fetch_and_op,
                          (const void *from, void *result, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Op op, MPI_Win win),
                          (from, result, type, rank, displacement, op, win),
                          ch3rma_call_fetch_and_op(from, result, type, rank, displacement, op))

CH3RMA_COMMUNICATION_CALL(Compare_and_swap,
                          (const void *from, const void *compare, void *result, MPI_Datatype type,
                           int rank, MPI_Aint displacement, MPI_Win win),
                          (from, compare, result, type, rank, displacement, win),
                          ch3rma_call_compare_and_swap(from, compare, result, type, rank,
                                                       displacement))
