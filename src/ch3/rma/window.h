/* A window: what this rank knows of each target, and the epochs that it has open. */
#ifndef CH3RMA_RMA_WINDOW_H
#define CH3RMA_RMA_WINDOW_H

#include "agent/exposure.h"
#include "ch3/rma/tally.h"
#include "ch3/rma/team.h"

enum ch3rma_reach {
    CH3RMA_REACH_UNKNOWN, /* on another node, and not looked up yet */
    CH3RMA_REACH_MAPPED,
    CH3RMA_REACH_OWN_REGIONS, /* this rank, in a dynamic window */
    CH3RMA_REACH_PRIVATE,
    CH3RMA_REACH_REMOTE,
};

enum ch3rma_lock_state {
    CH3RMA_UNLOCKED,
    CH3RMA_LOCK_HELD,
    CH3RMA_LOCK_UNCHECKED, /* MPI_MODE_NOCHECK */
    CH3RMA_LOCK_PUT_OFF,   /* remote: it will travel with the epoch's operations */
    CH3RMA_LOCK_AWAITED,   /* some thread is waiting for it */
};

/* All zero until first use, so that the pages for untouched ranks cost nothing. */
struct ch3rma_target {
    uint64_t address; /* of its memory: here if mapped, otherwise there */
    uint64_t size;
    struct ch3rma_control *control; /* on this node only */
    uint32_t unit;
    uint32_t exposure;
    uint8_t reach;
    bool open; /* operations may go ahead, in a lock or PSCW epoch */
    uint8_t lock;
    bool exclusive;
    bool started;  /* it is in the group of MPI_Win_start */
    bool deferred; /* operations are queued for it */
    /* Post and complete take turns, so the low byte of each flag's next value is enough. */
    uint8_t posts_expected;
    uint8_t completions_expected;
};

/* What each rank tells the others at creation. */
struct ch3rma_window_row {
    uint64_t address;
    uint64_t size;
    uint64_t heap_offset; /* 0 if the memory is private */
    uint64_t control_offset;
    uint64_t table_offset;
    uint64_t flags_address;
    uint32_t unit;
    uint32_t exposure;
    uint32_t key;
    uint32_t flags_key;
    bool pinned;
    bool flags_pinned;
    bool noncontiguous;
    bool failed;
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

struct ch3rma_deferred;
struct ch3rma_key_cache;

struct ch3rma_deferred_queue {
    struct ch3rma_deferred *first;
    struct ch3rma_deferred *last;
    int count;
};

struct ch3rma_window {
    struct ch3rma_target *targets;
    unsigned quick_ranks; /* how many ranks quick.h serves: none while a tally is kept */
    bool open_to_all;
    enum ch3rma_access_epoch access;
    int locks;         /* targets that are not UNLOCKED */
    int pending_locks; /* of those, PUT_OFF or AWAITED */
    bool all_unchecked;

    struct ch3rma_team *team;
    enum ch3rma_flavor flavor;
    bool relayed; /* some rank is not mapped by all */
    struct ch3rma_fault fault;
    struct ch3rma_deferred_queue deferred;

    bool exposing;
    int completions_seen;  /* how far MPI_Win_test got through the group */
    uint64_t tested_since; /* when it first found this epoch unfinished, or 0 */
    struct ch3rma_group access_group;
    struct ch3rma_group exposure_group;

    uint64_t barriers;
    uint32_t barrier_rounds_left;
    bool barrier_signalled; /* in this round */

    uint64_t accumulate_chunk;
    struct ch3rma_exposure exposure;
    struct ch3rma_table rows; /* if it spans nodes */
    struct ch3rma_key_cache *keys;
    struct ch3rma_tally *tally; /* NULL unless a report is wanted */
    struct ch3rma_host_window *host;
};

static inline bool ch3rma_in_passive_epoch(const struct ch3rma_window *window)
{
    return window->access == CH3RMA_EPOCH_LOCKS || window->access == CH3RMA_EPOCH_LOCK_ALL;
}

/* How much of an accumulate of `bytes` is applied under one hold of the accumulate lock. */
static inline uint64_t ch3rma_chunk_for(const struct ch3rma_window *window,
                                        enum ch3rma_element element, uint64_t bytes)
{
    const uint64_t unit = ch3rma_element_bytes[element];
    const uint64_t chunk = window->accumulate_chunk;
    return bytes <= chunk ? bytes : (chunk + unit - 1) / unit * unit;
}

static inline bool ch3rma_has_link(const struct ch3rma_target *target)
{
    return target->reach >= CH3RMA_REACH_PRIVATE;
}

static inline struct ch3rma_link *ch3rma_link_of(const struct ch3rma_window *window, int rank)
{
    return window->team->links[rank];
}

static inline const struct ch3rma_window_row *ch3rma_row_of(const struct ch3rma_window *window,
                                                            int rank)
{
    return (const struct ch3rma_window_row *)window->rows.rows + rank;
}

static inline struct ch3rma_addressee ch3rma_addressee_of(struct ch3rma_window *window, int rank)
{
    const struct ch3rma_target *target = &window->targets[rank];
    const bool lists_regions = window->exposure.dynamic && target->control != NULL;
    return (struct ch3rma_addressee){
        .header = {.exposure = target->exposure, .origin = (uint32_t)window->team->rank},
        .rank = rank,
        .regions = lists_regions ? &target->control->regions : NULL,
        .fault = &window->fault};
}

void ch3rma_target_describe(struct ch3rma_target *target, const struct ch3rma_window_row *row,
                            enum ch3rma_reach reach);
ch3rma_status ch3rma_target_look_up(struct ch3rma_window *window, int rank);

/* Checks the rank, and makes sure that its entry and its link exist. */
static inline ch3rma_status ch3rma_target_prepare(struct ch3rma_window *window, int rank)
{
    if ((unsigned)rank < (unsigned)window->team->size &&
        window->targets[rank].reach != CH3RMA_REACH_UNKNOWN)
        return CH3RMA_OK;
    return ch3rma_target_look_up(window, rank);
}

/* An error unless this rank has no access epoch open, other than what a fence leaves. */
ch3rma_status ch3rma_require_no_access(const struct ch3rma_window *window);

/* The same, and no exposure epoch either. */
ch3rma_status ch3rma_require_no_epoch(const struct ch3rma_window *window);

static inline void ch3rma_set_access(struct ch3rma_window *window, enum ch3rma_access_epoch access)
{
    window->access = access;
    window->open_to_all = access == CH3RMA_EPOCH_FENCE || access == CH3RMA_EPOCH_LOCK_ALL;
}

/* Local: releases all that it holds, however far its creation got. */
void ch3rma_window_destroy(struct ch3rma_window *window);

/* Collective: closes the windows that the program did not free. */
void ch3rma_windows_sweep(void (*forget)(struct ch3rma_host_window *));

#endif
