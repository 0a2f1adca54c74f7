/* Preloaded, it gives a process the userfaultfd of RHEL 8's Linux 4.18. */
#include "pinning/old_kernel.h"

__attribute__((constructor)) static void choose_kernel(void)
{
    kernel = LINUX_4_18;
}
