/* Operations, as the host's bindings pass them on. */
#include "ch3/host/operation.h"

#include "ch3/host/error.h"
#include "ch3/host/window.h"
#include "ch3/rma/quick.h"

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

/* ---- The general path ---- */

static inline ch3rma_status describe(const struct ch3rma_side *side, struct ch3rma_buffer *buffer)
{
    if (side->count < 0)
        return CH3RMA_FAIL(CH3RMA_ERR_COUNT, "count %ld is negative", (long)side->count);
    buffer->base = (char *)side->base;
    buffer->count = (uint64_t)side->count;
    buffer->layout = host_is_builtin(side->type) ? ch3rma_builtin_at(side->type)->layout : NULL;
    if (buffer->layout)
        return CH3RMA_OK;
    ch3rma_status status = ch3rma_datatype_layout(side->type, &buffer->layout);
    /* MPICH 5 accepts any handle beside a count of 0. */
    if (status == CH3RMA_ERR_TYPE && !side->count)
        return ch3rma_datatype_layout(host_inner_type(MPI_BYTE), &buffer->layout);
    return status;
}

static ch3rma_status translate(const struct ch3rma_call *call, struct ch3rma_operation *operation)
{
    if (!ch3rma_is_op(call->op))
        return CH3RMA_FAIL(CH3RMA_ERR_OP, "%#x is not a predefined operation", (unsigned)call->op);
    operation->kind = call->kind;
    operation->op = ch3rma_op_of(call->op);
    operation->rank = call->rank;
    operation->displacement = call->displacement;
    operation->source = operation->result = (struct ch3rma_buffer){0};
    operation->compare = call->compare;
    operation->request = NULL;
    ch3rma_status status = describe(&call->target, &operation->target);
    if (!status && call->kind != CH3RMA_GET && call->op != MPI_NO_OP)
        status = describe(&call->source, &operation->source);
    if (!status && call->kind != CH3RMA_PUT && call->kind != CH3RMA_ACCUMULATE)
        status = describe(&call->result, &operation->result);
    return status;
}

static ch3rma_status issue_with_request(struct ch3rma_window *engine,
                                        struct ch3rma_operation *operation, host_request **request)
{
    host_request *created = host_request_create();
    if (!created)
        return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM, "the host is out of requests");
    operation->request = (struct ch3rma_host_request *)created;
    ch3rma_status status = ch3rma_issue(engine, operation);
    if (status) {
        ch3rma_request_discard(created);
        return status;
    }
    *request = created;
    return CH3RMA_OK;
}

ch3rma_status ch3rma_call_issue(struct ch3rma_window *engine, const struct ch3rma_call *call,
                                host_request **request)
{
    if (call->rank == MPI_PROC_NULL) {
        if (request)
            *request = host_request_done();
        return CH3RMA_OK;
    }
    struct ch3rma_operation operation;
    ch3rma_status status = translate(call, &operation);
    if (status)
        return status;
    return request ? issue_with_request(engine, &operation, request)
                   : ch3rma_issue(engine, &operation);
}

static int issue(const struct ch3rma_host_window *window, struct ch3rma_call call,
                 host_request **request, const char *name)
{
    return ch3rma_result(ch3rma_call_issue(window->engine, &call, request), name);
}

/* ---- Shortcuts ---- */

/* The bytes of a transfer that has the same builtin type and count on both sides; else 0. */
static inline uint64_t plain_bytes(host_count count, MPI_Datatype type, host_count target_count,
                                   MPI_Datatype target_type)
{
    bool plain = type == target_type && count == target_count && host_is_builtin(type) &&
                 (uint64_t)count <= INT32_MAX;
    return plain ? (uint64_t)count * ch3rma_builtin_at(type)->bytes : 0;
}

