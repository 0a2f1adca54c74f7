/* MPI_Alloc_mem gives malloc's memory, as the stock host does. Programs and runtimes rely on that:
 * they pass it to free and realloc, allocate from any thread, fork, and run memory checkers. */
#ifndef CH3RMA_MPI_MEMORY_H
#define CH3RMA_MPI_MEMORY_H

#include <stddef.h>

/* `alignment` is a power of two, or 0. A block of a cache line or more starts on one in any case.
 * NULL if there is no memory. */
void *ch3rma_allocate(size_t bytes, size_t alignment);

#endif
