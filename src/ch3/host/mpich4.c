/* MPICH 4.0's large-count bindings cut their counts down to an int on the way to the device. These
 * replace them for counts that would not survive that. */
#include "ch3/host/error.h"
#include "ch3/host/operation.h"
#include "ch3/host/window.h"

#ifdef HOST_IS_MPICH4

#include <limits.h>

static bool is_ours(MPI_Win win)
{
    host_enter();
    bool ours = ch3rma_window_find(win) != NULL;
    host_leave();
    return ours;
}

/* The rank to give the binding. With MPI_PROC_NULL it checks the other arguments and stops. */
static int rank_for_binding(struct ch3rma_call call, MPI_Win win)
{
    bool large = (call.op != MPI_NO_OP && call.source.count > INT_MAX) ||
                 call.result.count > INT_MAX || call.target.count > INT_MAX;
    return large && is_ours(win) ? MPI_PROC_NULL : call.rank;
}

/* Issues the call if the binding, which returned `error`, has only checked it. */
static int conclude(int error, struct ch3rma_call call, MPI_Win win, MPI_Request *request,
                    const char *name)
{
    if (error || rank_for_binding(call, win) == call.rank)
        return error;
    host_enter();
    struct ch3rma_host_window *window = ch3rma_window_find(win);
    host_request *created = NULL;
    ch3rma_status status = ch3rma_call_issue(window->engine, &call, request ? &created : NULL);
    if (request)
        *request = created ? created->handle : MPI_REQUEST_NULL;
    error = status ? ch3rma_error_raise(window->win, status, name) : MPI_SUCCESS;
    host_leave();
    return error;
}

ENTRY int MPI_Put_c(const void *from, MPI_Count count, MPI_Datatype type, int rank,
                    MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                    MPI_Win win)
{
    struct ch3rma_call call = ch3rma_call_put(CH3RMA_SIDE(from, count, type), rank, displacement,
                                              CH3RMA_SIDE(NULL, target_count, target_type));
    int error = PMPI_Put_c(from, count, type, rank_for_binding(call, win), displacement,
                           target_count, target_type, win);
    return conclude(error, call, win, NULL, "MPI_Put_c");
}

ENTRY int MPI_Rput_c(const void *from, MPI_Count count, MPI_Datatype type, int rank,
                     MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                     MPI_Win win, MPI_Request *request)
{
    struct ch3rma_call call = ch3rma_call_put(CH3RMA_SIDE(from, count, type), rank, displacement,
                                              CH3RMA_SIDE(NULL, target_count, target_type));
    int error = PMPI_Rput_c(from, count, type, rank_for_binding(call, win), displacement,
                            target_count, target_type, win, request);
    return conclude(error, call, win, request, "MPI_Rput_c");
}

ENTRY int MPI_Get_c(void *to, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
                    MPI_Count target_count, MPI_Datatype target_type, MPI_Win win)
{
    struct ch3rma_call call = ch3rma_call_get(CH3RMA_SIDE(to, count, type), rank, displacement,
                                              CH3RMA_SIDE(NULL, target_count, target_type));
    int error = PMPI_Get_c(to, count, type, rank_for_binding(call, win), displacement, target_count,
                           target_type, win);
    return conclude(error, call, win, NULL, "MPI_Get_c");
}

ENTRY int MPI_Rget_c(void *to, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
                     MPI_Count target_count, MPI_Datatype target_type, MPI_Win win,
                     MPI_Request *request)
{
    struct ch3rma_call call = ch3rma_call_get(CH3RMA_SIDE(to, count, type), rank, displacement,
                                              CH3RMA_SIDE(NULL, target_count, target_type));
    int error = PMPI_Rget_c(to, count, type, rank_for_binding(call, win), displacement,
                            target_count, target_type, win, request);
    return conclude(error, call, win, request, "MPI_Rget_c");
}

ENTRY int MPI_Accumulate_c(const void *from, MPI_Count count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                           MPI_Op op, MPI_Win win)
{
    struct ch3rma_call call =
        ch3rma_call_accumulate(CH3RMA_SIDE(from, count, type), rank, displacement,
                               CH3RMA_SIDE(NULL, target_count, target_type), op);
    int error = PMPI_Accumulate_c(from, count, type, rank_for_binding(call, win), displacement,
                                  target_count, target_type, op, win);
    return conclude(error, call, win, NULL, "MPI_Accumulate_c");
}

ENTRY int MPI_Raccumulate_c(const void *from, MPI_Count count, MPI_Datatype type, int rank,
                            MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                            MPI_Op op, MPI_Win win, MPI_Request *request)
{
    struct ch3rma_call call =
        ch3rma_call_accumulate(CH3RMA_SIDE(from, count, type), rank, displacement,
                               CH3RMA_SIDE(NULL, target_count, target_type), op);
    int error = PMPI_Raccumulate_c(from, count, type, rank_for_binding(call, win), displacement,
                                   target_count, target_type, op, win, request);
    return conclude(error, call, win, request, "MPI_Raccumulate_c");
}

ENTRY int MPI_Get_accumulate_c(const void *from, MPI_Count count, MPI_Datatype type, void *result,
                               MPI_Count result_count, MPI_Datatype result_type, int rank,
                               MPI_Aint displacement, MPI_Count target_count,
                               MPI_Datatype target_type, MPI_Op op, MPI_Win win)
{
    struct ch3rma_call call = ch3rma_call_get_accumulate(
        CH3RMA_SIDE(from, count, type), CH3RMA_SIDE(result, result_count, result_type), rank,
        displacement, CH3RMA_SIDE(NULL, target_count, target_type), op);
    int error = PMPI_Get_accumulate_c(from, count, type, result, result_count, result_type,
                                      rank_for_binding(call, win), displacement, target_count,
                                      target_type, op, win);
    return conclude(error, call, win, NULL, "MPI_Get_accumulate_c");
}

ENTRY int MPI_Rget_accumulate_c(const void *from, MPI_Count count, MPI_Datatype type, void *result,
                                MPI_Count result_count, MPI_Datatype result_type, int rank,
                                MPI_Aint displacement, MPI_Count target_count,
                                MPI_Datatype target_type, MPI_Op op, MPI_Win win,
                                MPI_Request *request)
{
    struct ch3rma_call call = ch3rma_call_get_accumulate(
        CH3RMA_SIDE(from, count, type), CH3RMA_SIDE(result, result_count, result_type), rank,
        displacement, CH3RMA_SIDE(NULL, target_count, target_type), op);
    int error = PMPI_Rget_accumulate_c(from, count, type, result, result_count, result_type,
                                       rank_for_binding(call, win), displacement, target_count,
                                       target_type, op, win, request);
    return conclude(error, call, win, request, "MPI_Rget_accumulate_c");
}

#endif
