/* NUMA placement. Where the kernel denies a call, memory stays where it falls. */
#ifndef CH3RMA_UTIL_NUMA_H
#define CH3RMA_UTIL_NUMA_H

#include <stdbool.h>
#include <stddef.h>

/* The node that this rank runs on, or -1 if that is unknown. */
int ch3rma_numa_home(void);

/* One more than the highest node; 0 if that is unknown. */
int ch3rma_numa_nodes(void);

enum { CH3RMA_NUMA_FAR = 255 };

/* The firmware's relative distance; CH3RMA_NUMA_FAR if either node is unknown. */
int ch3rma_numa_distance(int from, int to);

/* Prefers the home node for the whole pages in the range that are not yet touched. Makes no
 * system call on a machine with one node, or where the user has set a memory policy. */
void ch3rma_numa_place(void *start, size_t bytes);

/* The same for any node; a negative one does nothing. */
void ch3rma_numa_prefer(int node, void *start, size_t bytes);

/* Samples a range's pages. False if they lie on several nodes; `node` is -1 if it does not matter.
 */
bool ch3rma_numa_node_of(const void *start, size_t bytes, int *node);

#endif
