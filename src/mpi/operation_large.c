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

CH3RMA_COMMUNICATION_CALL(Put_c,
                          (const void *from, MPI_Count count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                           MPI_Win win),
                          (from, count, type, rank, displacement, target_count, target_type, win),
                          ch3rma_call_put(from, count, type, rank, displacement, target_count,
                                          target_type))

CH3RMA_COMMUNICATION_CALL(Rput_c,
                          (const void *from, MPI_Count count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                           MPI_Win win, MPI_Request *request),
                          (from, count, type, rank, displacement, target_count, target_type, win,
                           request),
                          ch3rma_with_request(ch3rma_call_put(from, count, type, rank, displacement,
                                                              target_count, target_type),
                                              request))

CH3RMA_COMMUNICATION_CALL(Get_c,
                          (void *to, MPI_Count count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                           MPI_Win win),
                          (to, count, type, rank, displacement, target_count, target_type, win),
                          ch3rma_call_get(to, count, type, rank, displacement, target_count,
                                          target_type))

CH3RMA_COMMUNICATION_CALL(Rget_c,
                          (void *to, MPI_Count count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                           MPI_Win win, MPI_Request *request),
                          (to, count, type, rank, displacement, target_count, target_type, win,
                           request),
                          ch3rma_with_request(ch3rma_call_get(to, count, type, rank, displacement,
                                                              target_count, target_type),
                                              request))

CH3RMA_COMMUNICATION_CALL(
    Accumulate_c,
    (const void *from, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
     MPI_Count target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win),
    (from, count, type, rank, displacement, target_count, target_type, op, win),
    ch3rma_call_accumulate(from, count, type, rank, displacement, target_count, target_type, op))

CH3RMA_COMMUNICATION_CALL(
    Raccumulate_c,
    (const void *from, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
     MPI_Count target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win,
     MPI_Request *request),
    (from, count, type, rank, displacement, target_count, target_type, op, win, request),
    ch3rma_with_request(ch3rma_call_accumulate(from, count, type, rank, displacement, target_count,
                                               target_type, op),
                        request))

CH3RMA_COMMUNICATION_CALL(Get_accumulate_c,
                          (const void *from, MPI_Count count, MPI_Datatype type, void *result,
                           MPI_Count result_count, MPI_Datatype result_type, int rank,
                           MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                           MPI_Op op, MPI_Win win),
                          (from, count, type, result, result_count, result_type, rank, displacement,
                           target_count, target_type, op, win),
                          ch3rma_call_get_accumulate(from, count, type, result, result_count,
                                                     result_type, rank, displacement, target_count,
                                                     target_type, op))

CH3RMA_COMMUNICATION_CALL(
    Rget_accumulate_c,
    (const void *from, MPI_Count count, MPI_Datatype type, void *result, MPI_Count result_count,
     MPI_Datatype result_type, int rank, MPI_Aint displacement, MPI_Count target_count,
     MPI_Datatype target_type, MPI_Op op, MPI_Win win, MPI_Request *request),
    (from, count, type, result, result_count, result_type, rank, displacement, target_count,
     target_type, op, win, request),
    ch3rma_with_request(ch3rma_call_get_accumulate(from, count, type, result, result_count,
                                                   result_type, rank, displacement, target_count,
                                                   target_type, op),
                        request))

#endif
