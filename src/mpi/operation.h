/* The one body of the ten communication calls. */
#ifndef CH3RMA_MPI_OPERATION_H
#define CH3RMA_MPI_OPERATION_H

#include "mpi/entry.h"

struct ch3rma_side {
    const void *base;
    MPI_Count count;
    MPI_Datatype type;
};

/* The members mean what they do in struct ch3rma_operation. */
struct ch3rma_call {
    enum ch3rma_kind kind;
    MPI_Op op;
    int rank;
    MPI_Aint displacement;
    struct ch3rma_side source, result, target;
    const void *compare;
    bool has_request;
    MPI_Request *request;
};

/* ---- From each call's arguments ---- */

CH3RMA_INLINE struct ch3rma_call ch3rma_call_accumulate(const void *from, MPI_Count count,
                                                        MPI_Datatype type, int rank,
                                                        MPI_Aint displacement,
                                                        MPI_Count target_count,
                                                        MPI_Datatype target_type, MPI_Op op)
{
    return (struct ch3rma_call){.kind = CH3RMA_ACCUMULATE,
                                .op = op,
                                .rank = rank,
                                .displacement = displacement,
                                .source = {from, count, type},
                                .target = {NULL, target_count, target_type}};
}

CH3RMA_INLINE struct ch3rma_call ch3rma_call_put(const void *from, MPI_Count count,
                                                 MPI_Datatype type, int rank, MPI_Aint displacement,
                                                 MPI_Count target_count, MPI_Datatype target_type)
{
    struct ch3rma_call call = ch3rma_call_accumulate(from, count, type, rank, displacement,
                                                     target_count, target_type, MPI_REPLACE);
    call.kind = CH3RMA_PUT;
    return call;
}

CH3RMA_INLINE struct ch3rma_call
ch3rma_call_get_accumulate(const void *from, MPI_Count count, MPI_Datatype type, void *result,
                           MPI_Count result_count, MPI_Datatype result_type, int rank,
                           MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                           MPI_Op op)
{
    struct ch3rma_call call = ch3rma_call_accumulate(from, count, type, rank, displacement,
                                                     target_count, target_type, op);
    call.kind = CH3RMA_GET_ACCUMULATE;
    call.result = (struct ch3rma_side){result, result_count, result_type};
    return call;
}

CH3RMA_INLINE struct ch3rma_call ch3rma_call_get(void *to, MPI_Count count, MPI_Datatype type,
                                                 int rank, MPI_Aint displacement,
                                                 MPI_Count target_count, MPI_Datatype target_type)
{
    struct ch3rma_call call = ch3rma_call_get_accumulate(
        NULL, 0, type, to, count, type, rank, displacement, target_count, target_type, MPI_REPLACE);
    call.kind = CH3RMA_GET;
    return call;
}

CH3RMA_INLINE struct ch3rma_call ch3rma_call_fetch_and_op(const void *from, void *result,
                                                          MPI_Datatype type, int rank,
                                                          MPI_Aint displacement, MPI_Op op)
{
    return ch3rma_call_get_accumulate(from, 1, type, result, 1, type, rank, displacement, 1, type,
                                      op);
}

CH3RMA_INLINE struct ch3rma_call ch3rma_call_compare_and_swap(const void *from, const void *compare,
                                                              void *result, MPI_Datatype type,
                                                              int rank, MPI_Aint displacement)
{
    struct ch3rma_call call =
        ch3rma_call_fetch_and_op(from, result, type, rank, displacement, MPI_REPLACE);
    call.kind = CH3RMA_COMPARE_AND_SWAP;
    call.compare = compare;
    return call;
}

CH3RMA_INLINE struct ch3rma_call ch3rma_with_request(struct ch3rma_call call, MPI_Request *request)
{
    call.has_request = true;
    call.request = request;
    return call;
}

/* ---- The body ---- */

CH3RMA_INLINE bool ch3rma_call_has_source(struct ch3rma_call call)
{
    return call.kind != CH3RMA_GET && call.op != MPI_NO_OP;
}

