/* The lock of MPI_Win_lock: CPU atomics on the target's control block, whoever asks.
 *
 * Anybody may take a free lock, because strict turns cost a context switch for each epoch when
 * ranks outnumber cores. A waiter that has been passed over for a while leaves a claim, and all
 * younger waiters defer to the oldest claim, so nobody starves.
 *
 * Readers defer to it only in alternate periods, which double from a millisecond to a second:
 * a holder may be waiting for a message that a later reader sends from inside its epoch. They also
 * defer without a break for an eighth of the claim's age, whenever that doubles. */
#ifndef CH3RMA_SHM_LOCKWORD_H
#define CH3RMA_SHM_LOCKWORD_H

#include "util/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The state adds up its holders: their number, the sum of their ranks (which names a sole
 * holder), and the exclusive bit. */
enum { CH3RMA_HOLDER_BITS = 21, CH3RMA_MAX_RANKS = 1 << 20 };
#define CH3RMA_LOCK_EXCLUSIVE (UINT64_C(1) << 63)

/* Not a holder: it only makes an exclusive ch3rma_lockword_try fail. See shm/gate.h. */
#define CH3RMA_LOCK_GATED (UINT64_C(1) << 62)

struct ch3rma_lockword {
    _Atomic uint64_t state;
    _Atomic uint64_t claim; /* when the oldest waiter began, or 0 */
};

static inline uint64_t ch3rma_lock_share(uint32_t rank, bool exclusive)
{
    return (exclusive ? CH3RMA_LOCK_EXCLUSIVE : 0) | (uint64_t)rank << CH3RMA_HOLDER_BITS | 1;
}

/* Takes it if its holders and the gate allow that, claim or no claim. */
static inline bool ch3rma_lockword_take_if_free(struct ch3rma_lockword *lock, uint64_t share)
{
    uint64_t state = atomic_load_explicit(&lock->state, memory_order_relaxed);
    while (CH3RMA_LIKELY(state == 0) || ((state | share) & CH3RMA_LOCK_EXCLUSIVE) == 0)
        if (CH3RMA_LIKELY(atomic_compare_exchange_weak(&lock->state, &state, state + share)))
            return true;
    return false;
}

/* The uncontended case, which needs no clock. */
static inline bool ch3rma_lockword_try(struct ch3rma_lockword *lock, uint64_t share)
{
    return CH3RMA_LIKELY(atomic_load_explicit(&lock->claim, memory_order_relaxed) == 0) &&
           ch3rma_lockword_take_if_free(lock, share);
}

static inline void ch3rma_lockword_release(struct ch3rma_lockword *lock, uint64_t share)
{
    atomic_fetch_sub(&lock->state, share);
}

/* Its state, which is 0 if nobody holds it. */
static inline uint64_t ch3rma_lockword_holders(const struct ch3rma_lockword *lock)
{
    return atomic_load(&lock->state) & ~CH3RMA_LOCK_GATED;
}

/* Negative unless exactly one rank holds it. */
int ch3rma_lock_sole_holder(uint64_t state);

/* "rank 3 holds it exclusively" */
void ch3rma_lock_state_describe(uint64_t state, char *text, size_t bytes);

/* A wait for a lock. If that is exclusive, the waiter has passed the gate. */
struct ch3rma_lock_attempt {
    struct ch3rma_lockword *lock;
    uint64_t share;
    uint64_t since; /* its age decides whose claim counts */
    uint64_t deadline;
};

enum ch3rma_lock_outcome { CH3RMA_LOCK_WAITING, CH3RMA_LOCK_GRANTED, CH3RMA_LOCK_EXPIRED };

/* Never blocks. Others may defer to a waiting attempt, so step it until it ends, or abandon it. */
enum ch3rma_lock_outcome ch3rma_lock_step(const struct ch3rma_lock_attempt *attempt, uint64_t now);
void ch3rma_lock_abandon(const struct ch3rma_lock_attempt *attempt);

#endif
