#include "shm/capacity.h"

#include "util/memory_left.h"
#include "util/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sysinfo.h>

enum { UNASKED_BYTES = 16 << 20, NEVER_OVERCOMMIT = 2 };

static uint64_t available_bytes(void)
{
    struct sysinfo system;
    if (sysinfo(&system) != 0)
        return UINT64_MAX;
    return ch3rma_memory_left() + (uint64_t)system.freeswap * system.mem_unit;
}

ch3rma_status ch3rma_capacity_check(uint64_t bytes)
{
    const uint64_t available = bytes <= UNASKED_BYTES ? UINT64_MAX : available_bytes();
    if (bytes <= available)
        return CH3RMA_OK;
    return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM,
                       "%" PRIu64 " bytes are wanted on this node, which has %" PRIu64 " available",
                       bytes, available);
}

bool ch3rma_capacity_is_strict(void)
{
    static uint64_t policy = UINT64_MAX; /* read once, under the host lock */
    if (policy == UINT64_MAX)
        policy = ch3rma_read_number("/proc/sys/vm/overcommit_memory", "");
    return policy == NEVER_OVERCOMMIT;
}

ch3rma_status ch3rma_capacity_commit(int descriptor, uint64_t position, uint64_t bytes)
{
    if (!ch3rma_capacity_is_strict())
        return CH3RMA_OK;
    while (fallocate(descriptor, 0, (off_t)position, (off_t)bytes) != 0)
        if (errno != EINTR)
            return CH3RMA_FAIL(CH3RMA_ERR_NO_MEM,
                               "cannot commit %" PRIu64 " bytes of shared memory: %s", bytes,
                               strerror(errno));
    return CH3RMA_OK;
}
