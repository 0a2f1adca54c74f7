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
    bool needs_builtin; /* the call takes no derived type */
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
    struct ch3rma_call call =
        ch3rma_call_get_accumulate(from, 1, type, result, 1, type, rank, displacement, 1, type, op);
    call.needs_builtin = true;
    return call;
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

CH3RMA_INLINE bool ch3rma_call_has_op(struct ch3rma_call call)
{
    return call.kind == CH3RMA_ACCUMULATE || call.kind == CH3RMA_GET_ACCUMULATE;
}

/* Whether each buffer is the same few items of one builtin type, which the engine needs no layout
 * for. */
CH3RMA_INLINE bool ch3rma_call_is_contiguous(struct ch3rma_call call)
{
    const struct ch3rma_side target = call.target;
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(target.type);
    return (!ch3rma_call_has_source(call) || (CH3RMA_HOLDS(call.source.type == target.type) &&
                                              CH3RMA_HOLDS(call.source.count == target.count))) &&
           (!ch3rma_call_has_result(call) || (CH3RMA_HOLDS(call.result.type == target.type) &&
                                              CH3RMA_HOLDS(call.result.count == target.count))) &&
           CH3RMA_HOLDS(target.count > 0 && target.count <= INT32_MAX) &&
           CH3RMA_HOLDS(ch3rma_is_builtin(target.type)) &&
           (call.kind < CH3RMA_ACCUMULATE ||
            CH3RMA_HOLDS(call.kind == CH3RMA_COMPARE_AND_SWAP ? builtin->swaps
                                                              : builtin->is_element));
}

/* If it is contiguous. */
CH3RMA_INLINE uint64_t ch3rma_call_bytes(struct ch3rma_call call)
{
    return (uint64_t)call.target.count * ch3rma_builtin_at(call.target.type)->bytes;
}

/* Without layouts. Member by member, because
 * compilers clear and copy a whole structure in ways that cost more than a small operation. */
CH3RMA_INLINE void ch3rma_describe_call(struct ch3rma_call call, struct ch3rma_operation *op)
{
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(call.target.type);
    op->kind = call.kind;
    op->op = ch3rma_op_of(call.op);
    op->element = builtin->element;
    op->rank = call.rank;
    op->displacement = call.displacement;
    op->bytes = ch3rma_call_bytes(call);
    op->source = (struct ch3rma_buffer){(char *)call.source.base, 0, NULL};
    op->result = (struct ch3rma_buffer){(char *)call.result.base, 0, NULL};
    op->target = (struct ch3rma_buffer){NULL, 0, NULL};
    op->compare = call.compare;
    op->request = call.request;
    op->past_end = false;
    op->by_nic = false;
    op->pending = NULL;
}

/* For any arguments. After an error, a request is MPI_REQUEST_NULL. */
ch3rma_status ch3rma_call_locked(struct ch3rma_window *window, const struct ch3rma_call *call);

/* ---- The entries' use of it ---- */

/* False if the host's function might find fault with the arguments, or has a meaning for them, as
 * for MPI_PROC_NULL. The engine checks the datatypes and the displacement. */
CH3RMA_INLINE bool ch3rma_call_is_ordinary(struct ch3rma_call call)
{
    return CH3RMA_HOLDS(call.rank >= 0) && CH3RMA_HOLDS(call.target.count > 0) &&
           CH3RMA_HOLDS(ch3rma_is_op(call.op)) &&
           (ch3rma_call_has_source(call)
                ? CH3RMA_HOLDS(call.source.base != NULL) && CH3RMA_HOLDS(call.source.count > 0)
                : call.kind != CH3RMA_ACCUMULATE) &&
           (!ch3rma_call_has_result(call) ||
            (CH3RMA_HOLDS(call.result.base != NULL) && CH3RMA_HOLDS(call.result.count > 0))) &&
           (!call.needs_builtin || CH3RMA_HOLDS(ch3rma_is_builtin(call.target.type))) &&
           (call.kind != CH3RMA_COMPARE_AND_SWAP ||
            (CH3RMA_HOLDS(call.compare != NULL) && ch3rma_call_is_contiguous(call))) &&
           (!call.has_request || CH3RMA_HOLDS(call.request != NULL));
}

