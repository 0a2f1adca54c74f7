#include "shm/lockword.h"

#include "util/clock.h"

#include <stdio.h>

enum { LONGEST_PERIOD_MILLISECONDS = 1024 };

static const uint64_t CLAIM_AFTER = 200 * CH3RMA_MICROSECOND;

static bool admits_readers(uint64_t claim, uint64_t now)
{
    const uint64_t age = now > claim ? (now - claim) / CH3RMA_MILLISECOND : 0;
    if (age == 0)
        return false;
    const int doublings = 63 - __builtin_clzll(age);
    if (age < LONGEST_PERIOD_MILLISECONDS)
        return doublings % 2 == 1;
    /* The first eighth of each doubling of its age comes to outlast any epoch. */
    return age >> (doublings - 3) != 8 && age / LONGEST_PERIOD_MILLISECONDS % 2 == 0;
}

static void withdraw_claim(struct ch3rma_lockword *lock, uint64_t since)
{
    if (atomic_load(&lock->claim) == since)
        atomic_compare_exchange_strong(&lock->claim, &since, 0);
}

static bool take_despite_gate(struct ch3rma_lockword *lock, uint64_t share)
{
    uint64_t state = atomic_load(&lock->state);
    while ((state & ~CH3RMA_LOCK_GATED) == 0 || ((state | share) & CH3RMA_LOCK_EXCLUSIVE) == 0)
        if (atomic_compare_exchange_weak(&lock->state, &state, state + share))
            return true;
    return false;
}

static bool take_in_turn(const struct ch3rma_lock_attempt *attempt, uint64_t now)
{
    struct ch3rma_lockword *lock = attempt->lock;
    const uint64_t share = attempt->share;
    const uint64_t since = attempt->since;
    uint64_t claim = atomic_load(&lock->claim);
    if (claim != 0 && claim < since) /* a free lock is always the claimant's */
        return ch3rma_lockword_holders(lock) != 0 && (share & CH3RMA_LOCK_EXCLUSIVE) == 0 &&
               admits_readers(claim, now) && take_despite_gate(lock, share);
    if (take_despite_gate(lock, share)) {
        withdraw_claim(lock, since);
        return true;
    }
    if (claim != since && now - since > CLAIM_AFTER)
        atomic_compare_exchange_strong(&lock->claim, &claim, since);
    return false;
}

enum ch3rma_lock_outcome ch3rma_lock_step(const struct ch3rma_lock_attempt *attempt, uint64_t now)
{
    if (take_in_turn(attempt, now))
        return CH3RMA_LOCK_GRANTED;
    if (now < attempt->deadline)
        return CH3RMA_LOCK_WAITING;
    ch3rma_lock_abandon(attempt);
    return CH3RMA_LOCK_EXPIRED;
}

void ch3rma_lock_abandon(const struct ch3rma_lock_attempt *attempt)
{
    withdraw_claim(attempt->lock, attempt->since);
}

static unsigned count_holders(uint64_t state)
{
    return (unsigned)(state & ((1U << CH3RMA_HOLDER_BITS) - 1));
}

int ch3rma_lock_sole_holder(uint64_t state)
{
    const uint64_t ranks =
        (state & ~(CH3RMA_LOCK_EXCLUSIVE | CH3RMA_LOCK_GATED)) >> CH3RMA_HOLDER_BITS;
    return count_holders(state) == 1 ? (int)ranks : -1;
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
