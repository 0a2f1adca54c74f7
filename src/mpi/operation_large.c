/* MPI-4's communication calls with large counts. */
#include "mpi/operation.h"

#if MPI_VERSION >= 4

CH3RMA_REPLACES(Accumulate_c);
CH3RMA_REPLACES(Get_accumulate_c);
CH3RMA_REPLACES(Get_c);
CH3RMA_REPLACES(Put_c);
CH3RMA_REPLACES(Raccumulate_c);
CH3RMA_REPLACES(Rget_accumulate_c);
CH3RMA_REPLACES(Rget_c);
CH3RMA_REPLACES(Rput_c);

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

CH3RMA_ENTRY int MPI_Put_c(const void *from, MPI_Count count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                           MPI_Win win)
{
    const struct ch3rma_call call =
        ch3rma_call_put(from, count, type, rank, displacement, target_count, target_type);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Put_c");
    return CH3RMA_HOST_CALL(Put_c)(from, count, type, rank, displacement, target_count, target_type,
                                   win);
}

CH3RMA_ENTRY int MPI_Rput_c(const void *from, MPI_Count count, MPI_Datatype type, int rank,
                            MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                            MPI_Win win, MPI_Request *request)
{
    const struct ch3rma_call call = ch3rma_with_request(
        ch3rma_call_put(from, count, type, rank, displacement, target_count, target_type), request);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Rput_c");
    return CH3RMA_HOST_CALL(Rput_c)(from, count, type, rank, displacement, target_count,
                                    target_type, win, request);
}

CH3RMA_ENTRY int MPI_Get_c(void *to, MPI_Count count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                           MPI_Win win)
{
    const struct ch3rma_call call =
        ch3rma_call_get(to, count, type, rank, displacement, target_count, target_type);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Get_c");
    return CH3RMA_HOST_CALL(Get_c)(to, count, type, rank, displacement, target_count, target_type,
                                   win);
}

CH3RMA_ENTRY int MPI_Rget_c(void *to, MPI_Count count, MPI_Datatype type, int rank,
                            MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                            MPI_Win win, MPI_Request *request)
{
    const struct ch3rma_call call = ch3rma_with_request(
        ch3rma_call_get(to, count, type, rank, displacement, target_count, target_type), request);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Rget_c");
    return CH3RMA_HOST_CALL(Rget_c)(to, count, type, rank, displacement, target_count, target_type,
                                    win, request);
}

CH3RMA_ENTRY int MPI_Accumulate_c(const void *from, MPI_Count count, MPI_Datatype type, int rank,
                                  MPI_Aint displacement, MPI_Count target_count,
                                  MPI_Datatype target_type, MPI_Op op, MPI_Win win)
{
    const struct ch3rma_call call = ch3rma_call_accumulate(from, count, type, rank, displacement,
                                                           target_count, target_type, op);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Accumulate_c");
    return CH3RMA_HOST_CALL(Accumulate_c)(from, count, type, rank, displacement, target_count,
                                          target_type, op, win);
}

CH3RMA_ENTRY int MPI_Raccumulate_c(const void *from, MPI_Count count, MPI_Datatype type, int rank,
                                   MPI_Aint displacement, MPI_Count target_count,
                                   MPI_Datatype target_type, MPI_Op op, MPI_Win win,
                                   MPI_Request *request)
{
    const struct ch3rma_call call =
        ch3rma_with_request(ch3rma_call_accumulate(from, count, type, rank, displacement,
                                                   target_count, target_type, op),
                            request);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Raccumulate_c");
    return CH3RMA_HOST_CALL(Raccumulate_c)(from, count, type, rank, displacement, target_count,
                                           target_type, op, win, request);
}

CH3RMA_ENTRY int MPI_Get_accumulate_c(const void *from, MPI_Count count, MPI_Datatype type,
                                      void *result, MPI_Count result_count,
                                      MPI_Datatype result_type, int rank, MPI_Aint displacement,
                                      MPI_Count target_count, MPI_Datatype target_type, MPI_Op op,
                                      MPI_Win win)
{
    const struct ch3rma_call call =
        ch3rma_call_get_accumulate(from, count, type, result, result_count, result_type, rank,
                                   displacement, target_count, target_type, op);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Get_accumulate_c");
    return CH3RMA_HOST_CALL(Get_accumulate_c)(from, count, type, result, result_count, result_type,
                                              rank, displacement, target_count, target_type, op,
                                              win);
}

CH3RMA_ENTRY int MPI_Rget_accumulate_c(const void *from, MPI_Count count, MPI_Datatype type,
                                       void *result, MPI_Count result_count,
                                       MPI_Datatype result_type, int rank, MPI_Aint displacement,
                                       MPI_Count target_count, MPI_Datatype target_type, MPI_Op op,
                                       MPI_Win win, MPI_Request *request)
{
    const struct ch3rma_call call = ch3rma_with_request(
        ch3rma_call_get_accumulate(from, count, type, result, result_count, result_type, rank,
                                   displacement, target_count, target_type, op),
        request);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Rget_accumulate_c");
    return CH3RMA_HOST_CALL(Rget_accumulate_c)(from, count, type, result, result_count, result_type,
                                               rank, displacement, target_count, target_type, op,
                                               win, request);
}

#endif
