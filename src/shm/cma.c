#include "shm/cma.h"

#include <stddef.h>

bool ch3rma_cma_move(const struct ch3rma_segment *neighbour, bool write, const struct iovec *here,
                     const struct iovec *there, size_t count)
{
    const pid_t process = neighbour->name.process;
    size_t bytes = 0;
    for (size_t k = 0; k < count; k++)
        bytes += here[k].iov_len;
    const ssize_t moved = write ? process_vm_writev(process, here, count, there, count, 0)
                                : process_vm_readv(process, here, count, there, count, 0);
    return moved == (ssize_t)bytes;
}

bool ch3rma_cma_reaches(const struct ch3rma_segment *neighbour)
{
    uint64_t token = 0;
    const struct iovec here = {&token, sizeof token};
    const struct iovec there = {
        ch3rma_pointer(neighbour->porch->own_address + offsetof(struct ch3rma_porch, token)),
        sizeof token};
    return ch3rma_cma_move(neighbour, false, &here, &there, 1) && token == neighbour->name.token;
}
