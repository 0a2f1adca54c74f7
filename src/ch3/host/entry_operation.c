/* Puts, gets and atomics on builtin types, ahead of the host's bindings. */
#include "ch3/host/entry.h"

#include "ch3/host/operation.h"
#include "ch3/rma/relay.h"

/* Whether a buffer is some items of a builtin type, just like the target's. */
CH3RMA_QUICK bool is_plain(const void *buffer, int count, MPI_Datatype type, int target_count,
                           MPI_Datatype target_type)
{
    return LIKELY(type == target_type) && LIKELY(count == target_count) && LIKELY(count > 0) &&
           LIKELY(buffer) && LIKELY(ch3rma_is_builtin(type));
}

static inline uint64_t bytes_of(int count, MPI_Datatype type)
{
    return (uint64_t)(unsigned)count * ch3rma_builtin_at(type)->bytes;
}

CH3RMA_QUICK bool accumulated(const void *from, void *result, int count, MPI_Datatype type,
                              int rank, MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(type);
    if (!builtin->is_element)
        return false;
    if (count == 1)
        return ch3rma_quick_accumulate(engine_of(win), rank, displacement, ch3rma_op_of(op),
                                       builtin->element, from, result);
    return ch3rma_quick_accumulate_array(engine_of(win), rank, displacement, ch3rma_op_of(op),
                                         builtin->element, bytes_of(count, type), from, result);
}

CH3RMA_QUICK bool added_word(const void *from, void *result, MPI_Datatype type, int rank,
                             MPI_Aint displacement, MPI_Win win)
{
    return ch3rma_quick_add_word(engine_of(win), rank, displacement,
                                 ch3rma_builtin_at(type)->element, from, result);
}

/* ---- What the shortcuts decline ---- */

