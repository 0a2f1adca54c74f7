/* Cross-memory attach: the kernel copies to and from a neighbour's private memory. */
#ifndef CH3RMA_SHM_CMA_H
#define CH3RMA_SHM_CMA_H

#include "shm/segment.h"

#include <sys/uio.h>

/* Whether the kernel and both processes allow it, and the process id really names the segment's
 * owner. */
bool ch3rma_cma_reaches(const struct ch3rma_segment *neighbour);

/* Lets neighbours reach this process under Yama's ptrace_scope=1, which otherwise admits only its
 * ancestors. Under the host lock. */
void ch3rma_cma_admit_neighbours(void);

/* Moves `count` pairs of equal blocks; false unless all of them moved. */
bool ch3rma_cma_move(pid_t process, bool write, const struct iovec *here, const struct iovec *there,
                     size_t count);

/* The same for one block of less than 2 GiB. */
bool ch3rma_cma_move_block(pid_t process, bool write, uint64_t here, uint64_t there, size_t bytes);

#endif
