/* The values that pass between an adapter and the engine. */
#ifndef CH3RMA_API_TYPES_H
#define CH3RMA_API_TYPES_H

#include "config/promise.h"
#include "layout/layout.h"

/* The engine's. */
struct ch3rma_request;
struct ch3rma_window;

/* The adapter's. */
struct ch3rma_host_comm;
struct ch3rma_host_request;
struct ch3rma_host_window;

struct ch3rma_job {
    int rank, size; /* in MPI_COMM_WORLD */
    int node;       /* the host's number for this node */
    int node_rank, node_size;
    bool threaded;        /* several threads may call MPI at once */
    bool host_uses_cma;   /* for its own messages */
    bool adds_bytes;      /* the host allows arithmetic on MPI_BYTE, whose element is then UINT8 */
    const char *fallback; /* what messages call the host's own one-sided code */
};

enum ch3rma_flavor {
    CH3RMA_FLAVOR_CREATE,
    CH3RMA_FLAVOR_ALLOCATE,
    CH3RMA_FLAVOR_SHARED,
    CH3RMA_FLAVOR_DYNAMIC,
};

/* The hints that change what the engine does. */
struct ch3rma_hints {
    bool noncontiguous; /* alloc_shared_noncontig */
    bool same_size;
    bool unordered;                  /* accumulate_ordering is none */
    uint64_t alignment;              /* mpi_minimum_memory_alignment: a power of two, or 0 */
    uint64_t accumulate_granularity; /* bytes, or 0 */
    struct ch3rma_promise promise;   /* counts only at creation */
};

struct ch3rma_window_params {
    struct ch3rma_host_comm *comm; /* the application's; used during the creation only */
    int rank, ranks;
    enum ch3rma_flavor flavor;
    void *base; /* for CREATE */
    uint64_t size;
    uint32_t displacement_unit;
    struct ch3rma_hints hints;
    bool errors_abort; /* the communicator's error handler ends the job */
    bool is_for_host;  /* by the program's wish; if any rank says so, all decline it silently */
    struct ch3rma_host_window *host;
    ch3rma_status prepared; /* if not OK, the adapter's own failure, which fails all ranks */
};

enum ch3rma_kind {
    CH3RMA_PUT,
    CH3RMA_GET,
    CH3RMA_ACCUMULATE,
    CH3RMA_GET_ACCUMULATE, /* and MPI_Fetch_and_op */
    CH3RMA_COMPARE_AND_SWAP,
    CH3RMA_KINDS
};

/* One communication call. It is contiguous if its target has no layout: then each of its buffers
 * is `bytes` of `element`s at its base. Otherwise the engine derives those two from the layouts,
 * and holds the layouts for as long as it needs them. */
struct ch3rma_operation {
    enum ch3rma_kind kind;
    enum ch3rma_op op; /* REPLACE unless it is an accumulate */
    enum ch3rma_element element;
    int rank;
    int64_t displacement;
    uint64_t bytes;
    struct ch3rma_buffer source; /* unused by GET and with NO_OP */
    struct ch3rma_buffer result; /* the origin buffer of a GET too */
    struct ch3rma_buffer target; /* the engine fills in its base */
    const void *compare;
    /* NULL, or where the application wants its request. The engine leaves that alone if the
     * operation is locally complete on return. */
    void *request;

    /* The engine's own: leave them zero. */
    bool past_end; /* it leaves the target's window, so only the target can check it */
    bool by_nic;   /* its elements are of the kind that gets the NIC's atomics */
    struct ch3rma_request *pending;
};

enum ch3rma_assertion {
    CH3RMA_MODE_NOCHECK = 1,
    CH3RMA_MODE_NOSUCCEED = 2,
};

enum { CH3RMA_ALL_RANKS = -1 };

/* How far a flush takes the operations before it. */
enum ch3rma_level {
    CH3RMA_LEVEL_LOCAL,   /* buffers are free, and what was fetched has arrived */
    CH3RMA_LEVEL_APPLIED, /* and the target has applied every active message */
    CH3RMA_LEVEL_VISIBLE, /* and RDMA writes are visible too */
};

/* Erroneous calls that CH3RMA_CHECKS may let through. */
enum ch3rma_violation {
    CH3RMA_VIOLATION_UNATTACHED,
    CH3RMA_VIOLATION_ATTACH,
    CH3RMA_VIOLATION_ELEMENTS,
    CH3RMA_VIOLATION_EMPTY_BUFFER,
    CH3RMA_VIOLATION_EPOCH,
    CH3RMA_VIOLATION_ASSERTION,
    CH3RMA_VIOLATION_PAST_END,
    CH3RMA_VIOLATION_OVERCOMMIT,
    CH3RMA_VIOLATION_PROMISE,
    CH3RMA_VIOLATION_UNRECEIVED,
    CH3RMA_VIOLATIONS
};

#endif