static inline int issue(struct ch3rma_call call, MPI_Win win, host_request **request,
                        const char *name)
{
    /* The one check of the bindings' that the engine would word differently. */
    if (UNLIKELY(call.displacement < 0) &&
        ch3rma_window_find(win)->win->create_flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return fail(CH3RMA_FAIL(CH3RMA_ERR_DISP, "displacement %ld for target %d is negative",
                                (long)call.displacement, call.rank),
                    win, name);
    return result_of(ch3rma_call_issue(engine_of(win), &call, request), win, name);
}

OUT_OF_LINE int put(const void *from, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                    MPI_Win win)
{
    if (ch3rma_quick_put(engine_of(win), rank, displacement, from, bytes_of(count, type)))
        return MPI_SUCCESS;
    struct ch3rma_side side = {from, count, type};
    return issue(ch3rma_call_put(side, rank, displacement, side), win, NULL, "MPI_Put");
}

OUT_OF_LINE int get(void *to, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                    MPI_Win win)
{
    if (ch3rma_quick_get(engine_of(win), rank, displacement, to, bytes_of(count, type)))
        return MPI_SUCCESS;
    struct ch3rma_side side = {to, count, type};
    return issue(ch3rma_call_get(side, rank, displacement, side), win, NULL, "MPI_Get");
}

OUT_OF_LINE int accumulate(const void *from, int count, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    if (accumulated(from, NULL, count, type, rank, displacement, op, win))
        return MPI_SUCCESS;
    struct ch3rma_side side = {from, count, type};
    return issue(ch3rma_call_accumulate(side, rank, displacement, side, op), win, NULL,
                 "MPI_Accumulate");
}

OUT_OF_LINE int fetch(const void *from, void *result, int count, MPI_Datatype type, int rank,
                      MPI_Aint displacement, MPI_Op op, MPI_Win win, const char *name)
{
    if (accumulated(from, result, count, type, rank, displacement, op, win))
        return MPI_SUCCESS;
    struct ch3rma_side side = {result, count, type};
    return issue(ch3rma_call_get_accumulate(CH3RMA_SIDE(from, count, type), side, rank,
                                            displacement, side, op),
                 win, NULL, name);
}

OUT_OF_LINE int fetch_and_op(const void *from, void *result, MPI_Datatype type, int rank,
                             MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    if (!result || !ch3rma_is_builtin(type) || !is_open(win) || !ch3rma_is_op(op) ||
        (!from && op != MPI_NO_OP))
        return PMPI_Fetch_and_op(from, result, type, rank, displacement, op, win);
    return fetch(from, result, 1, type, rank, displacement, op, win, "MPI_Fetch_and_op");
}

OUT_OF_LINE int compare_and_swap(const void *from, const void *compare, void *result,
                                 MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win)
{
    if (ch3rma_quick_compare_and_swap(engine_of(win), rank, displacement,
                                      ch3rma_builtin_at(type)->element, from, compare, result))
        return MPI_SUCCESS;
    return issue(ch3rma_call_compare_and_swap(from, compare, result, type, rank, displacement), win,
                 NULL, "MPI_Compare_and_swap");
}

OUT_OF_LINE int with_request(enum ch3rma_kind kind, const void *buffer, int count,
                             MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win,
                             MPI_Request *request)
{
    struct ch3rma_side side = {buffer, count, type};
    host_request *created = NULL;
    int error =
        kind == CH3RMA_PUT
            ? issue(ch3rma_call_put(side, rank, displacement, side), win, &created, "MPI_Rput")
            : issue(ch3rma_call_get(side, rank, displacement, side), win, &created, "MPI_Rget");
    *request = created ? created->handle : MPI_REQUEST_NULL;
    return error;
}

OUT_OF_LINE int rget(void *to, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                     MPI_Win win, MPI_Request *request)
{
    uint64_t bytes = bytes_of(count, type);
    host_request *created = bytes <= CH3RMA_SHORT_BYTES ? host_request_create() : NULL;
    if (created && ch3rma_quick_send_rget(engine_of(win), rank, displacement, to, bytes,
                                          (struct ch3rma_host_request *)created)) {
        *request = created->handle;
        return MPI_SUCCESS;
    }
    if (created)
        ch3rma_request_discard(created);
    return with_request(CH3RMA_GET, to, count, type, rank, displacement, win, request);
}

/* ---- Operations ---- */

/* For one word of mapped memory, the shortcuts compile to code that calls nothing. */
static inline bool is_mapped_word(int count, MPI_Datatype type, int rank, MPI_Win win)
{
    const struct ch3rma_window *window = engine_of(win);
    uint64_t bytes = bytes_of(count, type);
    return (bytes == sizeof(uint64_t) || bytes == sizeof(uint32_t)) &&
           (unsigned)rank < window->quick_ranks &&
           ch3rma_is_mapped(&window->targets[(unsigned)rank]);
}

ENTRY int MPI_Put(const void *from, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                  int target_count, MPI_Datatype target_type, MPI_Win win)
{
    if (UNLIKELY(!is_plain(from, count, type, target_count, target_type) || !is_open(win)))
        return PMPI_Put(from, count, type, rank, displacement, target_count, target_type, win);
    if (LIKELY(is_mapped_word(count, type, rank, win) &&
               ch3rma_quick_put(engine_of(win), rank, displacement, from, bytes_of(count, type))))
        return MPI_SUCCESS;
    return put(from, count, type, rank, displacement, win);
}

ENTRY int MPI_Get(void *to, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                  int target_count, MPI_Datatype target_type, MPI_Win win)
{
    if (UNLIKELY(!is_plain(to, count, type, target_count, target_type) || !is_open(win)))
        return PMPI_Get(to, count, type, rank, displacement, target_count, target_type, win);
    if (LIKELY(is_mapped_word(count, type, rank, win) &&
               ch3rma_quick_get(engine_of(win), rank, displacement, to, bytes_of(count, type))))
        return MPI_SUCCESS;
    return get(to, count, type, rank, displacement, win);
}

ENTRY int MPI_Rput(const void *from, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                   int target_count, MPI_Datatype target_type, MPI_Win win, MPI_Request *request)
{
    if (UNLIKELY(!is_plain(from, count, type, target_count, target_type) || !is_open(win) ||
                 !request))
        return PMPI_Rput(from, count, type, rank, displacement, target_count, target_type, win,
                         request);
    if (UNLIKELY(
            !ch3rma_quick_rput(engine_of(win), rank, displacement, from, bytes_of(count, type))))
        return with_request(CH3RMA_PUT, from, count, type, rank, displacement, win, request);
    *request = host_request_done()->handle;
    return MPI_SUCCESS;
}

ENTRY int MPI_Rget(void *to, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
                   int target_count, MPI_Datatype target_type, MPI_Win win, MPI_Request *request)
{
    if (UNLIKELY(!is_plain(to, count, type, target_count, target_type) || !is_open(win) ||
                 !request))
        return PMPI_Rget(to, count, type, rank, displacement, target_count, target_type, win,
                         request);
    if (UNLIKELY(!ch3rma_quick_rget(engine_of(win), rank, displacement, to, bytes_of(count, type))))
        return rget(to, count, type, rank, displacement, win, request);
    *request = host_request_done()->handle;
    return MPI_SUCCESS;
}

ENTRY int MPI_Accumulate(const void *from, int count, MPI_Datatype type, int rank,
                         MPI_Aint displacement, int target_count, MPI_Datatype target_type,
                         MPI_Op op, MPI_Win win)
{
    if (UNLIKELY(!is_plain(from, count, type, target_count, target_type) || !is_open(win) ||
                 !ch3rma_is_op(op) || op == MPI_NO_OP))
        return PMPI_Accumulate(from, count, type, rank, displacement, target_count, target_type, op,
                               win);
    if (LIKELY(count == 1 && op == MPI_SUM &&
               added_word(from, NULL, type, rank, displacement, win)))
        return MPI_SUCCESS;
    return accumulate(from, count, type, rank, displacement, op, win);
}

ENTRY int MPI_Get_accumulate(const void *from, int count, MPI_Datatype type, void *result,
                             int result_count, MPI_Datatype result_type, int rank,
                             MPI_Aint displacement, int target_count, MPI_Datatype target_type,
                             MPI_Op op, MPI_Win win)
{
    if (UNLIKELY(!is_plain(result, result_count, result_type, target_count, target_type) ||
                 !is_open(win) || !ch3rma_is_op(op) ||
                 (op != MPI_NO_OP && !is_plain(from, count, type, target_count, target_type))))
        return PMPI_Get_accumulate(from, count, type, result, result_count, result_type, rank,
                                   displacement, target_count, target_type, op, win);
    return fetch(from, result, target_count, target_type, rank, displacement, op, win,
                 "MPI_Get_accumulate");
}

ENTRY int MPI_Fetch_and_op(const void *from, void *result, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    if (LIKELY(op == MPI_SUM && from && result && ch3rma_is_builtin(type) && is_open(win) &&
               added_word(from, result, type, rank, displacement, win)))
        return MPI_SUCCESS;
    return fetch_and_op(from, result, type, rank, displacement, op, win);
}

ENTRY int MPI_Compare_and_swap(const void *from, const void *compare, void *result,
                               MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win)
{
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(type);
    if (UNLIKELY(!from || !compare || !result || !ch3rma_is_builtin(type) || !builtin->swaps ||
                 !is_open(win)))
        return PMPI_Compare_and_swap(from, compare, result, type, rank, displacement, win);
    if (LIKELY(ch3rma_quick_swap_word(engine_of(win), rank, displacement, builtin->bytes, from,
                                      compare, result)))
        return MPI_SUCCESS;
    return compare_and_swap(from, compare, result, type, rank, displacement, win);
}
