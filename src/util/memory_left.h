/* How much memory the node and this process's control group have, and how much of it is left. Each
 * call reads a few files of /proc and /sys. Swap does not count. */
#ifndef CH3RMA_UTIL_MEMORY_LEFT_H
#define CH3RMA_UTIL_MEMORY_LEFT_H

#include <stdbool.h>
#include <stdint.h>

/* Physical memory, or the group's limit if that is less. */
uint64_t ch3rma_memory_allowed(void);

/* What can still be touched before the kernel kills a process. The page cache counts as free. */
uint64_t ch3rma_memory_left(void);

/* How many of these bytes are not resident, and so would be added by pinning them. It is 0 for a
 * range that is too small to matter. */
uint64_t ch3rma_memory_absent(const void *start, uint64_t bytes);

/* The ranks that draw on the same memory; 1 until it is set, before the engine's threads start. */
void ch3rma_memory_set_ranks(int node_ranks);

/* Whether every rank of the node could add this much at once. */
bool ch3rma_memory_fits_share(uint64_t bytes, uint64_t left);

/* Whether pinning the range stays within that share. */
bool ch3rma_memory_can_pin(const void *start, uint64_t bytes);

#endif
