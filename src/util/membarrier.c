#include "util/membarrier.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

static long ask(long command)
{
    return syscall(SYS_membarrier, command, 0L, 0L);
}

bool ch3rma_membarrier_exists(void)
{
    const long commands = ask(MEMBARRIER_CMD_QUERY);
    return commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0;
}

bool ch3rma_membarrier(void)
{
    return ask(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 &&
           ask(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
}