/* Whether it is ordinary but for buffers at MPI_BOTTOM, with types that hold their addresses. Takes
 * the host lock. */
__attribute__((cold)) bool ch3rma_call_is_from_bottom(struct ch3rma_call call);

/* These two take the host lock, and return an MPI error code. */
int ch3rma_call_with_layouts(MPI_Win win, const struct ch3rma_call *call, const char *name);
int ch3rma_call_go_on(MPI_Win win, struct ch3rma_operation *op, const char *name);

/* For an ordinary, contiguous call on a published window. False if it has done nothing. */
CH3RMA_INLINE bool ch3rma_call_inline(MPI_Win win, struct ch3rma_call call, uint64_t bytes,
                                      enum ch3rma_reach reach)
{
    struct ch3rma_operation op;
    ch3rma_describe_call(call, &op);
    op.bytes = bytes;
    if (reach == CH3RMA_REACH_MAPPED && ch3rma_call_has_op(call))
        op.op = CH3RMA_OP_SUM;
    if (call.has_request)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an ordinary call has one */
        *call.request = ch3rma_handles.done_request;
    return ch3rma_issue_inline(ch3rma_published_window(win), &op, reach);
}

/* The same for any call. With a size that the compiler knows, it needs no call and no stack frame.
 * The least reach is for one item, and no reduction but a sum, which spares most of the registers
 * too. */
CH3RMA_INLINE bool ch3rma_call_on_word(MPI_Win win, struct ch3rma_call call,
                                       enum ch3rma_reach reach)
{
    if (reach == CH3RMA_REACH_MAPPED &&
        !(CH3RMA_HOLDS(call.target.count == 1) &&
          (!ch3rma_call_has_op(call) || CH3RMA_HOLDS(call.op == MPI_SUM))))
        return false;
    if (!(ch3rma_call_is_contiguous(call) && ch3rma_call_is_ordinary(call) &&
          ch3rma_is_published(win)))
        return false;
    if (CH3RMA_LIKELY(ch3rma_call_bytes(call) == sizeof(uint64_t)))
        return ch3rma_call_inline(win, call, sizeof(uint64_t), reach);
    return ch3rma_call_bytes(call) == sizeof(uint32_t) &&
           ch3rma_call_inline(win, call, sizeof(uint32_t), reach);
}

/* For an ordinary call. Only copies of the call and the operation leave this function, so that both
 * can live in registers. */
CH3RMA_INLINE int ch3rma_call(MPI_Win win, struct ch3rma_call call, const char *name)
{
    if (CH3RMA_UNLIKELY(!ch3rma_call_is_contiguous(call))) {
        const struct ch3rma_call copy = call;
        return ch3rma_call_with_layouts(win, &copy, name);
    }
    if (CH3RMA_LIKELY(ch3rma_call_inline(win, call, ch3rma_call_bytes(call), CH3RMA_REACH_BATCH)))
        return MPI_SUCCESS;
    struct ch3rma_operation op;
    ch3rma_describe_call(call, &op);
    return ch3rma_call_go_on(win, &op, name);
}

/* Defines MPI_name, whose parameters include `win`. The file's is_ours() says which calls the
 * engine takes. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define CH3RMA_COMMUNICATION_CALL(name, parameters, arguments, description)                        \
    CH3RMA_REPLACES(name);                                                                         \
    CH3RMA_OUT_OF_LINE int any_##name parameters                                                   \
    {                                                                                              \
        const struct ch3rma_call call = description;                                               \
        return is_ours(win, call) ? ch3rma_call(win, call, "MPI_" #name)                           \
                                  : CH3RMA_HOST_CALL(name) arguments;                              \
    }                                                                                              \
    CH3RMA_OUT_OF_LINE int word_##name parameters                                                  \
    {                                                                                              \
        return CH3RMA_LIKELY(ch3rma_call_on_word(win, description, CH3RMA_REACH_VIEW))             \
                   ? MPI_SUCCESS                                                                   \
                   : any_##name arguments;                                                         \
    }                                                                                              \
    CH3RMA_ENTRY int MPI_##name parameters                                                         \
    {                                                                                              \
        return CH3RMA_LIKELY(ch3rma_call_on_word(win, description, CH3RMA_REACH_MAPPED))           \
                   ? MPI_SUCCESS                                                                   \
                   : word_##name arguments;                                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
