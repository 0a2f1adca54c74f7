/* What each step asks of the network card, between two ranks on the strict NIC. bench/wire runs it
 * and explains the columns. */
#include "nic_counts.h"

enum { WORDS = 1 << 17, STEPS = 50, BURST = 64, COLUMN_WORDS = 1024, TARGET = 1 };

static int rank;
static MPI_Win window;
static MPI_Aint start; /* of the target's memory */
static int64_t local[WORDS], exposed[WORDS];
static MPI_Datatype column;
static MPI_Group peer;

static void put(int words, MPI_Aint offset)
{
    MPI_Put(local, words, MPI_INT64_T, TARGET, start + offset, words, MPI_INT64_T, window);
}

static void get(int words)
{
    MPI_Get(local, words, MPI_INT64_T, TARGET, start, words, MPI_INT64_T, window);
}

static void put8(void)
{
    put(1, 0);
}

static void get8(void)
{
    get(1);
}

static void put_burst(void)
{
    for (MPI_Aint offset = 0; offset < BURST * 8; offset += 8)
        put(1, offset);
}

static void put_scattered(void)
{
    for (MPI_Aint offset = 0; offset < BURST * 64; offset += 64)
        put(1, offset);
}

static void put_column(void)
{
    MPI_Put(local, COLUMN_WORDS, MPI_INT64_T, TARGET, start, 1, column, window);
}

static void put1m(void)
{
    put(WORDS, 0);
}

static void get1m(void)
{
    get(WORDS);
}

static void acc8(void)
{
    MPI_Accumulate(local, 1, MPI_INT64_T, TARGET, start, 1, MPI_INT64_T, MPI_SUM, window);
}

static void fetch_add(void)
{
    MPI_Fetch_and_op(&local[0], &local[1], MPI_INT64_T, TARGET, start, MPI_SUM, window);
}

static void compare_swap(void)
{
    MPI_Compare_and_swap(&local[0], &local[1], &local[2], MPI_INT64_T, TARGET, start, window);
}

/* ---- The epochs: both ranks call each, for a number of steps ---- */

static void flushed(void (*operate)(void), int steps)
{
    for (int step = 0; step < steps && rank != TARGET; step++) {
        operate();
        MPI_Win_flush(TARGET, window);
    }
}

static void locked(void (*operate)(void), int steps)
{
    for (int step = 0; step < steps && rank != TARGET; step++) {
        MPI_Win_lock(operate == get8 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
        operate();
        MPI_Win_unlock(TARGET, window);
    }
}

static void fenced(void (*operate)(void), int steps)
{
    for (int step = 0; step < steps; step++) {
        if (rank != TARGET)
            operate();
        MPI_Win_fence(0, window);
    }
}

static void posted(void (*operate)(void), int steps)
{
    for (int step = 0; step < steps; step++) {
        if (rank == TARGET) {
            MPI_Win_post(peer, 0, window);
            MPI_Win_wait(window);
        } else {
            MPI_Win_start(peer, 0, window);
            operate();
            MPI_Win_complete(window);
        }
    }
}

static const struct step {
    const char *name;
    void (*epoch)(void (*operate)(void), int steps);
    void (*operate)(void);
} steps[] = {
    {"put8", flushed, put8},
    {"get8", flushed, get8},
    {"put_burst", flushed, put_burst},
    {"put_scattered", flushed, put_scattered},
    {"put_column", flushed, put_column},
    {"put1m", flushed, put1m},
    {"get1m", flushed, get1m},
    {"acc8", flushed, acc8},
    {"fetch_add", flushed, fetch_add},
    {"compare_swap", flushed, compare_swap},
    {"lock_put", locked, put8},
    {"lock_get", locked, get8},
    {"fence_put", fenced, put8},
    {"pscw_put", posted, put8},
};

static const struct {
    int rank;
    const char *count;
} columns[] = {{0, "requests"},
               {0, "doorbells"},
               {0, "signalled"},
               {TARGET, "requests"},
               {TARGET, "receives_completed"},
               {TARGET, "completion_events"}};

enum { COLUMNS = sizeof columns / sizeof *columns };

/* No rank is inside a step while any reads its counts. */
static void read_counts(double counts[COLUMNS])
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (size_t i = 0; i < COLUMNS; i++)
        counts[i] = columns[i].rank == rank ? nic_count(columns[i].count) : 0;
    MPI_Allreduce(MPI_IN_PLACE, counts, COLUMNS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void measure(const char *flavour, const struct step *step)
{
    double before[COLUMNS];
    double after[COLUMNS];
    const bool locks_all = step->epoch == flushed && rank != TARGET;
    if (locks_all)
        MPI_Win_lock_all(0, window);
    if (step->epoch == fenced)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    step->epoch(step->operate, 2); /* connects, registers and fetches keys */
    read_counts(before);
    step->epoch(step->operate, STEPS);
    read_counts(after);
    if (locks_all)
        MPI_Win_unlock_all(window);
    if (step->epoch == fenced)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    if (rank == TARGET)
        return;
    printf("%s/%s", flavour, step->name);
    for (size_t i = 0; i < COLUMNS; i++)
        printf("\t%g", (after[i] - before[i]) / STEPS);
    printf("\n");
}

static void measure_all(const char *flavour)
{
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        measure(flavour, &steps[i]);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    int size = 0;
    MPI_Group world;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(size == 2, "two ranks");
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &rank, &peer);
    MPI_Type_vector(COLUMN_WORDS, 1, 16, MPI_INT64_T, &column);
    MPI_Type_commit(&column);

    MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    measure_all("create");

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, exposed, sizeof exposed);
    MPI_Get_address(exposed, &start);
    MPI_Bcast(&start, 1, MPI_AINT, TARGET, MPI_COMM_WORLD);
    measure_all("dynamic");

    MPI_Type_free(&column);
    MPI_Group_free(&peer);
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
