#include "util/pace.h"

#include "util/clock.h"

#include <sched.h>
#include <stdatomic.h>

enum { PATIENT_ROUNDS = 512, ROUNDS_PER_YIELD = 32, QUICK_YIELDS_TO_CLEAR = 8 };

/* A yield that takes longer than this ran another thread. */
static const uint64_t SWITCH_TIME = 2 * CH3RMA_MICROSECOND;

static _Atomic int crowding;

bool ch3rma_crowded(void)
{
    return atomic_load_explicit(&crowding, memory_order_relaxed) > 0;
}

void ch3rma_yield(void)
{
    const uint64_t before = ch3rma_now();
    (void)sched_yield(); /* cannot fail on Linux */
    const int was = atomic_load_explicit(&crowding, memory_order_relaxed);
    if (ch3rma_now() - before > SWITCH_TIME)
        atomic_store_explicit(&crowding, QUICK_YIELDS_TO_CLEAR, memory_order_relaxed);
    else if (was > 0)
        atomic_store_explicit(&crowding, was - 1, memory_order_relaxed);
}

void ch3rma_pace(uint64_t round)
{
    if (round < CH3RMA_EAGER_ROUNDS)
        return;
    if (ch3rma_crowded() || (round >= PATIENT_ROUNDS && round % ROUNDS_PER_YIELD == 0))
        ch3rma_yield();
    else
        ch3rma_relax();
}
