/* Times MPI one-sided calls between two ranks and checks what they moved.
 *
 *   mpiexec -n 2 rmabench [SUBSTRING]     prints "flavour/case <TAB> nanoseconds per step"
 *
 * Rank 0 is the origin. In passive cases rank 1 waits inside MPI_Barrier, which suits libraries
 * that need the target's help; only busy_target keeps it out of MPI. A wrong value ends the run
 * with status 1. RMABENCH_MS sets the length of one sample (default 10); the median of 5 counts. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WORDS = 1 << 17, BYTES = WORDS * 8, SAMPLES = 5, BURST = 64, TILE = 8192, BUSY_MS = 20 };
enum flavour { ALLOCATE, CREATE, DYNAMIC, FLAVOURS };
enum epoch { LOCK_ALL, OWN_LOCKS, ACTIVE };

static const char *const flavour_name[FLAVOURS] = {"allocate", "create", "dynamic"};
static int rank;
static enum flavour flavour;
static MPI_Win win;
static MPI_Aint at; /* byte displacement of the peer's window */
static double *mine, *local;
static MPI_Datatype column, rows;
static MPI_Group peer;
static long steps_done; /* since the window was last reset */
static double own_time; /* set by a case that times only a part of itself */

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec * 1e9 + (double)t.tv_nsec;
}

static void expect(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "rmabench: wrong result: %s (%s window)\n", what, flavour_name[flavour]);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static void open_window(MPI_Win *w, double **base, MPI_Aint bytes)
{
    if (flavour == ALLOCATE) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, base, w);
        return;
    }
    *base = aligned_alloc(64, (size_t)bytes);
    expect(*base != NULL, "out of memory");
    if (flavour == CREATE) {
        MPI_Win_create(*base, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, w);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, w);
        MPI_Win_attach(*w, *base, bytes);
    }
}

static void close_window(MPI_Win *w, double *base)
{
    if (flavour == DYNAMIC)
        MPI_Win_detach(*w, base);
    MPI_Win_free(w);
    if (flavour != ALLOCATE)
        free(base);
}

static void put8(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Put(local, 1, MPI_DOUBLE, 1, at, 1, MPI_DOUBLE, win);
        MPI_Win_flush(1, win);
    }
}

static void get8(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Get(local, 1, MPI_DOUBLE, 1, at, 1, MPI_DOUBLE, win);
        MPI_Win_flush(1, win);
    }
}

static void put1m(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Put(local, WORDS, MPI_DOUBLE, 1, at, WORDS, MPI_DOUBLE, win);
        MPI_Win_flush(1, win);
    }
}

static void get1m(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Get(local, WORDS, MPI_DOUBLE, 1, at, WORDS, MPI_DOUBLE, win);
        MPI_Win_flush(1, win);
    }
}

static void put_column(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Put(local, 1024, MPI_DOUBLE, 1, at, 1, column, win);
        MPI_Win_flush(1, win);
    }
}

static void get_rows(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Get(local, TILE, MPI_DOUBLE, 1, at, 1, rows, win);
        MPI_Win_flush(1, win);
    }
}

static void acc8(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Accumulate(local, 1, MPI_DOUBLE, 1, at, 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Win_flush(1, win);
    }
}

static void acc64k(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Accumulate(local, TILE, MPI_DOUBLE, 1, at, TILE, MPI_DOUBLE, MPI_SUM, win);
        MPI_Win_flush(1, win);
    }
}

static void acc_rows(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Accumulate(local, TILE, MPI_DOUBLE, 1, at, 1, rows, MPI_SUM, win);
        MPI_Win_flush(1, win);
    }
}

static void put_burst(long n)
{
    for (long i = 0; i < n; i++) {
        for (int k = 0; k < BURST; k++)
            MPI_Put(local + k, 1, MPI_DOUBLE, 1, at + 8 * k, 1, MPI_DOUBLE, win);
        MPI_Win_flush(1, win);
    }
}

