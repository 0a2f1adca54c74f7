#include "util/wait.h"

#include "util/clock.h"
#include "util/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    ROUNDS_PER_CLOCK = 16,
    CROWDED_EAGER_ROUNDS = 4, /* the awaited rank is probably not running */
    FIRST_HOST_ROUND = 256,   /* its progress may make a system call, and most waits end sooner */
};

/* Written once, before any thread of the engine starts. */
static struct {
    ch3rma_progress_hook *progress;
    uint64_t stall_nanoseconds;
} configured;

void ch3rma_wait_configure(ch3rma_progress_hook *progress, uint64_t stall_nanoseconds)
{
    configured.progress = progress;
    configured.stall_nanoseconds = stall_nanoseconds;
}

void ch3rma_wait_round(struct ch3rma_wait *wait)
{
    const uint64_t round = wait->round++;
    const bool eager = round < CH3RMA_EAGER_ROUNDS;
    const bool timed = !eager && (round % ROUNDS_PER_CLOCK == 0 || ch3rma_crowded());
    enum ch3rma_effort effort = eager ? CH3RMA_EFFORT_SPIN : CH3RMA_EFFORT_ENGINE;
    if (timed && (round >= FIRST_HOST_ROUND || ch3rma_crowded()))
        effort = CH3RMA_EFFORT_HOST;
    if (configured.progress != NULL && wait->scope != CH3RMA_WAIT_IN_AGENT)
        configured.progress(wait->scope, effort);
    else
        ch3rma_relax();
    ch3rma_pace(round);
    if (round == CROWDED_EAGER_ROUNDS && ch3rma_crowded())
        wait->round = CH3RMA_EAGER_ROUNDS;
    if (!timed)
        return;
    wait->now = ch3rma_now();
    if (wait->began == 0)
        wait->began = wait->now;
}

bool ch3rma_wait_has_stalled(struct ch3rma_wait *wait)
{
    if (configured.stall_nanoseconds == 0 || wait->stall_told)
        return false;
    wait->stall_told = ch3rma_wait_elapsed(wait) >= configured.stall_nanoseconds;
    return wait->stall_told;
}

void ch3rma_wait_tell_stall(const struct ch3rma_wait *wait, const char *format, ...)
{
    char awaited[CH3RMA_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(awaited, sizeof awaited, format, arguments);
    va_end(arguments);
    if (length >= 0)
        ch3rma_say("process %d has waited %.1f s for %s", (int)getpid(),
                   (double)ch3rma_wait_elapsed(wait) / (double)CH3RMA_SECOND, awaited);
}
