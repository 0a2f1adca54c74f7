/* Preloaded into every rank of a test.
 *
 * CH3's own waits never yield, so with more ranks than cores each barrier would cost whole time
 * slices. They do poll their sockets now and then, and this takes libc's place in that call.
 * Nor do ch4's, which poll UCX. */
#include <dlfcn.h>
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

unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*progress)(void *);
    static _Thread_local unsigned idle_calls;
    if (progress == NULL)
        *(void **)&progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
    if (progress == NULL) /* Open MPI opens UCX privately */
        *(void **)&progress = dlsym(dlopen("libucp.so.0", RTLD_LAZY), "ucp_worker_progress");
    const unsigned events = progress(worker);
    if (events == 0 && ++idle_calls % 16 == 0)
        sched_yield();
    return events;
}
