/* All ranks work on one word of rank 0. The figure is the time until the last has finished, over
 * the steps of all. harness.h has the usage. */
#include "harness.h"

#include <stdint.h>

/* With more ranks than cores, a sample has to span several time slices. */
enum { SAMPLE_STRETCH = 20, WINDOW_BYTES = 64 };

static const int64_t one = 1;
static MPI_Win window;
static long steps_done; /* by each rank */

static void counter(long n)
{
    int64_t last = -1;
    MPI_Win_lock_all(0, window);
    for (long i = 0; i < n; i++) {
        int64_t ticket = 0;
        MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window);
        MPI_Win_flush(0, window);
        expect(ticket > last, "tickets that grow");
        last = ticket;
    }
    MPI_Win_unlock_all(window);
}

static void lock_add(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, window);
        MPI_Win_unlock(0, window);
    }
}

/* Only the lock keeps this sum right. */
static void lock_get_put(long n)
{
    for (long i = 0; i < n; i++) {
        int64_t value = 0;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Get(&value, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window);
        MPI_Win_flush(0, window);
        value++;
        MPI_Put(&value, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window);
        MPI_Win_unlock(0, window);
    }
}

static const struct contest {
    const char *name;
    void (*run)(long n);
} contests[] = {{"counter", counter}, {"lock_add", lock_add}, {"lock_get_put", lock_get_put}};

static const struct contest *running;

/* The ranks share a clock, so the barriers around a sample need not be timed. */
static double sample(long n)
{
    double span[2] = {-now(), 0};
    running->run(n);
    span[1] = now();
    steps_done += n;
    MPI_Allreduce(MPI_IN_PLACE, span, 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return span[0] + span[1];
}

static int64_t take_sum(int64_t *word)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    const int64_t sum = *word;
    *word = 0;
    MPI_Win_unlock(rank, window);
    return sum;
}

static double time_contest(int64_t *word)
{
    (void)take_sum(word);
    steps_done = 0;
    const double ns = measure(sample, SAMPLE_STRETCH * sample_ns) / ranks;
    expect(rank != 0 || take_sum(word) == steps_done * ranks, "one for each step");
    return ns;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    harness_start(argc, argv);
    for (enum flavour flavour = ALLOCATE; flavour <= CREATE; flavour++) {
        int64_t *word = open_window(flavour, WINDOW_BYTES, &window);
        for (size_t k = 0; k < sizeof contests / sizeof *contests; k++) {
            running = &contests[k];
            if (wanted(flavour_name(flavour), running->name))
                report(time_contest(word));
        }
        close_window(flavour, word, &window);
    }
    return MPI_Finalize();
}
