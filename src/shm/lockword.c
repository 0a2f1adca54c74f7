#include "shm/lockword.h"

#include "util/clock.h"

#include <stdio.h>

enum { LONGEST_PERIOD_MILLISECONDS = 1024 };

static const uint64_t CLAIM_AFTER = 200 * CH3RMA_MICROSECOND;

static bool admits_readers(uint64_t claim, uint64_t now)
{
    const uint64_t age = now > claim ? (now - claim) / CH3RMA_MILLISECOND : 0;
    if (age >= LONGEST_PERIOD_MILLISECONDS)
        return age / LONGEST_PERIOD_MILLISECONDS % 2 == 0;
    return age > 0 && (63 - __builtin_clzll(age)) % 2 == 1;
}

static void withdraw_claim(struct ch3rma_lockword *lock, uint64_t since)
{
    if (atomic_load(&lock->claim) == since)
        atomic_compare_exchange_strong(&lock->claim, &since, 0);
}

static bool may_pass(const struct ch3rma_lock_attempt *attempt, uint64_t claim, uint64_t now)
{
    return (attempt->share & CH3RMA_LOCK_EXCLUSIVE) == 0 && admits_readers(claim, now) &&
           (!attempt->piecemeal || now >= attempt->deadline);
}

static bool take_next(const struct ch3rma_lock_attempt *attempt, uint64_t now)
{
    struct ch3rma_lockword *lock = attempt->locks[attempt->taken];
    const uint64_t share = attempt->share;
    const uint64_t since = attempt->since;
    uint64_t claim = atomic_load(&lock->claim);
    if (claim != 0 && claim < since) {
        /* A free lock is always the claimant's. */
        const bool held = atomic_load(&lock->state) != 0;
        return held && may_pass(attempt, claim, now) && ch3rma_lockword_take_if_free(lock, share);
    }
    if (ch3rma_lockword_take_if_free(lock, share)) {
        withdraw_claim(lock, since);
        return true;
    }
    if (claim != since && now - since > CLAIM_AFTER)
        atomic_compare_exchange_strong(&lock->claim, &claim, since);
    return false;
}

enum ch3rma_lock_outcome ch3rma_lock_step(struct ch3rma_lock_attempt *attempt, uint64_t now)
{
    while (attempt->taken < attempt->count && take_next(attempt, now))
        attempt->taken++;
    if (attempt->taken == attempt->count)
        return CH3RMA_LOCK_GRANTED;
    if (now < attempt->deadline)
        return CH3RMA_LOCK_WAITING;
    ch3rma_lock_abandon(attempt);
    return CH3RMA_LOCK_EXPIRED;
}

void ch3rma_lock_abandon(struct ch3rma_lock_attempt *attempt)
{
    if (attempt->taken < attempt->count)
        withdraw_claim(attempt->locks[attempt->taken], attempt->since);
    ch3rma_lockwords_release(attempt->locks, attempt->taken, attempt->share);
    attempt->taken = 0;
}

void ch3rma_lockwords_release(struct ch3rma_lockword *const *locks, uint32_t count, uint64_t share)
{
    for (uint32_t k = 0; k < count; k++)
        ch3rma_lockword_release(locks[k], share);
}

static unsigned count_holders(uint64_t state)
{
    return (unsigned)(state & ((1U << CH3RMA_HOLDER_BITS) - 1));
}

int ch3rma_lock_sole_holder(uint64_t state)
{
    return count_holders(state) == 1 ? (int)((state & ~CH3RMA_LOCK_EXCLUSIVE) >> CH3RMA_HOLDER_BITS)
                                     : -1;
}

void ch3rma_lock_state_describe(uint64_t state, char *text, size_t bytes)
{
    const unsigned holders = count_holders(state);
    if (holders == 0)
        (void)snprintf(text, bytes, "an earlier waiter is next");
    else if (holders == 1)
        (void)snprintf(text, bytes, "rank %d holds it %s", ch3rma_lock_sole_holder(state),
                       state & CH3RMA_LOCK_EXCLUSIVE ? "exclusively" : "shared");
    else
        (void)snprintf(text, bytes, "%u ranks hold it shared", holders);
}
