#include "util/thread.h"

#include "util/clock.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic int running_threads;

/* The first version of the kernel's struct sched_attr, which libc does not declare. */
struct scheduling {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
};

/* From Linux 6.12, a thread with a short slice preempts a computing one as soon as it wakes.
 * Elsewhere this is ignored or refused, and the thread only wakes a little later. */
static void ask_for_short_slices(void)
{
    struct scheduling scheduling = {0};
    if (syscall(SYS_sched_getattr, 0, &scheduling, sizeof scheduling, 0) != 0 ||
        scheduling.policy != SCHED_OTHER)
        return;
    scheduling.runtime = 100 * CH3RMA_MICROSECOND;
    (void)syscall(SYS_sched_setattr, 0, &scheduling, 0);
}

static void *enter(void *argument)
{
    const struct ch3rma_thread *thread = argument;
    (void)pthread_setname_np(pthread_self(), thread->name); /* only for ps and debuggers */
    ask_for_short_slices();
    thread->run(thread);
    return NULL;
}

ch3rma_status ch3rma_thread_start(struct ch3rma_thread *thread, const char *name,
                                  void (*run)(const struct ch3rma_thread *self))
{
    sigset_t all;
    sigset_t before;
    thread->name = name;
    thread->run = run;
    atomic_store(&thread->stopping, false);
    int error = sigfillset(&all) != 0 ? -1 : pthread_sigmask(SIG_SETMASK, &all, &before);
    if (error == 0) {
        error = pthread_create(&thread->id, NULL, enter, thread);
        (void)pthread_sigmask(SIG_SETMASK, &before, NULL); /* it has just worked */
    }
    if (error != 0)
        return CH3RMA_FAIL(CH3RMA_ERR_OTHER, "cannot start the thread %s: %s", name,
                           strerror(error));
    thread->running = true;
    running_threads++;
    return CH3RMA_OK;
}

void ch3rma_thread_stop(struct ch3rma_thread *thread, void (*wake)(void))
{
    running_threads--;
    atomic_store(&thread->stopping, true);
    wake();
    (void)pthread_join(thread->id, NULL); /* joinable, and joined by nobody else */
    thread->running = false;
}

int ch3rma_program_threads(void)
{
    enum { LINKS_OF_ANY_FOLDER = 2 };
    struct stat tasks;
    const int ours = running_threads;
    return stat("/proc/self/task", &tasks) != 0 ? 2
                                                : (int)tasks.st_nlink - LINKS_OF_ANY_FOLDER - ours;
}
