/* Whether a buffer that cannot be cached is cheaper to register for one use or to copy. That
 * depends on the device, so both are timed as the program runs. Call with the cache's lock held. */
#ifndef CH3RMA_DREG_COST_H
#define CH3RMA_DREG_COST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void ch3rma_cost_reset(void);

/* `bytes` is not 0. */
bool ch3rma_cost_favours_pinning(size_t bytes);

/* The time that it took to register and to deregister. */
void ch3rma_cost_record(size_t bytes, uint64_t nanoseconds);

#endif
