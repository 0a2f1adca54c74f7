/* How a spin loop spends its rounds. Any thread may call these. */
#ifndef CH3RMA_UTIL_PACE_H
#define CH3RMA_UTIL_PACE_H

#include <stdbool.h>
#include <stdint.h>

/* About one exchange between two cores: a loop does nothing slow during these first rounds. */
enum { CH3RMA_EAGER_ROUNDS = 48 };

/* Whether another thread wanted this core lately. Counting ranks and cores would miss cpusets,
 * the application's threads and other jobs. */
bool ch3rma_crowded(void);

void ch3rma_yield(void);

/* Ends round number `round`: spins at first, and yields later, or soon on a crowded core. */
void ch3rma_pace(uint64_t round);

#endif
