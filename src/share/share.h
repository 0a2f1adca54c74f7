/* Page sharing: moves pages of the program's own memory onto shared files, so that neighbours can
 * reach them by loads and stores, and moves them back before the program could tell: at a fork, and
 * when it unmaps, remaps or discards any of them. docs/sharing.md has the reasons.
 *
 * A move replaces whatever is mapped at its addresses, and no system call makes that conditional.
 * So beside other threads only exposed pages move, which MPI forbids the program to free.
 *
 * These calls are for the application's threads, under the host lock. */
#ifndef CH3RMA_SHARE_SHARE_H
#define CH3RMA_SHARE_SHARE_H

#include "dreg/span.h"
#include "shm/heap.h"
#include "util/probe.h"

enum ch3rma_refusal {
    CH3RMA_REFUSAL_NONE,
    /* These hold for the process. */
    CH3RMA_REFUSAL_OFF,
    CH3RMA_REFUSAL_NO_USERFAULTFD,
    CH3RMA_REFUSAL_OLD_KERNEL,
    CH3RMA_REFUSAL_LIMITS,
    CH3RMA_REFUSAL_HOST_CMA,
    /* These hold for a range, or for now. */
    CH3RMA_REFUSAL_THREADS,
    CH3RMA_REFUSAL_UNEXPOSED,
    CH3RMA_REFUSAL_NOT_ANONYMOUS,
    CH3RMA_REFUSAL_STACK,
    CH3RMA_REFUSAL_NUMA,
    CH3RMA_REFUSAL_PINNED,
    CH3RMA_REFUSAL_WATCHED,
    CH3RMA_REFUSAL_RESOURCES,
    CH3RMA_REFUSALS
};

static inline bool ch3rma_refusal_lasts(enum ch3rma_refusal refusal)
{
    return refusal != CH3RMA_REFUSAL_NONE && refusal < CH3RMA_REFUSAL_THREADS;
}

/* Completes "pages are not shared, because ...". */
const char *ch3rma_refusal_text(enum ch3rma_refusal refusal);

struct ch3rma_share_counts {
    uint64_t moves_in, bytes_in, moves_out, refusals;
    enum ch3rma_refusal last_refusal;
};

struct ch3rma_share_counts ch3rma_share_counts(void);

/* What a process that started here would meet. THREADS means that only one without threads of its
 * own may share. Needs nothing else of the engine. */
enum ch3rma_refusal ch3rma_share_probe(void);

/* The nanoseconds that it takes to move this much in. */
uint64_t ch3rma_share_cost(uint64_t bytes);

struct ch3rma_share_request {
    const struct ch3rma_heap *heap; /* with this process's segment */
    bool host_uses_cma;
    uint32_t window;          /* its number */
    struct ch3rma_span bytes; /* what is wanted */
    bool has_unexposed_pages; /* among those, with no byte of the window */
    uint64_t address;         /* which of them matter most, if they lie in several mappings */
    uint64_t credit;          /* the nanoseconds that it may cost */
};

/* Shares the pages, as one extent with any that they overlap. If that would cost more than the
 * credit, it does nothing but set `price`; otherwise that is 0. */
enum ch3rma_refusal ch3rma_share(const struct ch3rma_share_request *request, uint64_t *price);

/* ch3rma_probe, for any thread. Pages that are moving do not fail it. */
bool ch3rma_probe_between_moves(uint64_t address, uint64_t length, struct ch3rma_stride blocks,
                                bool writes);

/* Before memory is exposed: makes sure that no extent still stands for what was there before. */
void ch3rma_share_settle(struct ch3rma_span bytes);

/* Moves out what was shared for the window. Pages that a device has pinned meanwhile stay. */
void ch3rma_share_release(uint32_t window);

/* False if ch3rma_share_withdraw would do nothing. It is quick. */
bool ch3rma_share_overlaps(uint32_t window, struct ch3rma_span bytes);

/* For bytes whose pages the window no longer exposes, before the program may free them. If it has
 * other threads, their extents move out now. Returns their size, or else 0. */
uint64_t ch3rma_share_withdraw(uint32_t window, struct ch3rma_span bytes);

/* Before the segment is closed. */
void ch3rma_share_stop(void);

#endif
