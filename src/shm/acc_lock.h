/* The accumulate lock. Every accumulate, fetch-op and compare-and-swap holds its target's, for one
 * chunk of whole elements and never across a wait.
 *
 * Anybody may take it while it is free and unclaimed, because strict turns cost a context switch
 * each when ranks outnumber cores. The oldest waiter claims it after a while, and is then next.
 *
 * A program may spin on an atomic read of one word, which must not keep the lock from the writer
 * that it waits for. So such a read is optimistic, as under a sequence lock. A holder that only
 * stores one word cannot tear it, and leaves the sequence alone. */
#ifndef CH3RMA_SHM_ACC_LOCK_H
#define CH3RMA_SHM_ACC_LOCK_H

#include "util/bytes.h"
#include "util/compiler.h"
#include "util/status.h"
#include "util/wait.h"

#include <stdatomic.h>

struct ch3rma_acc_lock {
    _Atomic int32_t holder; /* its ch3rma_process_id, or 0 */
    _Atomic uint64_t claim; /* when the claimant began to wait, or 0 */
    /* The holder's. Odd while it makes any other update than one store of a word. */
    _Alignas(CH3RMA_CACHE_LINE) _Atomic uint64_t sequence;
};

/* As ch3rma_process_lives takes it. Any value but 0 locks; the real one lets waiters see a death.
 */
extern CH3RMA_HIDDEN int32_t ch3rma_process_id;

/* Acquire: the last holder's updates come before this one's reads. */
static inline bool ch3rma_acc_lock_take_if_free(struct ch3rma_acc_lock *lock)
{
    int32_t nobody = 0;
    return atomic_compare_exchange_strong_explicit(&lock->holder, &nobody, ch3rma_process_id,
                                                   memory_order_acquire, memory_order_relaxed);
}

/* ---- For one load and one store of a word ---- */

static inline bool ch3rma_acc_lock_try_for_word(struct ch3rma_acc_lock *lock)
{
    return CH3RMA_LIKELY(atomic_load_explicit(&lock->claim, memory_order_relaxed) == 0) &&
           CH3RMA_LIKELY(ch3rma_acc_lock_take_if_free(lock));
}

/* Release: this holder's updates come before the next one's reads. */
static inline void ch3rma_acc_lock_release_after_word(struct ch3rma_acc_lock *lock)
{
    atomic_store_explicit(&lock->holder, 0, memory_order_release);
}

/* For an aligned word of 4 or 8 bytes. False if the lock is needed after all. */
CH3RMA_INLINE bool ch3rma_acc_lock_read_word(const struct ch3rma_acc_lock *lock, const void *memory,
                                             size_t bytes, uint64_t *word)
{
    /* Each acquire orders its load before the next. */
    const uint64_t sequence = atomic_load_explicit(&lock->sequence, memory_order_acquire);
    *word = bytes == sizeof(uint64_t) ? __atomic_load_n((const uint64_t *)memory, __ATOMIC_ACQUIRE)
                                      : __atomic_load_n((const uint32_t *)memory, __ATOMIC_ACQUIRE);
    return CH3RMA_LIKELY(sequence % 2 == 0) &&
           CH3RMA_LIKELY(atomic_load_explicit(&lock->sequence, memory_order_relaxed) == sequence);
}

/* ---- For any update ---- */

/* The first release orders an update's stores before the even number, and the fence orders the odd
 * one before them. */
static inline void ch3rma_acc_lock_step_sequence(struct ch3rma_acc_lock *lock)
{
    const uint64_t sequence = atomic_load_explicit(&lock->sequence, memory_order_relaxed);
    atomic_store_explicit(&lock->sequence, sequence + 1, memory_order_release);
    atomic_thread_fence(memory_order_release);
}

static inline bool ch3rma_acc_lock_try(struct ch3rma_acc_lock *lock)
{
    const bool taken = ch3rma_acc_lock_try_for_word(lock);
    if (taken)
        ch3rma_acc_lock_step_sequence(lock);
    return taken;
}

/* Fails only if the holder has died. */
ch3rma_status ch3rma_acc_lock_wait(struct ch3rma_acc_lock *lock, enum ch3rma_wait_scope scope);

static inline ch3rma_status ch3rma_acc_lock_take(struct ch3rma_acc_lock *lock,
                                                 enum ch3rma_wait_scope scope)
{
    const ch3rma_status status =
        ch3rma_acc_lock_try_for_word(lock) ? CH3RMA_OK : ch3rma_acc_lock_wait(lock, scope);
    if (status == CH3RMA_OK)
        ch3rma_acc_lock_step_sequence(lock);
    return status;
}

static inline void ch3rma_acc_lock_release(struct ch3rma_acc_lock *lock)
{
    ch3rma_acc_lock_step_sequence(lock);
    ch3rma_acc_lock_release_after_word(lock);
}

#endif
