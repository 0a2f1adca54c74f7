/* MPI_Win_lock. On the node a lock is held on return. A remote one is put off, so that it can
 * travel in one frame with a short epoch's operations and their unlock. */
#ifndef CH3RMA_RMA_LOCK_H
#define CH3RMA_RMA_LOCK_H

#include "ch3/rma/transfer.h"

#include <pthread.h>

/* The latest lock that was put off. Its thread obtains it before it asks for another, so locks are
 * taken in the order of the calls, as programs that avoid deadlock by that order expect. */
struct ch3rma_lock_put_off {
    struct ch3rma_window *window; /* NULL if there is none */
    int rank;
    pthread_t thread;
};

extern struct ch3rma_lock_put_off ch3rma_lock_put_off;

ch3rma_status ch3rma_lock_obtain_earlier(void);

/* Returns once the target's lock is no longer pending, and its queued operations are issued. */
ch3rma_status ch3rma_lock_obtain(struct ch3rma_window *window, int rank);
ch3rma_status ch3rma_locks_obtain(struct ch3rma_window *window);

void ch3rma_lock_forget(const struct ch3rma_window *window);

static inline uint64_t ch3rma_own_share(const struct ch3rma_window *window, bool exclusive)
{
    return ch3rma_lock_share((uint32_t)window->team->rank, exclusive);
}

static inline void ch3rma_enter_lock_epoch(struct ch3rma_window *window,
                                           struct ch3rma_target *target,
                                           enum ch3rma_lock_state state, bool exclusive)
{
    target->lock = (uint8_t)state;
    target->exclusive = exclusive;
    target->open = state == CH3RMA_LOCK_HELD || state == CH3RMA_LOCK_UNCHECKED;
    window->locks++;
    ch3rma_set_access(window, CH3RMA_EPOCH_LOCKS);
}

static inline void ch3rma_leave_lock_epoch(struct ch3rma_window *window,
                                           struct ch3rma_target *target)
{
    target->lock = CH3RMA_UNLOCKED;
    target->open = false;
    if (--window->locks == 0)
        ch3rma_set_access(window, CH3RMA_EPOCH_NONE);
}

static inline void ch3rma_count_contention(const struct ch3rma_window *window)
{
    if (window->tally != NULL)
        window->tally->contended_locks++;
}

/* ---- Through the target's agent (remote_lock.c) ---- */

struct ch3rma_old_wait;

bool ch3rma_travels_with_lock(const struct ch3rma_transfer *transfer);

/* Sends the lock, the operations queued for the target and, if `closing`, the unlock in one frame.
 * `granted` is false, and nothing is applied, if the lock is not free or they do not fit. */
ch3rma_status ch3rma_remote_lock_bundle(struct ch3rma_window *window, int rank, bool closing,
                                        bool *granted);

/* Queues at the agents of `ranks` for the locks that `flags` name, until `deadline` at most.
 * It ends with all of them or none. `since` is when the caller began to wait. */
ch3rma_status ch3rma_remote_locks(struct ch3rma_old_wait *wait, const int *ranks, int count,
                                  uint8_t flags, uint64_t since, uint64_t deadline, bool *granted);

/* Behind all earlier operations on those links; returns when they are released. */
ch3rma_status ch3rma_remote_unlocks(struct ch3rma_window *window, const int *ranks, int count,
                                    uint8_t flags);

static inline uint8_t ch3rma_lock_flags(const struct ch3rma_target *target)
{
    return target->exclusive ? CH3RMA_REQUEST_EXCLUSIVE : 0;
}

#endif
