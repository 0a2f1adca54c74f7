/* A window: what this rank knows of each target, and the epochs that it has open.
 *
 * All is under the host lock, but the fast path reads the fields marked "unlocked" without it. They
 * are constant while an epoch lets it in, or are written with CH3RMA_WRITE_ONCE. */
#ifndef CH3RMA_RMA_WINDOW_H
#define CH3RMA_RMA_WINDOW_H

#include "ch3/rma/comm.h"
#include "report/tally.h"
#include "util/bias.h"
#include "util/rank_map.h"
#include "winlist/winlist.h"

/* Where a target's memory is. */
enum ch3rma_locality {
    CH3RMA_TARGET_UNKNOWN, /* on another node, so this entry is not its own */
    CH3RMA_TARGET_MAPPED,
    CH3RMA_TARGET_OWN_REGIONS, /* this rank, in a dynamic window */
    CH3RMA_TARGET_PRIVATE,     /* on this node, but not mapped */
    CH3RMA_TARGET_REMOTE,
};

enum ch3rma_lock_state {
    CH3RMA_UNLOCKED,
    CH3RMA_LOCK_HELD,
    CH3RMA_LOCK_UNCHECKED, /* nothing to release: MPI_MODE_NOCHECK, or released already */
    CH3RMA_LOCK_PENDING,   /* asked for by the program, and not held yet */
    CH3RMA_LOCK_FAILED,
};

struct ch3rma_queued_op;

struct ch3rma_target {
    /* Unlocked. */
    uint64_t address; /* of its memory: here if mapped, otherwise there */
    uint64_t size;
    struct ch3rma_control *control; /* on this node only */
    uint32_t unit;
    uint8_t locality;
    bool open;            /* operations may start, in a lock or PSCW epoch */
    uint16_t view;        /* the one of its pages that was used last */
    uint32_t last_issued; /* the low half of its endpoint's count at our last operation, or 0 if
                             that is flushed */

    uint8_t lock;
    bool exclusive : 1;
    bool started : 1;  /* it is in the group of MPI_Win_start */
    bool draining : 1; /* some thread is starting its queued operations */
    /* Post and complete take turns, so the low byte of each flag's next value is enough. */
    uint8_t posts_expected;
    uint8_t completions_expected;
    uint32_t number;        /* its own for the window */
    int32_t next_unflushed; /* a rank plus 1, or CH3RMA_LIST_END; 0 if it is not on that list */
};

_Static_assert(sizeof(struct ch3rma_target) <= 48, "128 of them and a little more take two pages");

/* Made at a rank's first use, if it is on another node. */
struct ch3rma_remote_target {
    struct ch3rma_target target;
    struct ch3rma_queued_op *newest_queued;
    struct ch3rma_peer_flags *flags; /* from the first PSCW epoch with it */
    bool knows_our_flags;
    bool in_gate; /* for its exclusive lock */
    bool has_rail_keys;
    struct ch3rma_rail_keys rail_keys;
};

enum { CH3RMA_LIST_END = -1, CH3RMA_MOST_BARRIER_ROUNDS = 20 };

/* A window that spans nodes has a table, once a node, with one of these for each rank. RDMA reaches
 * its memory or, in a dynamic window, its flags. */
struct ch3rma_table_row {
    uint64_t address;
    uint32_t key;
    uint32_t number : 31;
    uint32_t pinned : 1;
};

/* One for each rank follows the rows. Unless they differ, they stay a hole in the table's file. */
struct ch3rma_shape {
    uint64_t size;
    uint32_t unit;
};

enum ch3rma_access_epoch {
    CH3RMA_EPOCH_NONE,
    CH3RMA_EPOCH_FENCE, /* any other kind may follow it without a further fence */
    CH3RMA_EPOCH_LOCKS,
    CH3RMA_EPOCH_LOCK_ALL,
    CH3RMA_EPOCH_PSCW,
};

struct ch3rma_group {
    int *ranks;
    int count;
    int capacity;
};

enum ch3rma_burst_state {
    CH3RMA_BURST_NONE,
    CH3RMA_BURST_COUNTED, /* it is long enough, so what matters now is whether a flush ends it */
    CH3RMA_BURST_COUNTING,
    CH3RMA_BURST_BATCHING,
};

