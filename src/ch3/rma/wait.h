/* The one way in which a window waits for another rank. */
#ifndef CH3RMA_RMA_WAIT_H
#define CH3RMA_RMA_WAIT_H

#include "ch3/rma/window.h"
#include "util/stall.h"

/* Set the first members, and leave the rest zero. */
struct ch3rma_old_wait {
    struct ch3rma_window *window;
    enum ch3rma_sync_kind kind;
    const char *what;         /* as in "rank 3's post" */
    int rank;                 /* its target must be prepared */
    struct ch3rma_link *link; /* instead of the rank, where that is not known */
    /* For an answer that the peer's agent gives at once: keeps the host, and so other threads,
     * out. Otherwise they may change the window's state during any round. */
    bool brief;
    uint8_t lock_flags; /* of the request for a remote lock */

    uint64_t round;
    struct ch3rma_stall stall;
    uint64_t last_round;
    uint64_t next_life_check;
    uint64_t lock_state; /* at the last check */
    ch3rma_status failure;
};

/* Call it while the condition does not hold. It serves the agent, the links and the host, yields,
 * reports a stall, and fails if the peer is dead. */
ch3rma_status ch3rma_old_wait_round(struct ch3rma_old_wait *wait);

/* The parts of a round: the links and the agent, and all that needs the clock (watch.c). */
void ch3rma_wait_serve(bool timed);
void ch3rma_wait_watch(struct ch3rma_old_wait *wait);

/* Until the ticket is reached. */
ch3rma_status ch3rma_wait_for(struct ch3rma_old_wait *wait, const struct ch3rma_ticket *ticket);

/* A program that polls with flush, unlock, sync or test is waiting too. Each such call spends
 * credit, and when that is gone takes a breath: one round of a wait. */
extern int ch3rma_polling_credit;
void ch3rma_breathe(void);

/* A shortcut on mapped memory spends 1. One that waits for a neighbour serves the agent itself. */
enum { CH3RMA_DRAIN_POLL = 4, CH3RMA_SLOW_POLL = 32 };

static inline void ch3rma_count_poll(void)
{
    ch3rma_polling_credit -= CH3RMA_SLOW_POLL;
    if (ch3rma_polling_credit <= 0)
        ch3rma_breathe();
}

#endif
