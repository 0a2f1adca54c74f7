/* Times MPI one-sided calls between two ranks and checks what they moved. harness.h has the usage.
 *
 * Rank 0 is the origin. In passive cases rank 1 waits inside MPI_Barrier, which suits libraries
 * that need the target's help; only busy_target keeps it out of MPI. */
#include "harness.h"

#include <stdint.h>

enum { WORDS = 1 << 17, BYTES = WORDS * 8, BURST = 64, TILE = 8192, BUSY_MS = 20 };
enum epoch { LOCK_ALL, OWN_LOCKS, ACTIVE };

static enum flavour flavour;
static MPI_Win win;
static MPI_Aint at; /* byte displacement of the peer's window */
static double *mine, *local;
static MPI_Datatype column, rows;
static MPI_Group peer;
static long steps_done; /* since the window was last reset */
static double own_time; /* set by a case that times only a part of itself */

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
        expect(old == steps_done + i, "the count so far");
    }
}

static void compare_swap(long n)
{
    for (long i = 0; i < n; i++) {
        int64_t old, compare = steps_done + i, next = compare + 1;
        MPI_Compare_and_swap(&next, &compare, &old, MPI_INT64_T, 1, at, win);
        MPI_Win_flush(1, win);
        expect(old == compare, "the last value swapped in");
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
        void *base = open_window(flavour, 4096, &w);
        close_window(flavour, base, &w);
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
            expect(local[k] == there + 1, "the target's values");
        else
            expect(mine[there] == (k + 1.0) * (double)(b->effect == ADDS ? steps_done : 1),
                   "the origin's values");
    }
    MPI_Win_unlock(rank, win);
}

static const struct bench *running;

static double sample(long n)
{
    const bool locks = rank == 0 && running->epoch == LOCK_ALL;
    if (locks)
        MPI_Win_lock_all(0, win);
    own_time = 0;
    double time = now();
    if (rank == 0 || running->epoch == ACTIVE)
        running->run(n);
    time = own_time > 0 ? own_time : now() - time;
    if (locks)
        MPI_Win_unlock_all(win);
    steps_done += n;
    return time;
}

static void run_flavour(void)
{
    mine = open_window(flavour, BYTES, &win);
    at = 0;
    if (flavour == DYNAMIC) {
        MPI_Get_address(mine, &at);
        MPI_Bcast(&at, 1, MPI_AINT, 1, MPI_COMM_WORLD);
    }
    for (running = benches; running < benches + sizeof benches / sizeof *benches; running++) {
        if (!wanted(flavour_name(flavour), running->name))
            continue;
        reset(running);
        const double ns = measure(sample, running->run == busy_target ? 0 : sample_ns);
        verify(running);
        report(ns);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    close_window(flavour, mine, &win);
}

int main(int argc, char **argv)
{
    MPI_Group world;
    initialize_mpi(&argc, &argv);
    harness_start(argc, argv);
    expect(ranks == 2, "two ranks");
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &peer);
    MPI_Type_vector(1024, 1, 16, MPI_DOUBLE, &column);
    MPI_Type_vector(128, 64, 256, MPI_DOUBLE, &rows);
    MPI_Type_commit(&column);
    MPI_Type_commit(&rows);
    local = private_memory(BYTES);

    for (flavour = ALLOCATE; flavour <= DYNAMIC; flavour++)
        run_flavour();

    free(local);
    MPI_Type_free(&column);
    MPI_Type_free(&rows);
    MPI_Group_free(&peer);
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