/* The small accumulates since the last flush (op_batch.h). */
struct ch3rma_burst {
    uint8_t state;          /* unlocked */
    bool repeats;           /* the last one was long and scattered, and a flush ended it */
    bool left_behind, lost; /* some were applied late, or never; under the batch's lock */
    uint32_t length;        /* while batching, under the batch's lock */
    uint32_t scattered;
    uint64_t last_address;
};

struct ch3rma_key_cache;

struct ch3rma_window {
    /* Unlocked. */
    /* By rank. The entries of other nodes' ranks stay zero, and take no memory. */
    struct ch3rma_target *targets;
    struct ch3rma_tally *tally; /* NULL unless a report is wanted */
    unsigned fast_ranks;        /* how many the fast path serves: all or none */
    bool open_to_all;
    enum ch3rma_flavor flavor;
    enum ch3rma_access_epoch access;
    int32_t first_unflushed; /* of the targets whose endpoints may hold our operations */
    int pending_locks;
    struct ch3rma_burst burst;

    struct ch3rma_comm *comm;
    /* In a threaded job, the one thread that locks and unlocks may do so without the host lock. */
    struct ch3rma_bias locker;
    int locks; /* targets that are not UNLOCKED */
    bool all_unchecked;
    bool all_by_target, all_was_starved; /* sync_lock_all.c: in this epoch, and in the last one */
    int nested_passes;                   /* through a closing gate, while it held another lock */
    int flushers; /* threads that are walking the list of unflushed targets */
    int queued_ops;
    /* For each neighbour, the newest of a circular list; NULL until needed. */
    struct ch3rma_queued_op **queues;
    uint64_t next_gate_wake;

    bool exposing;
    int completions_seen;  /* how far MPI_Win_test got through the group */
    uint64_t tested_since; /* when it first found this epoch unfinished, or 0 */
    struct ch3rma_group access_group;
    struct ch3rma_group exposure_group;

    uint64_t barriers;
    uint32_t barrier_rounds_left;
    bool barrier_signalled; /* in this round */

    bool needs_agent;        /* some rank is not mapped by all */
    bool shares;             /* its ranks' own pages may be shared */
    bool shows_neighbours;   /* the program has addresses in its neighbours' memory */
    uint64_t contiguous_end; /* of a contiguous shared window's memory, or 0 */
    uint64_t accumulate_chunk;
    bool unordered;                       /* its accumulates need keep no order */
    bool nic_atomics, promises_plain_ops; /* op_nic.h */

    /* If it spans nodes. */
    struct ch3rma_rank_map remote_targets;
    struct ch3rma_table_row *table; /* only its node's leader writes it, at creation */
    bool uniform;                   /* all ranks have this one's size and unit */
    /* Of the rank that this one signals in each round; the address is 0 if they are not pinned. */
    struct ch3rma_remote_address barrier_flags[CH3RMA_MOST_BARRIER_ROUNDS];
    struct ch3rma_remote_address own_flags;
    struct ch3rma_key_cache *keys;

    struct ch3rma_host_window *host;
    struct ch3rma_exposure exposure;
    struct ch3rma_faults faults;

    /* Of this rank's own pages: win_share.h. */
    bool has_asked_to_share;
    uint64_t least_share_price;
};

static inline bool ch3rma_in_passive_epoch(const struct ch3rma_window *window)
{
    const enum ch3rma_access_epoch access = CH3RMA_READ_ONCE(window->access);
    return access == CH3RMA_EPOCH_LOCKS || access == CH3RMA_EPOCH_LOCK_ALL;
}

static inline void ch3rma_set_access(struct ch3rma_window *window, enum ch3rma_access_epoch access)
{
    CH3RMA_WRITE_ONCE(window->access, access);
    CH3RMA_WRITE_ONCE(window->open_to_all,
                      access == CH3RMA_EPOCH_FENCE || access == CH3RMA_EPOCH_LOCK_ALL);
}

