#include "shm/acc_lock.h"

#include "shm/file.h"
#include "util/clock.h"

#include <stdio.h>

enum { ROUNDS_PER_LIFE_CHECK = 1 << 16 };

static const uint64_t CLAIM_AFTER = 20 * CH3RMA_MICROSECOND;

/* A claimant that leaves the lock free for this long is stopped, descheduled or dead, or is itself
 * serving the accumulate that waits here. Its claim lapses; it may claim again. */
static const uint64_t CLAIM_LAPSES = 200 * CH3RMA_MICROSECOND;

int32_t ch3rma_process_id = -1;

struct name {
    char text[40];
};

struct waiter {
    struct ch3rma_wait wait;
    uint64_t claim;      /* as last seen */
    uint64_t free_since; /* when the lock was first seen free under that claim, or 0 */
};

static void replace_claim(struct ch3rma_acc_lock *lock, uint64_t seen, uint64_t claim)
{
    (void)atomic_compare_exchange_strong(&lock->claim, &seen,
                                         claim); /* the next round looks again */
}

static bool must_defer(struct ch3rma_acc_lock *lock, struct waiter *waiter, bool held)
{
    const uint64_t claim = atomic_load_explicit(&lock->claim, memory_order_relaxed);
    const struct ch3rma_wait *wait = &waiter->wait;
    if (claim != waiter->claim || held)
        waiter->free_since = 0;
    waiter->claim = claim;
    if (claim == 0 || (wait->began != 0 && wait->began <= claim))
        return false;
    if (!held && waiter->free_since == 0)
        waiter->free_since = wait->now;
    else if (!held && wait->now - waiter->free_since > CLAIM_LAPSES)
        replace_claim(lock, claim, 0);
    return true;
}

static struct name name_of(int32_t holder)
{
    struct name name = {"a neighbour in another namespace"};
    if (holder > 0)
        (void)snprintf(name.text, sizeof name.text, "process %d", holder);
    return name;
}

ch3rma_status ch3rma_acc_lock_wait(struct ch3rma_acc_lock *lock, enum ch3rma_wait_scope scope)
{
    struct waiter waiter = {.wait.scope = scope};
    struct ch3rma_wait *wait = &waiter.wait;
    ch3rma_status status = CH3RMA_OK;
    while (status == CH3RMA_OK) {
        const int32_t holder = atomic_load_explicit(&lock->holder, memory_order_relaxed);
        if (!must_defer(lock, &waiter, holder != 0)) {
            if (holder == 0 && ch3rma_acc_lock_take_if_free(lock))
                break;
            if (waiter.claim != wait->began && ch3rma_wait_elapsed(wait) > CLAIM_AFTER)
                replace_claim(lock, waiter.claim, wait->began);
        }
        if (holder != 0 && ch3rma_wait_has_stalled(wait))
            ch3rma_wait_tell_stall(wait, "%s to finish an accumulate", name_of(holder).text);
        ch3rma_wait_round(wait);
        if (wait->round % ROUNDS_PER_LIFE_CHECK == 0 && holder != 0 &&
            !ch3rma_process_lives(holder) && atomic_load(&lock->holder) == holder)
            status = CH3RMA_FAIL(CH3RMA_ERR_OTHER, "%s died in the middle of an accumulate",
                                 name_of(holder).text);
    }
    if (wait->began != 0)
        replace_claim(lock, wait->began, 0);
    return status;
}
