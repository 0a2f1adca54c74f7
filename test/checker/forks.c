#include "forks.h"

#include "failure.h"
#include "unit/seeded.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_PAUSE_MICROSECONDS = 20000 };

static pthread_t thread;
static atomic_bool running;
static struct seeded pauses;

static void *keep_forking(void *unused)
{
    while (running) {
        usleep((useconds_t)seeded_between(&pauses, 0, LONGEST_PAUSE_MICROSECONDS));
        const pid_t child = fork();
        if (child == 0)
            _exit(0);
        int status = -1;
        if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
            fail("a forked child has not ended well");
    }
    return unused;
}

void forks_start(long seed)
{
    pauses.state = (uint64_t)seed;
    running = true;
    if (pthread_create(&thread, NULL, keep_forking, NULL))
        fail("cannot start a thread");
}

void forks_stop(void)
{
    if (atomic_exchange(&running, false) && pthread_join(thread, NULL))
        fail("cannot join a thread");
}
