/* Shared-memory files without a name, which only their user's processes can reach: through /proc,
 * or else through their owner's file server. */
#ifndef CH3RMA_SHM_FILE_H
#define CH3RMA_SHM_FILE_H

#include "util/status.h"

#include <stdbool.h>
#include <stdint.h>

/* An open file of some process on this node. With process 0, of this one. A negative process is the
 * id of its file server. */
struct ch3rma_file {
    int32_t process;
    int32_t descriptor;
};

/* As a descriptor, it stands for private memory that reads as zeros. */
enum { CH3RMA_NO_FILE = -1 };

ch3rma_status ch3rma_file_create(uint64_t bytes, int *descriptor);
ch3rma_status ch3rma_file_grow(int descriptor, uint64_t bytes);

/* For another process's. Returns a descriptor, or -1 and sets errno. Waits a second at most. */
int ch3rma_file_open(struct ch3rma_file file);

/* Not through a server. Returns 0 or an errno value. */
int ch3rma_file_inode(struct ch3rma_file file, uint64_t *inode);

/* For a process id or a server's. If the question fails, the answer is yes. */
bool ch3rma_process_lives(int32_t process);

/* `alignment` is a power of two, or 0. The caller unmaps the memory. */
ch3rma_status ch3rma_file_map(struct ch3rma_file file, uint64_t position, uint64_t bytes,
                              uint64_t alignment, void **memory);

#endif
