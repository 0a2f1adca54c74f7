/* The accumulate lock. Every accumulate, fetch-op and compare-and-swap holds its target's, for one
 * chunk of whole elements and never across a wait.
 *
 * Anybody may take it while it is free and unclaimed, because strict turns cost a context switch
 * each when ranks outnumber cores. The oldest waiter claims it after a while, and is then next. */
#ifndef CH3RMA_SHM_ACC_LOCK_H
#define CH3RMA_SHM_ACC_LOCK_H

#include "util/compiler.h"
#include "util/status.h"
#include "util/wait.h"

#include <stdatomic.h>

struct ch3rma_acc_lock {
    _Atomic int32_t holder; /* a process id, or 0 */
    _Atomic uint64_t claim; /* when the claimant began to wait, or 0 */
};

/* Set once, before the first window. Any value but 0 locks; the real one lets waiters see a death.
 */
extern CH3RMA_HIDDEN int32_t ch3rma_process_id;

/* Acquire: the last holder's updates come before this one's reads. */
static inline bool ch3rma_acc_lock_take_if_free(struct ch3rma_acc_lock *lock)
{
    int32_t nobody = 0;
    return atomic_compare_exchange_strong_explicit(&lock->holder, &nobody, ch3rma_process_id,
                                                   memory_order_acquire, memory_order_relaxed);
}

static inline bool ch3rma_acc_lock_try(struct ch3rma_acc_lock *lock)
{
    return CH3RMA_LIKELY(atomic_load_explicit(&lock->claim, memory_order_relaxed) == 0) &&
           CH3RMA_LIKELY(ch3rma_acc_lock_take_if_free(lock));
}

/* Fails only if the holder has died. */
ch3rma_status ch3rma_acc_lock_wait(struct ch3rma_acc_lock *lock, enum ch3rma_wait_scope scope);

static inline ch3rma_status ch3rma_acc_lock_take(struct ch3rma_acc_lock *lock,
                                                 enum ch3rma_wait_scope scope)
{
    return ch3rma_acc_lock_try(lock) ? CH3RMA_OK : ch3rma_acc_lock_wait(lock, scope);
}

/* Release: this holder's updates come before the next one's reads. */
static inline void ch3rma_acc_lock_release(struct ch3rma_acc_lock *lock)
{
    atomic_store_explicit(&lock->holder, 0, memory_order_release);
}

#endif
