/* All ranks work on one word of rank 0 for a fixed time. The figure is the mean, over the ranks, of
 * the time that a rank takes for a step, so starving some does not pay. harness.h has the usage. */
#include "harness.h"

#include <stdint.h>

enum {
    SAMPLE_STRETCH = 50, /* with more ranks than cores, a sample must span many time slices */
    BATCH_NS = 10000,    /* between readings of the clock */
    WINDOW_BYTES = 64,
};

static const int64_t one = 1;
static MPI_Win window;

static void counter(void)
{
    int64_t ticket = 0;
    MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, window);
    MPI_Win_flush(0, window);
}

static void lock_add(void)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, window);
    MPI_Win_unlock(0, window);
}

/* Only the lock keeps this sum right. */
static void lock_get_put(void)
{
    int64_t value = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Get(&value, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window);
    MPI_Win_flush(0, window);
    value++;
    MPI_Put(&value, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, window);
    MPI_Win_unlock(0, window);
}

static const struct contest {
    const char *name;
    void (*step)(void);
} contests[] = {{"counter", counter}, {"lock_add", lock_add}, {"lock_get_put", lock_get_put}};

/* Gives this rank's nanoseconds a step. */
static double compete(void (*step)(void), double *steps)
{
    const double start = now();
    double latest = start;
    for (long batch = 1; latest - start < SAMPLE_STRETCH * sample_ns;) {
        const double before = latest;
        for (long i = 0; i < batch; i++)
            step();
        *steps += (double)batch;
        latest = now();
        batch = latest - before < BATCH_NS ? 2 * batch : (batch + 1) / 2;
    }
    return (latest - start) / *steps;
}

static int64_t take_sum(int64_t *word)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    const int64_t sum = *word;
    *word = 0;
    MPI_Win_unlock(rank, window);
    return sum;
}

static double time_contest(void (*step)(void), int64_t *word)
{
    enum { TIME, STEPS, TOTALS };
    double totals[TOTALS] = {0};
    (void)take_sum(word);
    MPI_Barrier(MPI_COMM_WORLD);
    if (step == counter)
        MPI_Win_lock_all(0, window);
    step(); /* a library may take its lock, or connect, only now */
    MPI_Barrier(MPI_COMM_WORLD);
    totals[TIME] = compete(step, &totals[STEPS]);
    if (step == counter)
        MPI_Win_unlock_all(window);
    MPI_Allreduce(MPI_IN_PLACE, totals, TOTALS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    expect(rank != 0 || take_sum(word) == (int64_t)totals[STEPS] + ranks, "one for each step");
    return totals[TIME] / ranks;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    harness_start(argc, argv);
    for (enum flavour flavour = ALLOCATE; flavour <= CREATE; flavour++) {
        int64_t *word = open_window(flavour, WINDOW_BYTES, &window);
        for (size_t k = 0; k < sizeof contests / sizeof *contests; k++)
            if (wanted(flavour_name(flavour), contests[k].name))
                report(time_contest(contests[k].step, word));
        close_window(flavour, word, &window);
    }
    return MPI_Finalize();
}
