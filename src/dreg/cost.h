/* Whether a buffer that cannot be cached is cheaper to register for one use or to copy. That
 * depends on the device, so both are timed as the program runs. Call with the cache's lock held. */
#ifndef CH3RMA_DREG_COST_H
#define CH3RMA_DREG_COST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CH3RMA_COST_SIZE_CLASSES = 64 };

/* Costs are nanoseconds a byte, and the least seen: noise only ever adds. */
struct ch3rma_size_class {
    double pin_cost;
    uint64_t samples;
    unsigned copies;
};

struct ch3rma_costs {
    struct ch3rma_size_class classes[CH3RMA_COST_SIZE_CLASSES]; /* by power of two */
    double copy_cost;                                           /* 0 until it is measured */
};

/* `bytes` is not 0. */
bool ch3rma_cost_favours_pinning(struct ch3rma_costs *costs, size_t bytes);

/* The time that it took to register and to deregister. */
void ch3rma_cost_record(struct ch3rma_costs *costs, size_t bytes, uint64_t nanoseconds);

#endif
