/* CH3RMA_STALL_SECONDS: when a wait has become a stall. */
#ifndef CH3RMA_UTIL_STALL_H
#define CH3RMA_UTIL_STALL_H

#include <stdbool.h>
#include <stdint.h>

/* Zero at the start of a wait. */
struct ch3rma_stall {
    uint64_t began;
    bool told;
};

/* Call it in each round of a wait. True once, when the wait has become a stall. */
bool ch3rma_stall_is_due(struct ch3rma_stall *stall);
bool ch3rma_stall_is_due_at(struct ch3rma_stall *stall, uint64_t now);

/* For a wait that knows no window: says that this process has waited for what is described. */
__attribute__((cold, format(printf, 2, 3))) void ch3rma_stall_tell(const struct ch3rma_stall *stall,
                                                                   const char *format, ...);

#endif