static inline bool accumulated_one(const struct ch3rma_host_window *window, const void *from,
                                   void *result, MPI_Datatype type, int rank, MPI_Aint displacement,
                                   MPI_Op op)
{
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(type);
    return host_is_builtin(type) && builtin->is_element && ch3rma_is_op(op) &&
           ch3rma_quick_accumulate(window->engine, rank, displacement, ch3rma_op_of(op),
                                   builtin->element, from, result);
}

static int hand_back_done(host_request **request)
{
    *request = host_request_done();
    return MPI_SUCCESS;
}

/* ---- The host's calls ---- */

int OURS(MPID_Put)(const void *from, host_count count, MPI_Datatype type, int rank,
                   MPI_Aint displacement, host_count target_count, MPI_Datatype target_type,
                   host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Put)(from, count, type, rank, displacement, target_count, target_type,
                               win);
    uint64_t bytes = plain_bytes(count, type, target_count, target_type);
    if (bytes && ch3rma_quick_put(window->engine, rank, displacement, from, bytes))
        return MPI_SUCCESS;
    return issue(window,
                 ch3rma_call_put(CH3RMA_SIDE(from, count, type), rank, displacement,
                                 CH3RMA_SIDE(NULL, target_count, target_type)),
                 NULL, "MPI_Put");
}

int OURS(MPID_Rput)(const void *from, host_count count, MPI_Datatype type, int rank,
                    MPI_Aint displacement, host_count target_count, MPI_Datatype target_type,
                    host_win *win, host_request **request)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Rput)(from, count, type, rank, displacement, target_count, target_type,
                                win, request);
    uint64_t bytes = plain_bytes(count, type, target_count, target_type);
    if (bytes && ch3rma_quick_rput(window->engine, rank, displacement, from, bytes))
        return hand_back_done(request);
    return issue(window,
                 ch3rma_call_put(CH3RMA_SIDE(from, count, type), rank, displacement,
                                 CH3RMA_SIDE(NULL, target_count, target_type)),
                 request, "MPI_Rput");
}

int OURS(MPID_Get)(void *to, host_count count, MPI_Datatype type, int rank, MPI_Aint displacement,
                   host_count target_count, MPI_Datatype target_type, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Get)(to, count, type, rank, displacement, target_count, target_type, win);
    uint64_t bytes = plain_bytes(count, type, target_count, target_type);
    if (bytes && ch3rma_quick_get(window->engine, rank, displacement, to, bytes))
        return MPI_SUCCESS;
    return issue(window,
                 ch3rma_call_get(CH3RMA_SIDE(to, count, type), rank, displacement,
                                 CH3RMA_SIDE(NULL, target_count, target_type)),
                 NULL, "MPI_Get");
}

int OURS(MPID_Rget)(void *to, host_count count, MPI_Datatype type, int rank, MPI_Aint displacement,
                    host_count target_count, MPI_Datatype target_type, host_win *win,
                    host_request **request)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Rget)(to, count, type, rank, displacement, target_count, target_type, win,
                                request);
    uint64_t bytes = plain_bytes(count, type, target_count, target_type);
    if (bytes && ch3rma_quick_rget(window->engine, rank, displacement, to, bytes))
        return hand_back_done(request);
    return issue(window,
                 ch3rma_call_get(CH3RMA_SIDE(to, count, type), rank, displacement,
                                 CH3RMA_SIDE(NULL, target_count, target_type)),
                 request, "MPI_Rget");
}

int OURS(MPID_Accumulate)(const void *from, host_count count, MPI_Datatype type, int rank,
                          MPI_Aint displacement, host_count target_count, MPI_Datatype target_type,
                          MPI_Op op, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Accumulate)(from, count, type, rank, displacement, target_count,
                                      target_type, op, win);
    if (count == 1 && target_count == 1 && type == target_type &&
        accumulated_one(window, from, NULL, type, rank, displacement, op))
        return MPI_SUCCESS;
    return issue(window,
                 ch3rma_call_accumulate(CH3RMA_SIDE(from, count, type), rank, displacement,
                                        CH3RMA_SIDE(NULL, target_count, target_type), op),
                 NULL, "MPI_Accumulate");
}

