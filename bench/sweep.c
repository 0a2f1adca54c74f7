/* A put, get or sum with its flush, from 8 bytes to 16 MiB, between two ranks. Cases are named
 * "flavour/operation/size". harness.h has the usage. */
#include "harness.h"

enum { MOST_WORDS = 1 << 21, GROWTH = 8, TARGET = 1 };
enum operation { PUT, GET, SUM };

static MPI_Win window;
static double *exposed, *local;
static enum operation operation;
static int words;
static long steps_done;

static void step(void)
{
    if (operation == PUT)
        MPI_Put(local, words, MPI_DOUBLE, TARGET, 0, words, MPI_DOUBLE, window);
    else if (operation == GET)
        MPI_Get(local, words, MPI_DOUBLE, TARGET, 0, words, MPI_DOUBLE, window);
    else
        MPI_Accumulate(local, words, MPI_DOUBLE, TARGET, 0, words, MPI_DOUBLE, MPI_SUM, window);
    MPI_Win_flush(TARGET, window);
}

static double sample(long n)
{
    steps_done += n;
    if (rank == TARGET)
        return 0;
    MPI_Win_lock_all(0, window);
    const double start = now();
    for (long i = 0; i < n; i++)
        step();
    const double time = now() - start;
    MPI_Win_unlock_all(window);
    return time;
}

static double time_size(void)
{
    double *own = rank == TARGET ? exposed : local;
    const bool receives = (rank == TARGET) != (operation == GET);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    for (int k = 0; k < words; k++)
        own[k] = receives ? 0 : k + 1;
    MPI_Win_unlock(rank, window);
    steps_done = 0;

    const double ns = measure(sample, sample_ns);

    const double times = operation == SUM ? (double)steps_done : 1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    for (int k = 0; k < words && receives; k++)
        expect(own[k] == (k + 1) * times, "the other rank's values");
    MPI_Win_unlock(rank, window);
    return ns;
}

static void sweep(enum flavour flavour)
{
    static const char *const names[] = {[PUT] = "put", [GET] = "get", [SUM] = "sum"};
    static const char *const units[] = {"B", "KiB", "MiB"};
    for (words = 1; words <= MOST_WORDS; words *= GROWTH) {
        char name[NAME_BYTES / 2];
        const int bytes = words * (int)sizeof *local;
        const int unit = (bytes >= 1 << 10) + (bytes >= 1 << 20);
        (void)snprintf(name, sizeof name, "%s/%d%s", names[operation], bytes >> (10 * unit),
                       units[unit]);
        if (wanted(flavour_name(flavour), name))
            report(time_size());
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    harness_start(argc, argv);
    expect(ranks == 2, "two ranks");
    local = private_memory(MOST_WORDS * sizeof *local);
    for (enum flavour flavour = ALLOCATE; flavour <= CREATE; flavour++) {
        exposed = open_window(flavour, MOST_WORDS * sizeof *exposed, &window);
        for (operation = PUT; operation <= SUM; operation++)
            sweep(flavour);
        close_window(flavour, exposed, &window);
    }
    free(local);
    return MPI_Finalize();
}
