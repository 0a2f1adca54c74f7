/* Creates and frees windows, or leaves them to the host. */
#include "pmpi/window.h"

#include "config/settings.h"
#include "mpi/error_class.h"
#include "mpi/type.h"
#include "pmpi/comm.h"
#include "pmpi/error.h"
#include "pmpi/libraries.h"
#include "util/probe.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { LEFT_TO_HOST = -1 }; /* in place of an MPI error code */

static struct ch3rma_handle_map windows; /* under the host lock */
static atomic_int unpublished;           /* among those */

/* ---- Finding them ---- */

struct ch3rma_host_window *ch3rma_window_look_up(MPI_Win win)
{
    /* A window is counted before it is unpublished, so the tests go in this order. */
    if (!ch3rma_is_published(win) && unpublished == 0)
        return NULL;
    ch3rma_enter();
    struct ch3rma_host_window *window = ch3rma_map_find(&windows, CH3RMA_HANDLE_BITS(win));
    (void)ch3rma_leave(CH3RMA_OK);
    return window;
}

struct ch3rma_window *ch3rma_engine_of(MPI_Win win)
{
    const struct ch3rma_host_window *window = ch3rma_window_look_up(win);
    return window != NULL ? window->engine : NULL;
}

struct ch3rma_window *ch3rma_host_find_window(MPI_Win win)
{
    const struct ch3rma_host_window *window = ch3rma_map_find(&windows, CH3RMA_HANDLE_BITS(win));
    return window != NULL ? window->engine : NULL;
}

const char *ch3rma_host_window_name(const struct ch3rma_host_window *window)
{
    static _Thread_local char name[MPI_MAX_OBJECT_NAME];
    int length = 0;
    return window != NULL && PMPI_Win_get_name(window->handle, name, &length) == MPI_SUCCESS ? name
                                                                                             : "";
}

bool ch3rma_host_window_errors_abort(const struct ch3rma_host_window *window)
{
    return CH3RMA_READ_ONCE(window->errors_abort);
}

/* ---- Freeing ---- */

static void unpublish(struct ch3rma_host_window *window)
{
    unpublished += ch3rma_is_published(window->handle);
    ch3rma_window_unpublish(window->handle);
    window->engine = NULL;
}

static void unlist(struct ch3rma_host_window *window)
{
    ch3rma_map_remove(&windows, &window->entry);
    unpublished--;
}

static void release(struct ch3rma_host_window *window)
{
    if (window->group != MPI_GROUP_NULL)
        (void)ch3rma_next.Group_free(&window->group); /* the host gave it to us */
    free(window);
}

/* The host's window stays unfreed, as the program left it. */
void ch3rma_host_window_forget(struct ch3rma_host_window *window)
{
    unpublish(window);
    unlist(window);
    release(window);
}

/* The attribute callbacks run last, since one may free the window's memory. */
CH3RMA_ENTRY int MPI_Win_free(MPI_Win *win)
{
    struct ch3rma_host_window *window = win != NULL ? ch3rma_window_look_up(*win) : NULL;
    if (window == NULL || window->engine == NULL)
        return ch3rma_next.Win_free(win);
    ch3rma_enter();
    const ch3rma_status status = ch3rma_window_free(window->engine);
    if (status == CH3RMA_OK)
        unpublish(window);
    if (ch3rma_leave(status) != CH3RMA_OK)
        return ch3rma_host_raise(*win, status, "MPI_Win_free");
    const int error = ch3rma_next.Win_free(win);
    ch3rma_enter();
    unlist(window);
    (void)ch3rma_leave(CH3RMA_OK);
    release(window);
    return error;
}

/* ---- Creating ---- */

struct arguments {
    const char *call;
    enum ch3rma_flavor flavor;
    void *base; /* of a created window; otherwise where the program wants it, or NULL */
    MPI_Aint size, unit;
    MPI_Info info;
    MPI_Comm comm;
    MPI_Win *win;
};

static bool is_allocated(const struct arguments *given)
{
    return given->flavor == CH3RMA_FLAVOR_ALLOCATE || given->flavor == CH3RMA_FLAVOR_SHARED;
}

/* An MPI that takes device buffers has loaded the driver by now. Any later call could then bring
 * one, as its origin or by an attach, and the window could no longer go to the host. */
static ch3rma_status prove_host_memory(const struct arguments *given)
{
    const char *driver = ch3rma_settings.host_buffers ? NULL : ch3rma_loaded_gpu_driver();
    if (driver != NULL)
        return CH3RMA_FAIL(CH3RMA_DECLINED,
                           "%s is loaded, so buffers may be on a GPU; if no one-sided call's is, "
                           "set CH3RMA_HOST_BUFFERS=1",
                           driver);
    /* Device memory is a mapping of its own, so one byte tells. */
    if (given->flavor == CH3RMA_FLAVOR_CREATE && given->size != 0 &&
        !ch3rma_probe((uintptr_t)given->base, 1, (struct ch3rma_stride){.count = 1}, false))
        return CH3RMA_FAIL(CH3RMA_DECLINED, "the CPU cannot read the window's memory at %p",
                           given->base);
    return CH3RMA_OK;
}

