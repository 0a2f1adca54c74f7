/* A generated program: windows, and one list of steps for all ranks. The list's order is a valid
 * execution, which the model follows; each rank runs its own steps in that order. */
#ifndef CH3RMA_CHECKER_PROGRAM_H
#define CH3RMA_CHECKER_PROGRAM_H

#include "shape.h"

#include <stdint.h>

enum { MAX_RANKS = 4, MAX_WINDOWS = 3, STRANDS = 2, EVERY_RANK = -1 };

enum flavor { ALLOCATE, CREATE, DYNAMIC, SHARED };

/* Where memory comes from. The last three put new pages at an address that was used before. */
enum housing { HEAP, ALLOC_MEM, UNMAPPED_AND_MAPPED, MAPPED_OVER, DISCARDED };

/* Ranks are those of the window's communicator, which differs from window to window. */
struct window_plan {
    enum flavor flavor;
    bool unordered;  /* accumulate_ordering is "none" */
    bool scattered;  /* alloc_shared_noncontig */
    int granularity; /* mpi_accumulate_granularity, or 0 */
    struct part {
        int bytes, unit;
        enum housing housing;
        const char *initial;
        char *model; /* once the program is generated, what the window must hold at its end */
    } parts[MAX_RANKS];
};

enum call { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP };

struct transfer {
    enum call call;
    enum op op;
    int target, anchor;
    const struct shape *at_source, *at_result, *at_target; /* NULL where the call has none */
    const char *data, *compare, *wanted;                   /* packed */
    enum housing housing;
    bool by_request, from_bottom;
    struct flight *flight; /* the runner's, from the call until local completion */
};

/* Loads or stores by a window's owner. */
struct patch {
    int offset, bytes;
    const char *data;
};

/* 64-bit words that ranks race to raise, all by one at a time. */
struct ledger {
    int target, offset, words;
    const char *initial;
    int raises; /* by all ranks together */
};

enum visit { READ_SHARED, READ_UNDER_LOCK_ALL, READ_EXCLUSIVE, READ_AND_RAISE, RAISE, VISITS };

enum action {
    ISSUE,
    RETIRE, /* a transfer is locally complete, or its request is waited for */
    LOAD,
    STORE,
    FENCE,
    POST,
    START,
    COMPLETE,
    WAIT,
    LOCK,
    UNLOCK,
    FLUSH,
    FLUSH_LOCAL,
    SYNC,
    SEND,
    RECEIVE,
    BARRIER,
    REATTACH,
    FORK,          /* the next `count` steps run in one thread for each strand */
    VISIT_LEDGER,  /* `count` whole lock epochs */
    DRAW_TICKETS,  /* `count` atomic raises */
    CHECK_TICKETS, /* collective */
    ACTIONS
};

struct step {
    enum action action;
    int window, rank, strand;
    bool glued; /* no step of another window may come between the previous step and this one */
    int peer;   /* EVERY_RANK for the _all form of a call */
    int assertions;
    unsigned group; /* a set of ranks */
    bool exclusive, polling;
    int count;
    enum visit visit;
    enum call call;
    struct transfer *transfer;
    struct patch patch;
    const struct ledger *ledger;
};

struct steps {
    struct step *list;
    int count, capacity;
};

struct job {
    int ranks;
    bool threads;  /* MPI_THREAD_MULTIPLE */
    bool one_node; /* so shared windows are possible */
    bool stock;    /* the windows must be the host's, not the engine's */
};

struct program {
    int window_count;
    struct window_plan windows[MAX_WINDOWS];
    bool thread_per_window;
    struct steps steps;
};

/* Valid until the next call. */
const struct program *generate(const struct job *job, uint64_t seed);

void print_program(const struct job *job, const struct program *program);

#endif