/* The target, or NULL for any rank that must take the longer way. */
CH3RMA_INLINE struct ch3rma_target *ch3rma_fast_target(const struct ch3rma_window *window, int rank)
{
    if (CH3RMA_UNLIKELY((unsigned)rank >= window->fast_ranks))
        return NULL;
    struct ch3rma_target *target = &window->targets[(unsigned)rank];
    if (target == NULL)
        __builtin_unreachable(); /* spares the callers a second test */
    return target;
}

/* For a rank on another node. NULL unless it is prepared. */
static inline struct ch3rma_remote_target *ch3rma_remote_of(const struct ch3rma_window *window,
                                                            int rank)
{
    return ch3rma_rank_map_find(&window->remote_targets, rank);
}

/* For any rank of the window. Until one on another node is prepared, its target is all zero. */
static inline struct ch3rma_target *ch3rma_target_of(const struct ch3rma_window *window, int rank)
{
    struct ch3rma_target *target = &window->targets[rank];
    struct ch3rma_remote_target *remote = CH3RMA_LIKELY(target->locality != CH3RMA_TARGET_UNKNOWN)
                                              ? NULL
                                              : ch3rma_remote_of(window, rank);
    return remote == NULL ? target : &remote->target;
}

static inline struct ch3rma_shape *ch3rma_shapes_of(const struct ch3rma_window *window)
{
    return (void *)(window->table + window->comm->size);
}

static inline struct ch3rma_gate *ch3rma_gate_of(const struct ch3rma_window *window)
{
    return &window->exposure.node.controls[0]->gate;
}

static inline bool ch3rma_is_mapped(const struct ch3rma_target *target)
{
    return CH3RMA_READ_ONCE(target->locality) == CH3RMA_TARGET_MAPPED;
}

/* Whether nothing of this window is on its way through the target's endpoint. */
static inline bool ch3rma_is_flushed(const struct ch3rma_target *target)
{
    return CH3RMA_READ_ONCE(target->last_issued) == 0;
}

static inline bool ch3rma_has_endpoint(const struct ch3rma_target *target)
{
    return target->locality >= CH3RMA_TARGET_PRIVATE;
}

static inline struct ch3rma_ep *ch3rma_ep_of(const struct ch3rma_window *window, int rank)
{
    return window->comm->endpoints[rank];
}

static inline struct ch3rma_window *ch3rma_window_after(const struct ch3rma_window *window)
{
    char *next = (char *)ch3rma_winlist_next(window == NULL ? NULL : &window->exposure);
    return next == NULL ? NULL : (void *)(next - offsetof(struct ch3rma_window, exposure));
}

/* ---- Targets and epochs (win_query.c) ---- */

ch3rma_status ch3rma_target_look_up(struct ch3rma_window *window, int rank);

/* Checks the rank, and makes sure that its entry and its endpoint exist. */
static inline ch3rma_status ch3rma_target_prepare(struct ch3rma_window *window, int rank)
{
    if ((unsigned)rank < (unsigned)window->comm->size &&
        ch3rma_target_of(window, rank)->locality != CH3RMA_TARGET_UNKNOWN)
        return CH3RMA_OK;
    return ch3rma_target_look_up(window, rank);
}

unsigned ch3rma_count_fast_ranks(const struct ch3rma_window *window);

/* An error unless this rank has no access epoch open, other than what a fence leaves. */
ch3rma_status ch3rma_require_no_access(const struct ch3rma_window *window);

/* The same, and no exposure epoch either. */
ch3rma_status ch3rma_require_no_epoch(const struct ch3rma_window *window);

/* Whether CH3RMA_CHECKS and the window's error handler let erroneous calls through. */
bool ch3rma_is_tolerant(const struct ch3rma_window *window);

/* ---- Closing (win_free.c) ---- */

/* Local: releases all that it holds but its communicator, however far its creation got. */
void ch3rma_window_destroy(struct ch3rma_window *window, bool keep_memory);

/* For the windows that the program did not free. The first is collective. If a peer is lost it may
 * end before other ranks have, so a collective of the host's must come before the second closes
 * them. */
void ch3rma_windows_quiesce(void);
void ch3rma_windows_sweep(void);

#endif
