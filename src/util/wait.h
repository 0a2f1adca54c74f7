/* The one wait loop. Whoever waits for anything writes
 *
 *     struct ch3rma_wait wait = {.scope = ...};
 *     while (!condition)
 *         ch3rma_wait_round(&wait);
 *
 * A round makes progress, enters the host, lets other threads into the engine and yields a crowded
 * core. So any state that the caller has not locked may be different after it. */
#ifndef CH3RMA_UTIL_WAIT_H
#define CH3RMA_UTIL_WAIT_H

#include "util/pace.h"

enum ch3rma_wait_scope {
    /* Partway through sending an operation: progress must not start further operations. */
    CH3RMA_WAIT_IN_OPERATION,
    CH3RMA_WAIT_IN_SYNC,  /* between operations */
    CH3RMA_WAIT_IN_AGENT, /* under the agent's lock, perhaps on its thread: makes no progress */
};

/* Set the scope, and leave the rest zero. */
struct ch3rma_wait {
    enum ch3rma_wait_scope scope;
    bool stall_told;
    uint64_t round;
    /* The first rounds read no clock, so both are 0 until the wait has lasted about 1 us. */
    uint64_t began, now;
};

/* How much a round does. */
enum ch3rma_effort {
    CH3RMA_EFFORT_SPIN, /* only what a neighbour may be spinning for */
    CH3RMA_EFFORT_ENGINE,
    CH3RMA_EFFORT_HOST, /* and the host's progress, and other threads */
};

typedef void ch3rma_progress_hook(enum ch3rma_wait_scope scope, enum ch3rma_effort effort);

/* Before the first wait. Without it, waits only spin and yield, and never stall. */
void ch3rma_wait_configure(ch3rma_progress_hook *progress, uint64_t stall_nanoseconds);

void ch3rma_wait_round(struct ch3rma_wait *wait);

/* Whether the next round is still one of the first few, which let no other thread in. */
static inline bool ch3rma_wait_is_spinning(const struct ch3rma_wait *wait)
{
    return wait->round < CH3RMA_EAGER_ROUNDS;
}

static inline uint64_t ch3rma_wait_elapsed(const struct ch3rma_wait *wait)
{
    return wait->now - wait->began;
}

/* The same, with a guess for the rounds before the clock was read. */
static inline uint64_t ch3rma_wait_estimate(const struct ch3rma_wait *wait)
{
    enum { NANOSECONDS_A_ROUND = 20 };
    const uint64_t untimed = wait->began == 0 ? wait->round : CH3RMA_EAGER_ROUNDS;
    return ch3rma_wait_elapsed(wait) + untimed * NANOSECONDS_A_ROUND;
}

/* True once in a wait, when it has lasted CH3RMA_STALL_SECONDS. */
bool ch3rma_wait_has_stalled(struct ch3rma_wait *wait);

/* Prints "process P has waited T s for ...". */
__attribute__((cold, format(printf, 2, 3))) void
ch3rma_wait_tell_stall(const struct ch3rma_wait *wait, const char *format, ...);

#endif
