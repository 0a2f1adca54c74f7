/* The host's bindings cost more than a small operation on mapped memory. These definitions replace
 * its weak MPI_ aliases: they take the common, valid case straight to the engine, and leave all
 * else to PMPI_. A profiling tool's own MPI_ functions replace them in turn. */
#include "ch3/host/error.h"
#include "ch3/host/operation.h"
#include "ch3/host/sync.h"
#include "ch3/host/window.h"
#include "ch3/rma/quick.h"

#define OUT_OF_LINE static __attribute__((noinline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

static inline bool is_open(MPI_Win win)
{
    return LIKELY(ch3rma_open_window_at(win)->handle == win);
}

static inline struct ch3rma_window *engine_of(MPI_Win win)
{
    return ch3rma_open_window_at(win)->engine;
}

static inline bool is_open_to(MPI_Win win, int rank)
{
    return is_open(win) && (unsigned)rank < (unsigned)ch3rma_open_window_at(win)->ranks;
}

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

CH3RMA_QUICK bool accumulated_one(const void *from, void *result, MPI_Datatype type, int rank,
                                  MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(type);
    return builtin->is_element &&
           ch3rma_quick_accumulate(engine_of(win), rank, displacement, ch3rma_op_of(op),
                                   builtin->element, from, result);
}

__attribute__((cold)) static int fail(ch3rma_status status, MPI_Win win, const char *name)
{
    return ch3rma_error_raise(ch3rma_window_find(win)->win, status, name);
}

static inline int result_of(ch3rma_status status, MPI_Win win, const char *name)
{
    return status ? fail(status, win, name) : MPI_SUCCESS;
}

/* ---- Operations that the shortcuts declined ----
 * Out of line, so that the shortcuts pay for none of their registers or stack. */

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
    struct ch3rma_side side = {from, count, type};
    return issue(ch3rma_call_accumulate(side, rank, displacement, side, op), win, NULL,
                 "MPI_Accumulate");
}

OUT_OF_LINE int fetch(const void *from, void *result, int count, MPI_Datatype type, int rank,
                      MPI_Aint displacement, MPI_Op op, MPI_Win win, const char *name)
{
    struct ch3rma_side side = {result, count, type};
    return issue(ch3rma_call_get_accumulate(CH3RMA_SIDE(from, count, type), side, rank,
                                            displacement, side, op),
                 win, NULL, name);
}

OUT_OF_LINE int compare_and_swap(const void *from, const void *compare, void *result,
                                 MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win)
{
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
        return with_request(CH3RMA_GET, to, count, type, rank, displacement, win, request);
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
    if (count == 1 && accumulated_one(from, NULL, type, rank, displacement, op, win))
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
    if (target_count == 1 &&
        accumulated_one(from, result, target_type, rank, displacement, op, win))
        return MPI_SUCCESS;
    return fetch(from, result, target_count, target_type, rank, displacement, op, win,
                 "MPI_Get_accumulate");
}

ENTRY int MPI_Fetch_and_op(const void *from, void *result, MPI_Datatype type, int rank,
                           MPI_Aint displacement, MPI_Op op, MPI_Win win)
{
    if (UNLIKELY(!result || !ch3rma_is_builtin(type) || !is_open(win) || !ch3rma_is_op(op) ||
                 (!from && op != MPI_NO_OP)))
        return PMPI_Fetch_and_op(from, result, type, rank, displacement, op, win);
    if (LIKELY(accumulated_one(from, result, type, rank, displacement, op, win)))
        return MPI_SUCCESS;
    return fetch(from, result, 1, type, rank, displacement, op, win, "MPI_Fetch_and_op");
}

ENTRY int MPI_Compare_and_swap(const void *from, const void *compare, void *result,
                               MPI_Datatype type, int rank, MPI_Aint displacement, MPI_Win win)
{
    const struct ch3rma_builtin *builtin = ch3rma_builtin_at(type);
    if (UNLIKELY(!from || !compare || !result || !ch3rma_is_builtin(type) || !builtin->swaps ||
                 !is_open(win)))
        return PMPI_Compare_and_swap(from, compare, result, type, rank, displacement, win);
    if (LIKELY(ch3rma_quick_compare_and_swap(engine_of(win), rank, displacement, builtin->element,
                                             from, compare, result)))
        return MPI_SUCCESS;
    return compare_and_swap(from, compare, result, type, rank, displacement, win);
}

