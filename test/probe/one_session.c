/* Preloaded into mpiexec and its proxies, never into a rank.
 *
 * Hydra gives every rank a session of its own. Under Linux's autogroups sched_yield does not hand
 * a core to another session, so ranks that outnumber the cores wait out whole time slices. A
 * process group serves Hydra as well, since it only wants something to signal. */
#include <unistd.h>

pid_t setsid(void)
{
    return setpgid(0, 0) == 0 ? getpid() : -1;
}
