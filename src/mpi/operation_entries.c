/* The communication calls. */
#include "mpi/operation.h"

CH3RMA_REPLACES(Accumulate);
CH3RMA_REPLACES(Compare_and_swap);
CH3RMA_REPLACES(Fetch_and_op);
CH3RMA_REPLACES(Get);
CH3RMA_REPLACES(Get_accumulate);
CH3RMA_REPLACES(Put);
CH3RMA_REPLACES(Raccumulate);
CH3RMA_REPLACES(Rget);
CH3RMA_REPLACES(Rget_accumulate);
CH3RMA_REPLACES(Rput);

CH3RMA_INLINE bool is_ours(MPI_Win win, struct ch3rma_call call)
{
    return ch3rma_is_published(win) && ch3rma_call_is_ordinary(call);
}

CH3RMA_ENTRY int MPI_Put(const void *from, int count, MPI_Datatype type, int rank,
                         MPI_Aint displacement, int target_count, MPI_Datatype target_type,
                         MPI_Win win)
{
    const struct ch3rma_call call =
        ch3rma_call_put(from, count, type, rank, displacement, target_count, target_type);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Put");
    return CH3RMA_HOST_CALL(Put)(from, count, type, rank, displacement, target_count, target_type,
                                 win);
}

CH3RMA_ENTRY int MPI_Rput(const void *from, int count, MPI_Datatype type, int rank,
                          MPI_Aint displacement, int target_count, MPI_Datatype target_type,
                          MPI_Win win, MPI_Request *request)
{
    const struct ch3rma_call call = ch3rma_with_request(
        ch3rma_call_put(from, count, type, rank, displacement, target_count, target_type), request);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Rput");
    return CH3RMA_HOST_CALL(Rput)(from, count, type, rank, displacement, target_count, target_type,
                                  win, request);
}

CH3RMA_ENTRY int MPI_Get(void *to, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                         int target_count, MPI_Datatype target_type, MPI_Win win)
{
    const struct ch3rma_call call =
        ch3rma_call_get(to, count, type, rank, displacement, target_count, target_type);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Get");
    return CH3RMA_HOST_CALL(Get)(to, count, type, rank, displacement, target_count, target_type,
                                 win);
}

CH3RMA_ENTRY int MPI_Rget(void *to, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                          int target_count, MPI_Datatype target_type, MPI_Win win,
                          MPI_Request *request)
{
    const struct ch3rma_call call = ch3rma_with_request(
        ch3rma_call_get(to, count, type, rank, displacement, target_count, target_type), request);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Rget");
    return CH3RMA_HOST_CALL(Rget)(to, count, type, rank, displacement, target_count, target_type,
                                  win, request);
}

CH3RMA_ENTRY int MPI_Accumulate(const void *from, int count, MPI_Datatype type, int rank,
                                MPI_Aint displacement, int target_count, MPI_Datatype target_type,
                                MPI_Op op, MPI_Win win)
{
    const struct ch3rma_call call = ch3rma_call_accumulate(from, count, type, rank, displacement,
                                                           target_count, target_type, op);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Accumulate");
    return CH3RMA_HOST_CALL(Accumulate)(from, count, type, rank, displacement, target_count,
                                        target_type, op, win);
}

CH3RMA_ENTRY int MPI_Raccumulate(const void *from, int count, MPI_Datatype type, int rank,
                                 MPI_Aint displacement, int target_count, MPI_Datatype target_type,
                                 MPI_Op op, MPI_Win win, MPI_Request *request)
{
    const struct ch3rma_call call =
        ch3rma_with_request(ch3rma_call_accumulate(from, count, type, rank, displacement,
                                                   target_count, target_type, op),
                            request);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Raccumulate");
    return CH3RMA_HOST_CALL(Raccumulate)(from, count, type, rank, displacement, target_count,
                                         target_type, op, win, request);
}

CH3RMA_ENTRY int MPI_Get_accumulate(const void *from, int count, MPI_Datatype type, void *result,
                                    int result_count, MPI_Datatype result_type, int rank,
                                    MPI_Aint displacement, int target_count,
                                    MPI_Datatype target_type, MPI_Op op, MPI_Win win)
{
    const struct ch3rma_call call =
        ch3rma_call_get_accumulate(from, count, type, result, result_count, result_type, rank,
                                   displacement, target_count, target_type, op);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Get_accumulate");
    return CH3RMA_HOST_CALL(Get_accumulate)(from, count, type, result, result_count, result_type,
                                            rank, displacement, target_count, target_type, op, win);
}

CH3RMA_ENTRY int MPI_Rget_accumulate(const void *from, int count, MPI_Datatype type, void *result,
                                     int result_count, MPI_Datatype result_type, int rank,
                                     MPI_Aint displacement, int target_count,
                                     MPI_Datatype target_type, MPI_Op op, MPI_Win win,
                                     MPI_Request *request)
{
    const struct ch3rma_call call = ch3rma_with_request(
        ch3rma_call_get_accumulate(from, count, type, result, result_count, result_type, rank,
                                   displacement, target_count, target_type, op),
        request);
    if (is_ours(win, call))
        return ch3rma_call(win, call, "MPI_Rget_accumulate");
    return CH3RMA_HOST_CALL(Rget_accumulate)(from, count, type, result, result_count, result_type,
                                             rank, displacement, target_count, target_type, op, win,
                                             request);
}

CH3RMA_ENTRY int MPI_Fetch_and_op(const void *from, void *result, MPI_Datatype type, int rank,
                                  MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    const struct ch3rma_call call =
        ch3rma_call_fetch_and_op(from, result, type, rank, displacement, op);
    if (is_ours(win, call) && ch3rma_is_builtin(type))
        return ch3rma_call(win, call, "MPI_Fetch_and_op");
    return CH3RMA_HOST_CALL(Fetch_and_op)(from, result, type, rank, displacement, op, win);
}

CH3RMA_ENTRY int MPI_Compare_and_swap(const void *from, const void *compare, void *result,
                                      MPI_Datatype type, int rank, MPI_Aint displacement,
                                      MPI_Win win)
{
    const struct ch3rma_call call =
        ch3rma_call_compare_and_swap(from, compare, result, type, rank, displacement);
    if (is_ours(win, call) && ch3rma_call_is_contiguous(call))
        return ch3rma_call(win, call, "MPI_Compare_and_swap");
    return CH3RMA_HOST_CALL(Compare_and_swap)(from, compare, result, type, rank, displacement, win);
}
