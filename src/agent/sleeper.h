/* A thread that blocks all signals and mostly sleeps. */
#ifndef CH3RMA_AGENT_SLEEPER_H
#define CH3RMA_AGENT_SLEEPER_H

#include "util/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct ch3rma_sleeper {
    pthread_t thread;
    const char *name;
    void (*run)(const struct ch3rma_sleeper *self);
    bool running;
    _Atomic bool stopping;
};

ch3rma_status ch3rma_sleeper_start(struct ch3rma_sleeper *sleeper, const char *name,
                                   void (*run)(const struct ch3rma_sleeper *self));
void ch3rma_sleeper_stop(struct ch3rma_sleeper *sleeper, void (*wake)(void));

static inline bool ch3rma_sleeper_must_stop(const struct ch3rma_sleeper *sleeper)
{
    return atomic_load(&sleeper->stopping);
}

#endif
