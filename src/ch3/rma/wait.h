/* A window's wait for another rank: the common wait loop, which here also keeps its time for the
 * report, tells of a stall, and looks for dead peers. */
#ifndef CH3RMA_RMA_WAIT_H
#define CH3RMA_RMA_WAIT_H

#include "ch3/rma/window.h"

struct ch3rma_peer_wait {
    struct ch3rma_wait loop;
    struct ch3rma_window *window;
    enum ch3rma_sync_kind kind;
    int rank;         /* it must have its endpoint, and for a lock its target */
    const char *what; /* as in "rank 3's post" */
    bool at_gate;     /* and so not for `rank`, but for whoever keeps the gate from opening */

    ch3rma_status failure;
    uint64_t watched_at;
    uint64_t next_life_check;
    uint64_t lock_state; /* at the last check */
};

static inline struct ch3rma_peer_wait ch3rma_peer_wait(struct ch3rma_window *window,
                                                       enum ch3rma_sync_kind kind, const char *what,
                                                       int rank)
{
    /* Member by member: most waits are over before a compiler's way of clearing this has started.
     */
    struct ch3rma_peer_wait wait;
    wait.loop = (struct ch3rma_wait){.scope = CH3RMA_WAIT_IN_SYNC};
    wait.window = window;
    wait.kind = kind;
    wait.rank = rank;
    wait.what = what;
    wait.at_gate = false;
    wait.failure = CH3RMA_OK;
    wait.watched_at = wait.next_life_check = wait.lock_state = 0;
    return wait;
}

/* Call it while the condition does not hold. It fails if the peer is dead. */
ch3rma_status ch3rma_peer_wait_round(struct ch3rma_peer_wait *wait);

#endif