int OURS(MPID_Raccumulate)(const void *from, host_count count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, host_count target_count, MPI_Datatype target_type,
                           MPI_Op op, host_win *win, host_request **request)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Raccumulate)(from, count, type, rank, displacement, target_count,
                                       target_type, op, win, request);
    return issue(window,
                 ch3rma_call_accumulate(CH3RMA_SIDE(from, count, type), rank, displacement,
                                        CH3RMA_SIDE(NULL, target_count, target_type), op),
                 request, "MPI_Raccumulate");
}

int OURS(MPID_Get_accumulate)(const void *from, host_count count, MPI_Datatype type, void *result,
                              host_count result_count, MPI_Datatype result_type, int rank,
                              MPI_Aint displacement, host_count target_count,
                              MPI_Datatype target_type, MPI_Op op, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Get_accumulate)(from, count, type, result, result_count, result_type,
                                          rank, displacement, target_count, target_type, op, win);
    if (result_count == 1 && target_count == 1 && result_type == target_type &&
        (op == MPI_NO_OP || (count == 1 && type == target_type)) &&
        accumulated_one(window, from, result, target_type, rank, displacement, op))
        return MPI_SUCCESS;
    return issue(window,
                 ch3rma_call_get_accumulate(
                     CH3RMA_SIDE(from, count, type), CH3RMA_SIDE(result, result_count, result_type),
                     rank, displacement, CH3RMA_SIDE(NULL, target_count, target_type), op),
                 NULL, "MPI_Get_accumulate");
}

int OURS(MPID_Rget_accumulate)(const void *from, host_count count, MPI_Datatype type, void *result,
                               host_count result_count, MPI_Datatype result_type, int rank,
                               MPI_Aint displacement, host_count target_count,
                               MPI_Datatype target_type, MPI_Op op, host_win *win,
                               host_request **request)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Rget_accumulate)(from, count, type, result, result_count, result_type,
                                           rank, displacement, target_count, target_type, op, win,
                                           request);
    return issue(window,
                 ch3rma_call_get_accumulate(
                     CH3RMA_SIDE(from, count, type), CH3RMA_SIDE(result, result_count, result_type),
                     rank, displacement, CH3RMA_SIDE(NULL, target_count, target_type), op),
                 request, "MPI_Rget_accumulate");
}

int OURS(MPID_Fetch_and_op)(const void *from, void *result, MPI_Datatype type, int rank,
                            MPI_Aint displacement, MPI_Op op, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Fetch_and_op)(from, result, type, rank, displacement, op, win);
    if (accumulated_one(window, from, result, type, rank, displacement, op))
        return MPI_SUCCESS;
    return issue(window,
                 ch3rma_call_get_accumulate(CH3RMA_SIDE(from, 1, type),
                                            CH3RMA_SIDE(result, 1, type), rank, displacement,
                                            CH3RMA_SIDE(NULL, 1, type), op),
                 NULL, "MPI_Fetch_and_op");
}

int OURS(MPID_Compare_and_swap)(const void *from, const void *compare, void *result,
                                MPI_Datatype type, int rank, MPI_Aint displacement, host_win *win)
{
    struct ch3rma_host_window *window = ch3rma_window_of(win);
    if (!window)
        return STOCK(MPID_Compare_and_swap)(from, compare, result, type, rank, displacement, win);
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(type);
    if (host_is_builtin(type) && builtin->swaps &&
        ch3rma_quick_compare_and_swap(window->engine, rank, displacement, builtin->element, from,
                                      compare, result))
        return MPI_SUCCESS;
    return issue(window,
                 ch3rma_call_compare_and_swap(from, compare, result, type, rank, displacement),
                 NULL, "MPI_Compare_and_swap");
}
