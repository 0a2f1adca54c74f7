/* What the timed programs share: the choice of cases, sampling, and the kinds of window.
 *
 *   PROGRAM [SUBSTRING...]   runs the cases whose names hold one; each prints "name <TAB> ns"
 *   PROGRAM --list           prints the names
 *   PROGRAM --serve FOLDER   prints "ready", then runs the cases named on the pipe FOLDER/RANK
 *
 * Served cases must come in the list's order. Between them the ranks sleep, so jobs of several
 * libraries can take turns within milliseconds.
 *
 * RMABENCH_MS sets the length of one sample (default 10). A wrong value ends the job. */
#ifndef CH3RMA_BENCH_HARNESS_H
#define CH3RMA_BENCH_HARNESS_H

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { NAME_BYTES = 64, SAMPLES = 5 };
enum flavour { ALLOCATE, CREATE, DYNAMIC };

static int rank, ranks;
static double sample_ns;

static struct {
    char **substrings;
    bool listing;
    FILE *orders;
    char ordered[NAME_BYTES]; /* empty once the pipe has closed */
    char current[NAME_BYTES];
} harness;

static inline double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec * 1e9 + (double)t.tv_nsec;
}

static inline void expect(bool holds, const char *what)
{
    if (holds)
        return;
    (void)fprintf(stderr, "%s: expected %s\n", harness.current, what);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static inline void await_order(void)
{
    (void)fflush(stdout);
    if (harness.orders == NULL)
        return;
    if (fgets(harness.ordered, NAME_BYTES, harness.orders) == NULL)
        harness.ordered[0] = '\0';
    harness.ordered[strcspn(harness.ordered, "\n")] = '\0';
}

/* MPI_Init, with MPI_THREAD_MULTIPLE if RMABENCH_THREADS is set. */
static inline void initialize_mpi(int *argc, char ***argv)
{
    const int level = getenv("RMABENCH_THREADS") != NULL ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int given = 0;
    MPI_Init_thread(argc, argv, level, &given);
    expect(given >= level, "threads");
}

/* After MPI_Init. */
static inline void harness_start(int argc, char **argv)
{
    const char *ms = getenv("RMABENCH_MS");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    sample_ns = (ms != NULL ? strtod(ms, NULL) : 10) * 1e6;
    harness.substrings = argv + 1;
    harness.listing = argc == 2 && strcmp(argv[1], "--list") == 0;
    if (argc != 3 || strcmp(argv[1], "--serve") != 0)
        return;
    char path[FILENAME_MAX];
    (void)snprintf(path, sizeof path, "%s/%d", argv[2], rank);
    harness.orders = fopen(path, "r");
    expect(harness.orders != NULL, "a pipe for each rank");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("ready");
    await_order();
}

/* Whether to run the case "group/name" now. If so, end it with report(). */
static inline bool wanted(const char *group, const char *name)
{
    (void)snprintf(harness.current, NAME_BYTES, "%s/%s", group, name);
    if (harness.listing && rank == 0)
        puts(harness.current);
    if (harness.orders != NULL)
        return strcmp(harness.current, harness.ordered) == 0;
    for (char **substring = harness.substrings; *substring != NULL; substring++)
        if (strstr(harness.current, *substring) != NULL)
            return true;
    return harness.substrings[0] == NULL;
}

static inline void report(double ns)
{
    MPI_Barrier(MPI_COMM_WORLD); /* every rank has checked its values */
    if (rank == 0)
        printf("%s\t%.2f\n", harness.current, ns);
    await_order();
}

static inline int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Takes n steps, and gives the nanoseconds that they took. Rank 0's answer counts. */
typedef double sampler(long n);

static inline double shared_sample(sampler *sample, long n)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double time = sample(n);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Bcast(&time, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return time;
}

/* Nanoseconds a step: the median of samples that last about `length`, or one step if that is 0. */
static inline double measure(sampler *sample, double length)
{
    double times[SAMPLES];
    long n = 1;
    (void)shared_sample(sample, 1);
    while (length > 0 && shared_sample(sample, n) < length / 2)
        n *= 2;
    for (int s = 0; s < SAMPLES; s++)
        times[s] = shared_sample(sample, n) / (double)n;
    qsort(times, SAMPLES, sizeof *times, ascending);
    return times[SAMPLES / 2];
}

static inline const char *flavour_name(enum flavour flavour)
{
    return (const char *[]){"allocate", "create", "dynamic"}[flavour];
}

static inline void *private_memory(size_t bytes)
{
    void *memory = aligned_alloc(64, bytes);
    expect(memory != NULL, "enough memory");
    return memory;
}

/* Gives this rank's part. The displacement unit is a byte. */
static inline void *open_window(enum flavour flavour, MPI_Aint bytes, MPI_Win *window)
{
    void *base = NULL;
    if (flavour == ALLOCATE) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, window);
        return base;
    }
    base = private_memory((size_t)bytes);
    if (flavour == DYNAMIC) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, window);
        MPI_Win_attach(*window, base, bytes);
    } else {
        MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, window);
    }
    return base;
}

static inline void close_window(enum flavour flavour, void *base, MPI_Win *window)
{
    if (flavour == DYNAMIC)
        MPI_Win_detach(*window, base);
    MPI_Win_free(window);
    if (flavour != ALLOCATE)
        free(base);
}

#endif