static void rget8(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Request request;
        MPI_Rget(local, 1, MPI_DOUBLE, 1, at, 1, MPI_DOUBLE, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void fetch_add(long n)
{
    const int64_t one = 1;
    for (long i = 0; i < n; i++) {
        int64_t old;
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 1, at, MPI_SUM, win);
        MPI_Win_flush(1, win);
        expect(old == steps_done + i, "fetch_add");
    }
}

static void compare_swap(long n)
{
    for (long i = 0; i < n; i++) {
        int64_t old, compare = steps_done + i, next = compare + 1;
        MPI_Compare_and_swap(&next, &compare, &old, MPI_INT64_T, 1, at, win);
        MPI_Win_flush(1, win);
        expect(old == compare, "compare_swap");
    }
}

static void lock_put(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Put(local, 1, MPI_DOUBLE, 1, at, 1, MPI_DOUBLE, win);
        MPI_Win_unlock(1, win);
    }
}

static void lock_get(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Get(local, 1, MPI_DOUBLE, 1, at, 1, MPI_DOUBLE, win);
        MPI_Win_unlock(1, win);
    }
}

static void fence_put(long n)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    for (long i = 0; i < n; i++) {
        if (rank == 0)
            MPI_Put(local, 1, MPI_DOUBLE, 1, at, 1, MPI_DOUBLE, win);
        MPI_Win_fence(i + 1 == n ? MPI_MODE_NOSUCCEED : 0, win);
    }
}

static void pscw_put(long n)
{
    for (long i = 0; i < n; i++) {
        if (rank == 0) {
            MPI_Win_start(peer, 0, win);
            MPI_Put(local, 1, MPI_DOUBLE, 1, at, 1, MPI_DOUBLE, win);
            MPI_Win_complete(win);
        } else {
            MPI_Win_post(peer, 0, win);
            MPI_Win_wait(win);
        }
    }
}

/* One lock, put and unlock, begun a millisecond after the target has gone off to compute. */
static void busy_target(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double until = now() + (rank == 0 ? 1 : BUSY_MS) * 1e6;
        while (now() < until)
            continue;
        if (rank == 0) {
            const double start = now();
            lock_put(1);
            own_time += now() - start;
        }
    }
}

static void window_cycle(long n)
{
    for (long i = 0; i < n; i++) {
        MPI_Win w;
        double *base;
        open_window(&w, &base, 4096);
        close_window(&w, base);
    }
}

/* What must be true afterwards: blocks of `block` doubles, `stride` apart in the target. */
enum effect { NOTHING, WRITES, READS, ADDS };
static const struct bench {
    const char *name;
    void (*run)(long n);
    enum epoch epoch;
    enum effect effect;
    int blocks, block, stride;
} benches[] = {
    {"put8", put8, LOCK_ALL, WRITES, 1, 1, 1},
    {"get8", get8, LOCK_ALL, READS, 1, 1, 1},
    {"rget8", rget8, LOCK_ALL, READS, 1, 1, 1},
    {"put_burst", put_burst, LOCK_ALL, WRITES, 1, BURST, 1},
    {"put1m", put1m, LOCK_ALL, WRITES, 1, WORDS, 1},
    {"get1m", get1m, LOCK_ALL, READS, 1, WORDS, 1},
    {"put_column", put_column, LOCK_ALL, WRITES, 1024, 1, 16},
    {"get_rows", get_rows, LOCK_ALL, READS, 128, 64, 256},
    {"acc8", acc8, LOCK_ALL, ADDS, 1, 1, 1},
    {"acc64k", acc64k, LOCK_ALL, ADDS, 1, TILE, 1},
    {"acc_rows", acc_rows, LOCK_ALL, ADDS, 128, 64, 256},
    {"fetch_add", fetch_add, LOCK_ALL, NOTHING, 0, 0, 0},
    {"compare_swap", compare_swap, LOCK_ALL, NOTHING, 0, 0, 0},
    {"lock_put", lock_put, OWN_LOCKS, WRITES, 1, 1, 1},
    {"lock_get", lock_get, OWN_LOCKS, READS, 1, 1, 1},
    {"fence_put", fence_put, ACTIVE, WRITES, 1, 1, 1},
    {"pscw_put", pscw_put, ACTIVE, WRITES, 1, 1, 1},
    {"busy_target", busy_target, ACTIVE, WRITES, 1, 1, 1},
    {"window_cycle", window_cycle, ACTIVE, NOTHING, 0, 0, 0},
};