/* Every component of every host can allocate nothing for one rank. */
static ch3rma_status make_handle(struct ch3rma_host_window *window, MPI_Comm comm)
{
    /* Threads must take turns at collective calls on one communicator. */
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    void *nothing = NULL;
    MPI_Win handle = MPI_WIN_NULL;
    (void)pthread_mutex_lock(&turn);
    int error =
        ch3rma_next.Win_allocate(0, 1, MPI_INFO_NULL, ch3rma_process.self, &nothing, &handle);
    (void)pthread_mutex_unlock(&turn);
    if (!error) {
        window->handle = handle;
        error = PMPI_Comm_group(comm, &window->group);
    }
    return ch3rma_host_status(error, "make a handle") != CH3RMA_OK ? CH3RMA_DECLINED : CH3RMA_OK;
}

/* Builds our side of the window, which is in params->host even after a failure. */
static ch3rma_status prepare(struct ch3rma_window_params *params, const struct arguments *given)
{
    static const int flavors[] = {[CH3RMA_FLAVOR_CREATE] = MPI_WIN_FLAVOR_CREATE,
                                  [CH3RMA_FLAVOR_ALLOCATE] = MPI_WIN_FLAVOR_ALLOCATE,
                                  [CH3RMA_FLAVOR_SHARED] = MPI_WIN_FLAVOR_SHARED,
                                  [CH3RMA_FLAVOR_DYNAMIC] = MPI_WIN_FLAVOR_DYNAMIC};
    struct ch3rma_host_window *window = params->host = malloc(sizeof *window);
    if (window == NULL)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "no memory for a window object");
    *window = (struct ch3rma_host_window){.handle = MPI_WIN_NULL,
                                          .group = MPI_GROUP_NULL,
                                          .errors_abort = true,
                                          .base = params->base,
                                          .size = given->size,
                                          .unit = (int)given->unit,
                                          .flavor = flavors[given->flavor],
                                          .model = MPI_WIN_UNIFIED};
    if (given->unit > INT_MAX)
        return CH3RMA_FAIL(CH3RMA_DECLINED, "a displacement unit is at most %d", INT_MAX);
    ch3rma_info_start(window, given->info);
    params->hints = window->hints;
    const ch3rma_status status = prove_host_memory(given);
    return status != CH3RMA_OK ? status : make_handle(window, given->comm);
}

/* Collective, under the host lock. */
static ch3rma_status create_in_engine(struct ch3rma_window_params *params, void **memory)
{
    struct ch3rma_host_window *window = params->host;
    struct ch3rma_window *engine = NULL;
    const bool listed =
        params->prepared == CH3RMA_OK &&
        ch3rma_map_add(&windows, &window->entry, CH3RMA_HANDLE_BITS(window->handle));
    if (params->prepared == CH3RMA_OK && !listed)
        params->prepared = CH3RMA_FAIL(CH3RMA_DECLINED, "no memory for the table of windows");
    unpublished += listed;
    const ch3rma_status status = ch3rma_window_create(params, &engine, memory);
    if (status != CH3RMA_OK || !listed) {
        if (listed)
            unlist(window);
        return status != CH3RMA_OK ? status : params->prepared;
    }
    window->engine = engine;
    ch3rma_window_publish(window->handle, engine);
    unpublished -= ch3rma_is_published(window->handle);
    /* A type that is reused is committed already, which would hide that error. */
    if (ch3rma_settings.checks != CH3RMA_CHECKS_STRICT)
        ch3rma_type_reuse_start();
    return CH3RMA_OK;
}

static int create_on(struct ch3rma_host_comm *comm, const struct arguments *given)
{
    struct ch3rma_window_params params = {.comm = comm,
                                          .flavor = given->flavor,
                                          .base = is_allocated(given) ? NULL : given->base,
                                          .size = (uint64_t)given->size,
                                          .displacement_unit = (uint32_t)given->unit,
                                          .errors_abort = ch3rma_comm_errors_abort(given->comm),
                                          .is_for_host = ch3rma_info_declines(given->info)};
    int error = PMPI_Comm_rank(given->comm, &params.rank);
    if (error || (error = PMPI_Comm_size(given->comm, &params.ranks)))
        return error;
    void *memory = NULL;
    params.prepared = prepare(&params, given);
    ch3rma_enter();
    const ch3rma_status status = ch3rma_leave(create_in_engine(&params, &memory));
    struct ch3rma_host_window *window = params.host;
    if (status != CH3RMA_OK) {
        if (window != NULL && window->handle != MPI_WIN_NULL)
            (void)ch3rma_next.Win_free(&window->handle); /* nothing has used it */
        if (window != NULL)
            release(window);
        return status == CH3RMA_DECLINED
                   ? LEFT_TO_HOST
                   : ch3rma_raise_on_comm(given->comm, ch3rma_error_class(status), given->call);
    }
    if (is_allocated(given))
        *(void **)given->base = window->base = memory;
    /* Between nodes, the host's barrier may be the switch's, and far faster than its MPI_Ibarrier.
     */
    else if (params.ranks > 1 && strcmp(ch3rma_window_transport(window->engine), "shm") == 0)
        ch3rma_comm_serve_in_barrier(comm);
    *given->win = window->handle;
    return MPI_SUCCESS;
}

