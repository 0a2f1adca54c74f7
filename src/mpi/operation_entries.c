/* The communication calls. */
#include "mpi/operation.h"

CH3RMA_INLINE bool is_ours(MPI_Win win, struct ch3rma_call call)
{
    return ch3rma_is_published(win) && ch3rma_call_is_ordinary(call);
}

CH3RMA_COMMUNICATION_CALL(Put,
                          (const void *from, int count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, int target_count, MPI_Datatype target_type,
                           MPI_Win win),
                          (from, count, type, rank, displacement, target_count, target_type, win),
                          ch3rma_call_put(from, count, type, rank, displacement, target_count,
                                          target_type))

CH3RMA_COMMUNICATION_CALL(Rput,
                          (const void *from, int count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, int target_count, MPI_Datatype target_type,
                           MPI_Win win, MPI_Request *request),
                          (from, count, type, rank, displacement, target_count, target_type, win,
                           request),
                          ch3rma_with_request(ch3rma_call_put(from, count, type, rank, displacement,
                                                              target_count, target_type),
                                              request))

CH3RMA_COMMUNICATION_CALL(Get,
                          (void *to, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                           int target_count, MPI_Datatype target_type, MPI_Win win),
                          (to, count, type, rank, displacement, target_count, target_type, win),
                          ch3rma_call_get(to, count, type, rank, displacement, target_count,
                                          target_type))

CH3RMA_COMMUNICATION_CALL(Rget,
                          (void *to, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                           int target_count, MPI_Datatype target_type, MPI_Win win,
                           MPI_Request *request),
                          (to, count, type, rank, displacement, target_count, target_type, win,
                           request),
                          ch3rma_with_request(ch3rma_call_get(to, count, type, rank, displacement,
                                                              target_count, target_type),
                                              request))

CH3RMA_COMMUNICATION_CALL(
    Accumulate,
    (const void *from, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
     int target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win),
    (from, count, type, rank, displacement, target_count, target_type, op, win),
    ch3rma_call_accumulate(from, count, type, rank, displacement, target_count, target_type, op))

CH3RMA_COMMUNICATION_CALL(
    Raccumulate,
    (const void *from, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
     int target_count, MPI_Datatype target_type, MPI_Op op, MPI_Win win, MPI_Request *request),
    (from, count, type, rank, displacement, target_count, target_type, op, win, request),
    ch3rma_with_request(ch3rma_call_accumulate(from, count, type, rank, displacement, target_count,
                                               target_type, op),
                        request))

CH3RMA_COMMUNICATION_CALL(Get_accumulate,
                          (const void *from, int count, MPI_Datatype type, void *result,
                           int result_count, MPI_Datatype result_type, int rank,
                           MPI_Aint displacement, int target_count, MPI_Datatype target_type,
                           MPI_Op op, MPI_Win win),
                          (from, count, type, result, result_count, result_type, rank, displacement,
                           target_count, target_type, op, win),
                          ch3rma_call_get_accumulate(from, count, type, result, result_count,
                                                     result_type, rank, displacement, target_count,
                                                     target_type, op))

CH3RMA_COMMUNICATION_CALL(
    Rget_accumulate,
    (const void *from, int count, MPI_Datatype type, void *result, int result_count,
     MPI_Datatype result_type, int rank, MPI_Aint displacement, int target_count,
     MPI_Datatype target_type, MPI_Op op, MPI_Win win, MPI_Request *request),
    (from, count, type, result, result_count, result_type, rank, displacement, target_count,
     target_type, op, win, request),
    ch3rma_with_request(ch3rma_call_get_accumulate(from, count, type, result, result_count,
                                                   result_type, rank, displacement, target_count,
                                                   target_type, op),
                        request))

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
