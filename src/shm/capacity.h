/* Whether the node has the memory. A sparse file takes any size, and would fail only when it is
 * touched, with the job far along. */
#ifndef CH3RMA_SHM_CAPACITY_H
#define CH3RMA_SHM_CAPACITY_H

#include "util/status.h"

#include <stdbool.h>
#include <stdint.h>

/* Against swap, and what the node and the control group have left. Small sizes pass unasked. */
ch3rma_status ch3rma_capacity_check(uint64_t bytes);

/* Whether the kernel never overcommits, so that touching a hole in a file can raise SIGBUS. */
bool ch3rma_capacity_is_strict(void);

/* If so, fills the holes now. */
ch3rma_status ch3rma_capacity_commit(int descriptor, uint64_t position, uint64_t bytes);

#endif
