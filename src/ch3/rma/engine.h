/* The engine, as an adapter calls it: from inside MPI calls, one thread at a time.
 * A status other than OK comes with a message in ch3rma_explanation(); the adapter puts the name
 * of the MPI call before it. MPI_PROC_NULL never gets here. */
#ifndef CH3RMA_RMA_ENGINE_H
#define CH3RMA_RMA_ENGINE_H

#include "ch3/rma/host.h"
#include "layout/layout.h"

/* ---- The process ---- */

struct ch3rma_job {
    int rank, size; /* in MPI_COMM_WORLD */
    int node;       /* the host's number for this node */
    int node_ranks; /* ranks of the job on it */
};

/* Before anything else; local and cheap. Later calls do nothing. */
void ch3rma_start(const struct ch3rma_job *job);

/* Collective, while MPI still works: closes unfreed windows and prints the report. `world` is
 * NULL if there is no MPI_COMM_WORLD. The engine calls `forget` on each window that it closes. */
void ch3rma_finish(struct ch3rma_host_comm *world, void (*forget)(struct ch3rma_host_window *));

/* Local, after the last team is released: ends the threads and closes the device. */
void ch3rma_stop(void);

/* While this is true, the host's progress loop must call ch3rma_progress and must not block. */
extern bool ch3rma_wants_progress;

/* True if it completed a request. */
bool ch3rma_progress(void);

/* Memory that peers on the node can map. NULL means: use the host's. */
void *ch3rma_memory_allocate(size_t bytes, size_t alignment);

/* False if the memory is not the engine's. */
bool ch3rma_memory_free(void *memory);

/* ---- Teams: what the windows of one communicator have in common ---- */

struct ch3rma_team;

struct ch3rma_team_request {
    struct ch3rma_host_comm *comm; /* private to the team, and alive as long as it is */
    int rank, size;
    /* For MPI_Win_allocate_shared, which CH3RMA_TRANSPORT does not affect. Such windows need a
     * team of their own. */
    bool shared;
    const char *obstacle; /* why this rank cannot use the engine, or NULL */
};

/* Collective; all ranks get the same status. DECLINED holds for every window of the communicator,
 * and has been announced. Errors need not hold. */
ch3rma_status ch3rma_team_create(const struct ch3rma_team_request *request,
                                 struct ch3rma_team **made);

/* Local, after its last window. */
void ch3rma_team_release(struct ch3rma_team *team);

/* ---- Windows ---- */

struct ch3rma_window;

enum ch3rma_flavor {
    CH3RMA_FLAVOR_CREATE,
    CH3RMA_FLAVOR_ALLOCATE,
    CH3RMA_FLAVOR_SHARED,
    CH3RMA_FLAVOR_DYNAMIC,
};

/* The standard's hints that change what the engine does. */
struct ch3rma_hints {
    bool noncontiguous;              /* alloc_shared_noncontig */
    uint64_t alignment;              /* mpi_minimum_memory_alignment: a power of two, or 0 */
    uint64_t accumulate_granularity; /* bytes, or 0 */
};

struct ch3rma_window_request {
    enum ch3rma_flavor flavor;
    void *base; /* for CREATE */
    uint64_t size;
    uint64_t displacement_unit;
    struct ch3rma_hints hints;
    struct ch3rma_host_window *host;
    ch3rma_status prepared; /* if not OK, the adapter's own failure, which fails all ranks */
};

/* Collective; all ranks get the same status, which may be DECLINED. */
ch3rma_status ch3rma_window_create(struct ch3rma_team *team,
                                   const struct ch3rma_window_request *request,
                                   struct ch3rma_window **window, void **base);

/* Collective. After an error the window is still there. */
ch3rma_status ch3rma_window_free(struct ch3rma_window *window);

void ch3rma_window_set_hints(struct ch3rma_window *window, const struct ch3rma_hints *hints);

/* "shm", "verbs" or "mixed". */
const char *ch3rma_window_transport(const struct ch3rma_window *window);

/* For any flavor; memory that this rank cannot reach has size 0. A negative rank stands for
 * MPI_PROC_NULL: the first rank that has any. */
ch3rma_status ch3rma_window_query(const struct ch3rma_window *window, int rank, void **base,
                                  uint64_t *size, uint64_t *displacement_unit);

ch3rma_status ch3rma_attach(struct ch3rma_window *window, void *base, uint64_t size);
ch3rma_status ch3rma_detach(struct ch3rma_window *window, const void *base);

/* ---- Operations ---- */

enum ch3rma_kind {
    CH3RMA_PUT,
    CH3RMA_GET,
    CH3RMA_ACCUMULATE,
    CH3RMA_GET_ACCUMULATE, /* and MPI_Fetch_and_op */
    CH3RMA_COMPARE_AND_SWAP,
    CH3RMA_KINDS
};

/* A buffer that the kind does not use is all zero. The engine holds the layouts that it keeps. */
struct ch3rma_operation {
    enum ch3rma_kind kind;
    enum ch3rma_op op; /* REPLACE unless it is an accumulate */
    int rank;
    int64_t displacement;
    struct ch3rma_buffer source; /* unused by GET and with NO_OP */
    struct ch3rma_buffer result; /* the origin buffer of a GET too */
    struct ch3rma_buffer target; /* its base is unused */
    const void *compare;
    /* Or NULL. After OK the engine completes it, perhaps before it returns; otherwise never. */
    struct ch3rma_host_request *request;
};

ch3rma_status ch3rma_issue(struct ch3rma_window *window, const struct ch3rma_operation *operation);

/* ---- Synchronisation ---- */

enum ch3rma_assertion {
    CH3RMA_MODE_NOCHECK = 1,
    CH3RMA_MODE_NOPRECEDE = 2,
    CH3RMA_MODE_NOSUCCEED = 4,
};

enum { CH3RMA_ALL_RANKS = -1 };

ch3rma_status ch3rma_fence(struct ch3rma_window *window, unsigned assertions);

/* The ranks are the window's; a negative one is a process outside it. */
ch3rma_status ch3rma_post(struct ch3rma_window *window, const int *ranks, int count,
                          unsigned assertions);
ch3rma_status ch3rma_start_access(struct ch3rma_window *window, const int *ranks, int count,
                                  unsigned assertions);
ch3rma_status ch3rma_complete(struct ch3rma_window *window);
ch3rma_status ch3rma_wait(struct ch3rma_window *window);
ch3rma_status ch3rma_test(struct ch3rma_window *window, bool *done);

ch3rma_status ch3rma_lock(struct ch3rma_window *window, int rank, bool exclusive,
                          unsigned assertions);
ch3rma_status ch3rma_unlock(struct ch3rma_window *window, int rank);
ch3rma_status ch3rma_lock_all(struct ch3rma_window *window, unsigned assertions);
ch3rma_status ch3rma_unlock_all(struct ch3rma_window *window);

/* The rank may be CH3RMA_ALL_RANKS. */
ch3rma_status ch3rma_flush(struct ch3rma_window *window, int rank);
ch3rma_status ch3rma_flush_local(struct ch3rma_window *window, int rank);
ch3rma_status ch3rma_sync(struct ch3rma_window *window);

#endif
