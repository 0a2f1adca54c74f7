/* Times a small operation and its flush from one thread, and from two at once on windows of their
 * own, on one rank. The figure is a thread's time for a step. harness.h has the usage. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "harness.h"

#include <pthread.h>
#include <sched.h>
#include <stdint.h>

enum { MOST_THREADS = 2 };

static struct worker {
    _Alignas(128) MPI_Win window;
    long *own;
    long steps;
    pthread_t thread;
} workers[MOST_THREADS];

static int threads;
static bool adds;
static long steps_in_sample;

static void *work(void *argument)
{
    struct worker *worker = argument;
    const long one = 1;
    for (long k = 0; k < steps_in_sample; k++) {
        const long value = ++worker->steps;
        if (adds)
            MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, worker->window);
        else
            MPI_Put(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, worker->window);
        MPI_Win_flush(0, worker->window);
    }
    expect(*worker->own == worker->steps, "the number of steps");
    return NULL;
}

static double sample(long n)
{
    steps_in_sample = n;
    const double start = now();
    for (int k = 0; k < threads; k++)
        expect(pthread_create(&workers[k].thread, NULL, work, &workers[k]) == 0, "a thread");
    for (int k = 0; k < threads; k++)
        expect(pthread_join(workers[k].thread, NULL) == 0, "the thread's end");
    return now() - start;
}

int main(int argc, char **argv)
{
    int given = 0;
    cpu_set_t all;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &given);
    harness_start(argc, argv);
    memset(&all, UINT8_MAX, sizeof all); /* the launcher has bound the rank to one core */
    expect(given == MPI_THREAD_MULTIPLE && ranks == 1 &&
               sched_setaffinity(0, sizeof all, &all) == 0,
           "one rank, with threads on any core");
    for (int k = 0; k < MOST_THREADS; k++) {
        workers[k].own = open_window(ALLOCATE, sizeof(long), &workers[k].window);
        MPI_Win_lock_all(0, workers[k].window);
    }
    for (threads = 1; threads <= MOST_THREADS; threads++)
        for (int kind = 0; kind < 2; kind++) {
            adds = kind == 1;
            if (wanted(threads == 1 ? "one" : "two", adds ? "acc8" : "put8"))
                report(measure(sample, sample_ns));
        }
    for (int k = 0; k < MOST_THREADS; k++) {
        MPI_Win_unlock_all(workers[k].window);
        close_window(ALLOCATE, workers[k].own, &workers[k].window);
    }
    return MPI_Finalize();
}