/* ---- Synchronisation ---- */

OUT_OF_LINE int flush(int rank, MPI_Win win)
{
    if (!is_open_to(win, rank))
        return PMPI_Win_flush(rank, win);
    return result_of(ch3rma_flush(engine_of(win), rank), win, "MPI_Win_flush");
}

ENTRY int MPI_Win_flush(int rank, MPI_Win win)
{
    if (LIKELY(is_open(win) && ch3rma_quick_flush(engine_of(win), rank)))
        return MPI_SUCCESS;
    return flush(rank, win);
}

OUT_OF_LINE int flush_local(int rank, MPI_Win win)
{
    if (!is_open_to(win, rank))
        return PMPI_Win_flush_local(rank, win);
    return result_of(ch3rma_flush_local(engine_of(win), rank), win, "MPI_Win_flush_local");
}

ENTRY int MPI_Win_flush_local(int rank, MPI_Win win)
{
    if (LIKELY(is_open(win) && ch3rma_quick_flush(engine_of(win), rank)))
        return MPI_SUCCESS;
    return flush_local(rank, win);
}

ENTRY int MPI_Win_flush_all(MPI_Win win)
{
    if (UNLIKELY(!is_open(win)))
        return PMPI_Win_flush_all(win);
    return result_of(ch3rma_flush(engine_of(win), CH3RMA_ALL_RANKS), win, "MPI_Win_flush_all");
}

ENTRY int MPI_Win_sync(MPI_Win win)
{
    if (UNLIKELY(!is_open(win)))
        return PMPI_Win_sync(win);
    return result_of(ch3rma_sync(engine_of(win)), win, "MPI_Win_sync");
}

/* The bindings would call a bad lock type MPI_ERR_ARG, so it is answered here under any threads. */
__attribute__((cold)) static int lock_wrongly(int type, int rank, int modes, MPI_Win win)
{
    host_enter();
    struct ch3rma_host_window *window = ch3rma_window_find(win);
    int error =
        window ? result_of(ch3rma_sync_lock(window->engine, type, rank, modes), win, "MPI_Win_lock")
               : MPI_SUCCESS;
    host_leave();
    return window ? error : PMPI_Win_lock(type, rank, modes, win);
}

OUT_OF_LINE int lock(int type, int rank, int modes, MPI_Win win)
{
    if (!ch3rma_is_lock_type(type))
        return lock_wrongly(type, rank, modes, win);
    if (!is_open_to(win, rank) || (modes & ~MPI_MODE_NOCHECK))
        return PMPI_Win_lock(type, rank, modes, win);
    return result_of(ch3rma_lock(engine_of(win), rank, type == MPI_LOCK_EXCLUSIVE,
                                 modes ? CH3RMA_MODE_NOCHECK : 0),
                     win, "MPI_Win_lock");
}

ENTRY int MPI_Win_lock(int type, int rank, int modes, MPI_Win win)
{
    if (LIKELY(!modes && ch3rma_is_lock_type(type) && is_open(win) &&
               ch3rma_quick_lock(engine_of(win), rank, type == MPI_LOCK_EXCLUSIVE)))
        return MPI_SUCCESS;
    return lock(type, rank, modes, win);
}

OUT_OF_LINE int unlock(int rank, MPI_Win win)
{
    if (!is_open_to(win, rank))
        return PMPI_Win_unlock(rank, win);
    return result_of(ch3rma_unlock(engine_of(win), rank), win, "MPI_Win_unlock");
}

ENTRY int MPI_Win_unlock(int rank, MPI_Win win)
{
    if (LIKELY(is_open(win) && ch3rma_quick_unlock(engine_of(win), rank)))
        return MPI_SUCCESS;
    return unlock(rank, win);
}

/* The binding releases the window's error handler before it knows whether the window will go. An
 * extra reference keeps the handler for a window that stays. */
ENTRY int MPI_Win_free(MPI_Win *win)
{
    host_enter();
    struct ch3rma_host_window *window = win ? ch3rma_window_find(*win) : NULL;
    host_errhandler *handler = window ? window->win->errhandler : NULL;
    bool held = handler && !host_is_builtin(handler->handle);
    if (held)
        MPIR_Errhandler_add_ref(handler);
    host_leave();
    int error = PMPI_Win_free(win);
    if (held && *win == MPI_WIN_NULL) {
        host_enter();
        host_errhandler_release(handler);
        host_leave();
    }
    return error;
}
