/* The communication calls that src/mpi passes on: those on the host's windows, and those whose
 * arguments are unusual. Here the latter get the checks that a host's binding would make. */
#include "mpi/operation.h"

#include "pmpi/datatype.h"
#include "pmpi/error.h"
#include "pmpi/window.h"

/* An MPI error class, with an explanation. */
#define WRONG(error_class, ...) (ch3rma_explain(__VA_ARGS__), error_class)

static int check_side(const struct ch3rma_side *side, bool is_local)
{
    if (side->count < 0)
        return WRONG(MPI_ERR_COUNT, "count %lld is negative", (long long)side->count);
    if (is_local && side->base == NULL && side->count > 0 && ch3rma_is_builtin(side->type))
        return WRONG(MPI_ERR_BUFFER, "a buffer is NULL");
    return MPI_SUCCESS;
}

static int check(const struct ch3rma_call *call)
{
    if (call->has_request && call->request == NULL)
        return WRONG(MPI_ERR_ARG, "the pointer to the request is NULL");
    if (call->rank == MPI_PROC_NULL)
        return MPI_SUCCESS;
    if (call->rank < 0)
        return WRONG(MPI_ERR_RANK, "target %d is negative", call->rank);
    if (call->kind == CH3RMA_ACCUMULATE && call->op == MPI_NO_OP)
        return WRONG(MPI_ERR_OP, "MPI_NO_OP is only for calls that fetch");
    if (call->needs_builtin && !ch3rma_type_is_predefined(call->target.type))
        return WRONG(MPI_ERR_TYPE, "the datatype is not a predefined one");
    if (call->kind == CH3RMA_COMPARE_AND_SWAP && call->compare == NULL)
        return WRONG(MPI_ERR_ARG, "the value to compare with is NULL");
    int error = check_side(&call->target, false);
    if (!error && ch3rma_call_has_source(*call))
        error = check_side(&call->source, true);
    if (!error && ch3rma_call_has_result(*call))
        error = check_side(&call->result, true);
    return error;
}

static int issue(struct ch3rma_window *window, MPI_Win win, struct ch3rma_call call,
                 const char *name)
{
    const int error = check(&call);
    if (error) {
        if (call.request != NULL)
            *call.request = MPI_REQUEST_NULL;
        return ch3rma_raise_on_window(win, error, name);
    }
    ch3rma_enter();
    return ch3rma_entry_result(ch3rma_leave(ch3rma_call_locked(window, &call)), win, name);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own */
#define PASSED_ON(name, parameters, arguments, description)                                        \
    int CH3RMA_HOST_CALL(name) parameters                                                          \
    {                                                                                              \
        struct ch3rma_window *window = ch3rma_engine_of(win);                                      \
        return window != NULL ? issue(window, win, description, "MPI_" #name)                      \
                              : ch3rma_next.name arguments;                                        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

PASSED_ON(Fetch_and_op,
          (const void *from, void *result, MPI_Datatype type, int rank, MPI_Aint displacement,
           MPI_Op op, MPI_Win win),
          (from, result, type, rank, displacement, op, win),
          ch3rma_call_fetch_and_op(from, result, type, rank, displacement, op))

PASSED_ON(Compare_and_swap,
          (const void *from, const void *compare, void *result, MPI_Datatype type, int rank,
           MPI_Aint displacement, MPI_Win win),
          (from, compare, result, type, rank, displacement, win),
          ch3rma_call_compare_and_swap(from, compare, result, type, rank, displacement))

#define call_count int
#define COUNTED_CALL PASSED_ON
#include "mpi/counted_calls.h"
#undef call_count
#undef COUNTED_CALL

#if MPI_VERSION >= 4
#define call_count MPI_Count
#define COUNTED_CALL(name, ...) PASSED_ON(name##_c, __VA_ARGS__)
#include "mpi/counted_calls.h" /* NOLINT(readability-duplicate-include) */
#endif
