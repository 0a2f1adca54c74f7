#include "shm/cma.h"

#include "config/settings.h"
#include "util/memcheck.h"

#include <stddef.h>
#include <sys/prctl.h>

/* Yama keeps one exception for a process. Naming the launcher would take away the one that a host
 * has made for its own CMA, so this is the same as a host's: any process of this user. */
void ch3rma_cma_admit_neighbours(void)
{
    static bool admitted;
    if (!admitted && ch3rma_settings.cma)
        (void)prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0L, 0L, 0L); /* fails without Yama */
    admitted = true;
}

bool ch3rma_cma_move(pid_t process, bool write, const struct iovec *here, const struct iovec *there,
                     size_t count)
{
    size_t bytes = 0;
    if (!ch3rma_settings.cma)
        return false;
    for (size_t k = 0; k < count; k++)
        bytes += here[k].iov_len;
    const ssize_t moved = write ? process_vm_writev(process, here, count, there, count, 0)
                                : process_vm_readv(process, here, count, there, count, 0);
    return moved == (ssize_t)bytes;
}

bool ch3rma_cma_move_block(pid_t process, bool write, uint64_t here, uint64_t there, size_t bytes)
{
    const struct iovec local = {ch3rma_pointer(here), bytes};
    const struct iovec remote = {ch3rma_pointer(there), bytes};
    return ch3rma_cma_move(process, write, &local, &remote, 1);
}

bool ch3rma_cma_reaches(const struct ch3rma_segment *neighbour)
{
    uint64_t token = 0;
    const uint64_t there =
        neighbour->header->own_address + offsetof(struct ch3rma_segment_header, token);
    return neighbour->name.process > 0 && !neighbour->header->refuses_cma &&
           !ch3rma_memcheck_is_active() &&
           ch3rma_cma_move_block(neighbour->name.process, false, (uintptr_t)&token, there,
                                 sizeof token) &&
           token == neighbour->name.token;
}