CH3RMA_INLINE bool ch3rma_call_has_result(struct ch3rma_call call)
{
    return call.kind != CH3RMA_PUT && call.kind != CH3RMA_ACCUMULATE;
}

/* Whether each buffer is the same few items of one builtin type, which the engine needs no layout
 * for. */
CH3RMA_INLINE bool ch3rma_call_is_contiguous(struct ch3rma_call call)
{
    const struct ch3rma_side target = call.target;
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(target.type);
    return (!ch3rma_call_has_source(call) ||
            (call.source.type == target.type && call.source.count == target.count)) &&
           (!ch3rma_call_has_result(call) ||
            (call.result.type == target.type && call.result.count == target.count)) &&
           target.count > 0 && target.count <= INT32_MAX && ch3rma_is_builtin(target.type) &&
           (call.kind < CH3RMA_ACCUMULATE ||
            (call.kind == CH3RMA_COMPARE_AND_SWAP ? builtin->swaps : builtin->is_element));
}

/* Without layouts, and with a size that holds only if it is contiguous. */
CH3RMA_INLINE struct ch3rma_operation ch3rma_operation_of(struct ch3rma_call call)
{
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(call.target.type);
    return (struct ch3rma_operation){.kind = call.kind,
                                     .op = ch3rma_op_of(call.op),
                                     .element = builtin->element,
                                     .rank = call.rank,
                                     .displacement = call.displacement,
                                     .bytes = (uint64_t)call.target.count * builtin->bytes,
                                     .source.base = (char *)call.source.base,
                                     .result.base = (char *)call.result.base,
                                     .compare = call.compare,
                                     .request = call.request};
}

/* For any arguments. After an error, a request is MPI_REQUEST_NULL. */
ch3rma_status ch3rma_call_locked(struct ch3rma_window *window, const struct ch3rma_call *call);

/* ---- The entries' use of it ---- */

/* False if the host's function might find fault with the arguments, or has a meaning for them, as
 * for MPI_PROC_NULL. The engine checks the datatypes and the displacement. */
CH3RMA_INLINE bool ch3rma_call_is_ordinary(struct ch3rma_call call)
{
    return CH3RMA_LIKELY(
        call.rank >= 0 && call.target.count > 0 && ch3rma_is_op(call.op) &&
        (ch3rma_call_has_source(call) ? call.source.base != NULL && call.source.count > 0
                                      : call.kind != CH3RMA_ACCUMULATE) &&
        (!ch3rma_call_has_result(call) || (call.result.base != NULL && call.result.count > 0)) &&
        (call.kind != CH3RMA_COMPARE_AND_SWAP || call.compare != NULL) &&
        (!call.has_request || call.request != NULL));
}

/* These two take the host lock, and return an MPI error code. */
int ch3rma_call_with_layouts(MPI_Win win, const struct ch3rma_call *call, const char *name);
int ch3rma_call_go_on(MPI_Win win, struct ch3rma_operation *op, enum ch3rma_issue_state state,
                      const char *name);

/* For an ordinary call on a published window. Only copies of the call and the operation leave this
 * function, so that both can live in registers. */
CH3RMA_INLINE int ch3rma_call(MPI_Win win, struct ch3rma_call call, const char *name)
{
    if (CH3RMA_UNLIKELY(!ch3rma_call_is_contiguous(call))) {
        const struct ch3rma_call copy = call;
        return ch3rma_call_with_layouts(win, &copy, name);
    }
    struct ch3rma_operation op = ch3rma_operation_of(call);
    if (call.has_request)
        *call.request = ch3rma_handles.done_request;
    const enum ch3rma_issue_state state = ch3rma_issue_inline(ch3rma_published_window(win), &op);
    if (CH3RMA_LIKELY(state == CH3RMA_ISSUE_DONE))
        return MPI_SUCCESS;
    struct ch3rma_operation copy = op;
    return ch3rma_call_go_on(win, &copy, state, name);
}

#endif
