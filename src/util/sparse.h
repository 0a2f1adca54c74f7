/* An array with an entry for every rank of a job, of which only a few are ever written. It reads as
 * zeros, and takes memory only for the pages of those entries. */
#ifndef CH3RMA_UTIL_SPARSE_H
#define CH3RMA_UTIL_SPARSE_H

#include <stddef.h>

/* The byte at offset `busiest` starts a page. NULL if there is no memory. */
void *ch3rma_sparse_allocate(size_t bytes, size_t busiest);
void ch3rma_sparse_free(void *array, size_t bytes);

#endif
