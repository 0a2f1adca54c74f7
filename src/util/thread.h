/* A background thread, which blocks all signals and mostly sleeps. */
#ifndef CH3RMA_UTIL_THREAD_H
#define CH3RMA_UTIL_THREAD_H

#include "util/status.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct ch3rma_thread {
    pthread_t id;
    const char *name;
    void (*run)(const struct ch3rma_thread *self);
    bool running;
    _Atomic bool stopping;
};

ch3rma_status ch3rma_thread_start(struct ch3rma_thread *thread, const char *name,
                                  void (*run)(const struct ch3rma_thread *self));
void ch3rma_thread_stop(struct ch3rma_thread *thread, void (*wake)(void));

static inline bool ch3rma_thread_must_stop(const struct ch3rma_thread *thread)
{
    return atomic_load(&thread->stopping);
}

/* This process's threads, other than these. If that is unknown, more than one. */
int ch3rma_program_threads(void);

#endif
