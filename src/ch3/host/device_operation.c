/* CH3's communication calls, which the host's MPI functions make once they have accepted a call. */
#include "ch3/host/error.h"
#include "ch3/host/window.h"
#include "mpi/operation.h"

DIVERT(MPID_Accumulate);
DIVERT(MPID_Compare_and_swap);
DIVERT(MPID_Fetch_and_op);
DIVERT(MPID_Get);
DIVERT(MPID_Get_accumulate);
DIVERT(MPID_Put);
DIVERT(MPID_Raccumulate);
DIVERT(MPID_Rget);
DIVERT(MPID_Rget_accumulate);
DIVERT(MPID_Rput);

/* Below its MPI functions, MPICH 5 knows a builtin type by another handle with the same lowest
 * byte. */
static MPI_Datatype public_type(MPI_Datatype type)
{
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(type);
    return host_is_builtin(type) && builtin->bytes != 0 ? builtin->handle : type;
}

static int issue(const host_win *win, struct ch3rma_call call, host_request **request,
                 const char *name)
{
    MPI_Request handle = MPI_REQUEST_NULL;
    call.source.type = public_type(call.source.type);
    call.result.type = public_type(call.result.type);
    call.target.type = public_type(call.target.type);
    if (request != NULL)
        call = ch3rma_with_request(call, &handle);
    const ch3rma_status status = ch3rma_call_locked(ch3rma_engine_of(win), &call);
    if (request != NULL && status == CH3RMA_OK)
        HOST_GET_REQUEST(handle, *request);
    return ch3rma_result(status, name);
}

int OURS(MPID_Put)(const void *from, host_count count, MPI_Datatype type, int rank,
                   MPI_Aint displacement, host_count target_count, MPI_Datatype target_type,
                   host_win *win)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Put)(from, count, type, rank, displacement, target_count, target_type,
                               win);
    return issue(win,
                 ch3rma_call_put(from, count, type, rank, displacement, target_count, target_type),
                 NULL, "MPI_Put");
}

int OURS(MPID_Rput)(const void *from, host_count count, MPI_Datatype type, int rank,
                    MPI_Aint displacement, host_count target_count, MPI_Datatype target_type,
                    host_win *win, host_request **request)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Rput)(from, count, type, rank, displacement, target_count, target_type,
                                win, request);
    return issue(win,
                 ch3rma_call_put(from, count, type, rank, displacement, target_count, target_type),
                 request, "MPI_Rput");
}

int OURS(MPID_Get)(void *to, host_count count, MPI_Datatype type, int rank, MPI_Aint displacement,
                   host_count target_count, MPI_Datatype target_type, host_win *win)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Get)(to, count, type, rank, displacement, target_count, target_type, win);
    return issue(win,
                 ch3rma_call_get(to, count, type, rank, displacement, target_count, target_type),
                 NULL, "MPI_Get");
}

int OURS(MPID_Rget)(void *to, host_count count, MPI_Datatype type, int rank, MPI_Aint displacement,
                    host_count target_count, MPI_Datatype target_type, host_win *win,
                    host_request **request)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Rget)(to, count, type, rank, displacement, target_count, target_type, win,
                                request);
    return issue(win,
                 ch3rma_call_get(to, count, type, rank, displacement, target_count, target_type),
                 request, "MPI_Rget");
}

int OURS(MPID_Accumulate)(const void *from, host_count count, MPI_Datatype type, int rank,
                          MPI_Aint displacement, host_count target_count, MPI_Datatype target_type,
                          MPI_Op op, host_win *win)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Accumulate)(from, count, type, rank, displacement, target_count,
                                      target_type, op, win);
    return issue(win,
                 ch3rma_call_accumulate(from, count, type, rank, displacement, target_count,
                                        target_type, op),
                 NULL, "MPI_Accumulate");
}

int OURS(MPID_Raccumulate)(const void *from, host_count count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, host_count target_count, MPI_Datatype target_type,
                           MPI_Op op, host_win *win, host_request **request)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Raccumulate)(from, count, type, rank, displacement, target_count,
                                       target_type, op, win, request);
    return issue(win,
                 ch3rma_call_accumulate(from, count, type, rank, displacement, target_count,
                                        target_type, op),
                 request, "MPI_Raccumulate");
}

int OURS(MPID_Get_accumulate)(const void *from, host_count count, MPI_Datatype type, void *result,
                              host_count result_count, MPI_Datatype result_type, int rank,
                              MPI_Aint displacement, host_count target_count,
                              MPI_Datatype target_type, MPI_Op op, host_win *win)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Get_accumulate)(from, count, type, result, result_count, result_type,
                                          rank, displacement, target_count, target_type, op, win);
    return issue(win,
                 ch3rma_call_get_accumulate(from, count, type, result, result_count, result_type,
                                            rank, displacement, target_count, target_type, op),
                 NULL, "MPI_Get_accumulate");
}

int OURS(MPID_Rget_accumulate)(const void *from, host_count count, MPI_Datatype type, void *result,
                               host_count result_count, MPI_Datatype result_type, int rank,
                               MPI_Aint displacement, host_count target_count,
                               MPI_Datatype target_type, MPI_Op op, host_win *win,
                               host_request **request)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Rget_accumulate)(from, count, type, result, result_count, result_type,
                                           rank, displacement, target_count, target_type, op, win,
                                           request);
    return issue(win,
                 ch3rma_call_get_accumulate(from, count, type, result, result_count, result_type,
                                            rank, displacement, target_count, target_type, op),
                 request, "MPI_Rget_accumulate");
}

int OURS(MPID_Fetch_and_op)(const void *from, void *result, MPI_Datatype type, int rank,
                            MPI_Aint displacement, MPI_Op op, host_win *win)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Fetch_and_op)(from, result, type, rank, displacement, op, win);
    return issue(win, ch3rma_call_fetch_and_op(from, result, type, rank, displacement, op), NULL,
                 "MPI_Fetch_and_op");
}

int OURS(MPID_Compare_and_swap)(const void *from, const void *compare, void *result,
                                MPI_Datatype type, int rank, MPI_Aint displacement, host_win *win)
{
    if (!ch3rma_window_of(win))
        return STOCK(MPID_Compare_and_swap)(from, compare, result, type, rank, displacement, win);
    return issue(win, ch3rma_call_compare_and_swap(from, compare, result, type, rank, displacement),
                 NULL, "MPI_Compare_and_swap");
}
