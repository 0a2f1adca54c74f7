/* How much this process may pin. */
#include "dreg/dreg.h"

#include "config/settings.h"
#include "util/memory_left.h"
#include "util/proc.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A container's root has the capability only in its own namespace, which does not count. */
static bool may_exceed_memlock(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 &&
           !ch3rma_is_in_user_namespace();
}

uint64_t ch3rma_dreg_limit(void)
{
    if (ch3rma_settings.pin_limit != 0)
        return ch3rma_settings.pin_limit;

    uint64_t available = ch3rma_memory_allowed();
    struct rlimit memlock;
    if (getrlimit(RLIMIT_MEMLOCK, &memlock) == 0 && memlock.rlim_cur < available &&
        !may_exceed_memlock())
        available = memlock.rlim_cur;
    /* The host's registrations and the device's queues count against the same limit. */
    return available - available / 4;
}