static void reset(const struct bench *b)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    for (int k = 0; k < WORDS; k++) {
        mine[k] = b->effect == READS ? k + 1 : 0;
        local[k] = b->effect == READS ? 0 : k + 1;
    }
    MPI_Win_unlock(rank, win);
    steps_done = 0;
}

static void verify(const struct bench *b)
{
    if (rank != (b->effect == READS ? 0 : 1))
        return;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    for (int k = 0; k < b->blocks * b->block; k++) {
        const int there = k / b->block * b->stride + k % b->block;
        if (b->effect == READS)
            expect(local[k] == there + 1, b->name);
        else
            expect(mine[there] == (k + 1.0) * (double)(b->effect == ADDS ? steps_done : 1),
                   b->name);
    }
    MPI_Win_unlock(rank, win);
}

/* Nanoseconds at the origin for n steps; both ranks get the same answer. */
static double sample(const struct bench *b, long n)
{
    const int locks = rank == 0 && b->epoch == LOCK_ALL;
    MPI_Barrier(MPI_COMM_WORLD);
    if (locks)
        MPI_Win_lock_all(0, win);
    own_time = 0;
    double time = now();
    if (rank == 0 || b->epoch == ACTIVE)
        b->run(n);
    time = own_time > 0 ? own_time : now() - time;
    if (locks)
        MPI_Win_unlock_all(win);
    steps_done += n;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Bcast(&time, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return time;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double measure(const struct bench *b, double sample_ns)
{
    double times[SAMPLES];
    long n = 1;
    reset(b);
    sample(b, 1);
    while (b->run != busy_target && sample(b, n) < sample_ns / 2)
        n *= 2;
    for (int s = 0; s < SAMPLES; s++)
        times[s] = sample(b, n) / (double)n;
    verify(b);
    qsort(times, SAMPLES, sizeof *times, ascending);
    return times[SAMPLES / 2];
}

int main(int argc, char **argv)
{
    int size;
    MPI_Group world;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    expect(size == 2, "run with two ranks");
    const char *ms = getenv("RMABENCH_MS");
    const double sample_ns = (ms ? strtod(ms, NULL) : 10) * 1e6;
    const int other = 1 - rank;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &other, &peer);
    MPI_Type_vector(1024, 1, 16, MPI_DOUBLE, &column);
    MPI_Type_vector(128, 64, 256, MPI_DOUBLE, &rows);
    MPI_Type_commit(&column);
    MPI_Type_commit(&rows);
    local = aligned_alloc(64, BYTES);
    expect(local != NULL, "out of memory");

    for (flavour = 0; flavour < FLAVOURS; flavour++) {
        open_window(&win, &mine, BYTES);
        at = 0;
        if (flavour == DYNAMIC) {
            MPI_Get_address(mine, &at);
            MPI_Bcast(&at, 1, MPI_AINT, 1, MPI_COMM_WORLD);
        }
        for (size_t k = 0; k < sizeof benches / sizeof *benches; k++) {
            char name[64];
            snprintf(name, sizeof name, "%s/%s", flavour_name[flavour], benches[k].name);
            if (argc > 1 && !strstr(name, argv[1]))
                continue;
            const double ns = measure(&benches[k], sample_ns);
            if (rank == 0) {
                printf("%s\t%.1f\n", name, ns);
                fflush(stdout);
            }
        }
        MPI_Barrier(MPI_COMM_WORLD);
        close_window(&win, mine);
    }
    free(local);
    MPI_Type_free(&column);
    MPI_Type_free(&rows);
    MPI_Group_free(&peer);
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
