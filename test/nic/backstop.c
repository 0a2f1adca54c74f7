/* A thread that finishes delayed work when its process has stopped calling verbs. */
#include "nic.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { PATIENCE = 100000, SHORTEST_SLICE = 100000 }; /* nanoseconds */

static pthread_t thread;
static int timer = -1;
static bool set, stopping;

/* Since Linux 6.12, a thread with a short slice preempts a computing one when it wakes. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } wish = {.size = sizeof wish, .nice = nice(0), .runtime = SHORTEST_SLICE};
    (void)syscall(SYS_sched_setattr, 0L, &wish, 0L);
}

static void *run(void *unused)
{
    ask_for_short_slices();
    for (bool stop = false; !stop;) {
        uint64_t expiries;
        if (read(timer, &expiries, sizeof expiries) < 0 && errno != EINTR)
            give_up("the backstop's timer was closed");
        nic_lock();
        set = false;
        stop = stopping;
        count_add(COUNT_BACKSTOP_WAKES, 1);
        wire_run(ON_TIME);
        nic_unlock();
    }
    return unused;
}

int backstop_start(void)
{
    if (timer >= 0)
        return 0;
    timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (timer < 0)
        return errno;
    set = stopping = false;
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != 0)
        backstop_forget();
    return error;
}

void backstop_set(void)
{
    if (!set && timer >= 0)
        set = timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = PATIENCE}, NULL) ==
              0;
}

void backstop_stop(void)
{
    if (timer < 0)
        return;
    nic_lock();
    stopping = true;
    backstop_set();
    nic_unlock();
    pthread_join(thread, NULL);
    backstop_forget();
}

void backstop_forget(void)
{
    if (timer >= 0)
        close(timer);
    timer = -1;
}
