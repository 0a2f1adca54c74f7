#include "util/pace.h"

#include "util/clock.h"

#include <sched.h>

enum {
    PATIENT_ROUNDS = 512,
    ROUNDS_PER_YIELD = 32,
    QUICK_YIELDS_TO_CLEAR = 8,
    YIELDS_BEFORE_SLEEP = 16,
    SWITCH_FACTOR = 3, /* a yield that takes this many times the quickest ran another thread */
};

static const uint64_t TIME_SLICE = 400 * CH3RMA_MICROSECOND; /* the least that a rival takes */
static const uint64_t RIVAL_MEMORY = 50 * CH3RMA_MILLISECOND;
static const uint64_t DOZE = CH3RMA_MICROSECOND; /* the timer's slack makes it about 50 */

static _Thread_local uint64_t quickest_yield = CH3RMA_MILLISECOND;
static _Thread_local uint64_t rival_until;
static _Thread_local int futile_yields;

_Atomic int ch3rma_crowding;

static void set_crowding(int crowding)
{
    atomic_store_explicit(&ch3rma_crowding, crowding, memory_order_relaxed);
}

/* True if it came straight back, although a rival has had this core lately. */
static bool yield_in_vain(void)
{
    const uint64_t before = ch3rma_now();
    (void)sched_yield(); /* cannot fail on Linux */
    const uint64_t after = ch3rma_now();
    if (after - before < quickest_yield)
        quickest_yield = after - before;
    if (after - before > TIME_SLICE)
        rival_until = after + RIVAL_MEMORY;
    if (after - before > SWITCH_FACTOR * quickest_yield) {
        set_crowding(QUICK_YIELDS_TO_CLEAR);
        return false;
    }
    if (after < rival_until)
        return true;
    const int crowding = atomic_load_explicit(&ch3rma_crowding, memory_order_relaxed);
    if (crowding > 0)
        set_crowding(crowding - 1);
    return false;
}

void ch3rma_yield(void)
{
    (void)yield_in_vain();
}

/* A yield gives way only within a scheduling group, and launchers give each rank a session, and so
 * often a group, of its own. Then only sleeping lets the awaited rank run. */
void ch3rma_pace_slowly(uint64_t round)
{
    if (round == CH3RMA_EAGER_ROUNDS)
        futile_yields = 0;
    if (!ch3rma_crowded() && (round < PATIENT_ROUNDS || round % ROUNDS_PER_YIELD != 0)) {
        ch3rma_relax();
        return;
    }
    futile_yields = yield_in_vain() ? futile_yields + 1 : 0;
    if (futile_yields > YIELDS_BEFORE_SLEEP) {
        const struct timespec doze = ch3rma_timespec(DOZE);
        (void)nanosleep(&doze, NULL); /* a signal only ends it sooner */
    }
}
