/* CH3RMA_STALL_SECONDS for the waits below the windows, which know no window's name or ranks. */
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

/* Says that this process has waited for what the format describes. */
__attribute__((cold, format(printf, 2, 3))) void ch3rma_stall_tell(const struct ch3rma_stall *stall,
                                                                   const char *format, ...);

#endif