/* For a reason that all ranks see without a collective. */
static int decline(const struct arguments *given, const char *reason)
{
    static atomic_flag announced = ATOMIC_FLAG_INIT;
    int rank = -1;
    (void)ch3rma_settings_load(false);
    if (!ch3rma_settings.enable || ch3rma_info_declines(given->info))
        return LEFT_TO_HOST;
    if (ch3rma_settings.require) {
        ch3rma_explain("CH3RMA_REQUIRE forbids falling back to the host: %s", reason);
        return ch3rma_raise_on_comm(given->comm, MPI_ERR_OTHER, given->call);
    }
    if (PMPI_Comm_rank(given->comm, &rank) == MPI_SUCCESS && rank == 0 &&
        !atomic_flag_test_and_set(&announced))
        ch3rma_say("falling back to the host: %s", reason);
    return LEFT_TO_HOST;
}

/* Wrong arguments are the host's to answer. */
static int create(struct arguments given)
{
    int is_inter = 0;
    if (ch3rma_process.disabled || given.comm == MPI_COMM_NULL || given.win == NULL ||
        given.size < 0 || given.unit <= 0 || (is_allocated(&given) && given.base == NULL))
        return LEFT_TO_HOST;
    int error = PMPI_Comm_test_inter(given.comm, &is_inter);
    if (error || is_inter)
        return error ? error : LEFT_TO_HOST;
    if (!ch3rma_process.running)
        return decline(&given, "the program has not called MPI_Init");
    struct ch3rma_host_comm *comm = NULL;
    error = ch3rma_comm_look_up(given.comm, &comm);
    if (error)
        return error;
    return comm->joins_jobs ? decline(&given, "the communicator joins several jobs")
                            : create_on(comm, &given);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types */
#define CREATING_CALL(name, unit_type)                                                             \
    CH3RMA_ENTRY int MPI_##name(void *base, MPI_Aint size, unit_type unit, MPI_Info info,          \
                                MPI_Comm comm, MPI_Win *win)                                       \
    {                                                                                              \
        const int error = create((struct arguments){"MPI_" #name, CH3RMA_FLAVOR_CREATE, base,      \
                                                    size, unit, info, comm, win});                 \
        return error != LEFT_TO_HOST ? error                                                       \
                                     : ch3rma_next.name(base, size, unit, info, comm, win);        \
    }

#define ALLOCATING_CALL(name, unit_type, flavor)                                                   \
    CH3RMA_ENTRY int MPI_##name(MPI_Aint size, unit_type unit, MPI_Info info, MPI_Comm comm,       \
                                void *base, MPI_Win *win)                                          \
    {                                                                                              \
        const int error =                                                                          \
            create((struct arguments){"MPI_" #name, flavor, base, size, unit, info, comm, win});   \
        return error != LEFT_TO_HOST ? error                                                       \
                                     : ch3rma_next.name(size, unit, info, comm, base, win);        \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

CREATING_CALL(Win_create, int)
ALLOCATING_CALL(Win_allocate, int, CH3RMA_FLAVOR_ALLOCATE)
ALLOCATING_CALL(Win_allocate_shared, int, CH3RMA_FLAVOR_SHARED)

#if MPI_VERSION >= 4
CREATING_CALL(Win_create_c, MPI_Aint)
ALLOCATING_CALL(Win_allocate_c, MPI_Aint, CH3RMA_FLAVOR_ALLOCATE)
ALLOCATING_CALL(Win_allocate_shared_c, MPI_Aint, CH3RMA_FLAVOR_SHARED)
#endif

CH3RMA_ENTRY int MPI_Win_create_dynamic(MPI_Info info, MPI_Comm comm, MPI_Win *win)
{
    const int error = create((struct arguments){"MPI_Win_create_dynamic", CH3RMA_FLAVOR_DYNAMIC,
                                                MPI_BOTTOM, 0, 1, info, comm, win});
    return error != LEFT_TO_HOST ? error : ch3rma_next.Win_create_dynamic(info, comm, win);
}
