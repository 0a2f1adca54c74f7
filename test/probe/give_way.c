/* Preloaded into every rank of a test.
 *
 * CH3's own waits never yield, so with more ranks than cores each barrier would cost whole time
 * slices. They do poll their sockets now and then, and this takes libc's place in that call. */
#include <poll.h>
#include <sched.h>
#include <stddef.h>

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    const struct timespec limit = {timeout / 1000, timeout % 1000 * 1000000L};
    if (timeout == 0)
        sched_yield();
    return ppoll(fds, nfds, timeout < 0 ? NULL : &limit, NULL);
}
