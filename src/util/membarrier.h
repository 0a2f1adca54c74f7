/* A memory barrier in every thread of this process, paid for by the one that asks. */
#ifndef CH3RMA_UTIL_MEMBARRIER_H
#define CH3RMA_UTIL_MEMBARRIER_H

#include <stdbool.h>

bool ch3rma_membarrier_exists(void);

/* The first takes milliseconds if the process has threads. False if it must be tried again. */
bool ch3rma_membarrier(void);

#endif
