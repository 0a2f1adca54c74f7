/* How a spin loop spends its rounds. Any thread may call these. */
#ifndef CH3RMA_UTIL_PACE_H
#define CH3RMA_UTIL_PACE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* About one exchange between two cores: a loop does nothing slow during these first rounds. */
enum { CH3RMA_EAGER_ROUNDS = 48 };

extern _Atomic int ch3rma_crowding;

/* Whether another thread wanted this core lately. Counting ranks and cores would miss cpusets,
 * the application's threads and other jobs. */
static inline bool ch3rma_crowded(void)
{
    return atomic_load_explicit(&ch3rma_crowding, memory_order_relaxed) > 0;
}

void ch3rma_yield(void);
void ch3rma_pace_slowly(uint64_t round);

/* Ends round number `round`: spins at first, and yields later, or soon on a crowded core. */
static inline void ch3rma_pace(uint64_t round)
{
    if (round >= CH3RMA_EAGER_ROUNDS)
        ch3rma_pace_slowly(round);
}

#endif
