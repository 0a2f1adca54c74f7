/* What each step asks of the network card, between two ranks on the strict NIC. bench/wire runs it
 * and explains the columns. */
#include "nic_counts.h"
#include "tap.h"

#include <string.h>
#include <unistd.h>

enum { WORDS = 1 << 17, BURST = 64, COLUMN_WORDS = 1024, TARGET = 1, FLAVOURS = 2 };
enum { WARMING_STEPS = 2, STEPS = 10, NAP_MICROSECONDS = 2000 };

static struct {
    struct tap_clock clock;
    _Atomic int cases_done; /* by the origin */
} * page;                   /* both ranks map it */

static int rank;
static MPI_Win windows[FLAVOURS], window;
static MPI_Aint target_address;
static MPI_Aint start; /* of the target's memory, in `window` */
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

enum { KINDS = sizeof steps / sizeof *steps };
enum { TRIPS, REQUESTS, DOORBELLS, SIGNALLED, ZERO_COPY, ANSWERS, FRAMES, WAKES, COLUMNS };

static bool is_passive(const struct step *step)
{
    return step->epoch == flushed || step->epoch == locked;
}

/* Adds this rank's counts, while no rank is inside a step. */
static void add_counts(double row[COLUMNS], double weight)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == TARGET) {
        row[ANSWERS] += weight * nic_count("requests");
        row[FRAMES] += weight * nic_count("receives_completed");
        row[WAKES] += weight * nic_count("completion_events");
    } else {
        row[REQUESTS] += weight * nic_count("requests");
        row[DOORBELLS] += weight * nic_count("doorbells");
        row[SIGNALLED] += weight * nic_count("signalled");
        row[ZERO_COPY] += weight * (double)tap_bytes_in_place();
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* A passive target sleeps outside MPI, and its agent has time to fall asleep before each step. */
static void count_work(const struct step *step, double row[COLUMNS])
{
    static int cases;
    usleep(STEPS * NAP_MICROSECONDS); /* for the agent to take the events of earlier steps */
    add_counts(row, -1);
    for (int i = 0; i < STEPS; i++) {
        if (is_passive(step) && rank != TARGET)
            usleep(NAP_MICROSECONDS);
        step->epoch(step->operate, 1);
    }
    cases++;
    if (rank != TARGET)
        page->cases_done = cases;
    while (page->cases_done < cases)
        usleep(NAP_MICROSECONDS);
    add_counts(row, 1);
}

static void count_trips(const struct step *step, double row[COLUMNS])
{
    const uint64_t before = tap_hops();
    step->epoch(step->operate, STEPS);
    if (rank != TARGET)
        row[TRIPS] = (double)(tap_hops() - before) / 2;
}

typedef void counter(const struct step *step, double row[COLUMNS]);

static void count_step(counter *count, const struct step *step, double row[COLUMNS])
{
    const bool locks_all = step->epoch == flushed && rank != TARGET;
    if (locks_all)
        MPI_Win_lock_all(0, window);
    if (step->epoch == fenced)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    step->epoch(step->operate, WARMING_STEPS); /* connects, registers and fetches keys */
    count(step, row);
    if (locks_all)
        MPI_Win_unlock_all(window);
    if (step->epoch == fenced)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void count_all(counter *count, double table[FLAVOURS][KINDS][COLUMNS])
{
    for (int dynamic = 0; dynamic < FLAVOURS; dynamic++) {
        window = windows[dynamic];
        start = dynamic ? target_address : 0;
        for (int kind = 0; kind < KINDS; kind++)
            count_step(count, &steps[kind], table[dynamic][kind]);
    }
}

static void open_windows(void)
{
    MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &windows[0]);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &windows[1]);
    MPI_Win_attach(windows[1], exposed, sizeof exposed);
    MPI_Get_address(exposed, &target_address);
    MPI_Bcast(&target_address, 1, MPI_AINT, TARGET, MPI_COMM_WORLD);
    tap_watch((struct tap_span){(uintptr_t)local, sizeof local},
              (struct tap_span){(uint64_t)target_address, sizeof exposed});
}

static void print_table(double table[FLAVOURS][KINDS][COLUMNS])
{
    puts("step\ttrips\trequests\tdoorbells\tsignalled\tzero-copy\tanswers\tframes\twakes");
    for (int dynamic = 0; dynamic < FLAVOURS; dynamic++) {
        for (int kind = 0; kind < KINDS; kind++) {
            printf("%s/%s", dynamic ? "dynamic" : "create", steps[kind].name);
            for (int i = 0; i < COLUMNS; i++)
                printf("\t%.10g", table[dynamic][kind][i] / STEPS);
            putchar('\n');
        }
    }
}

static MPI_Win share_page(void)
{
    MPI_Win holder;
    MPI_Aint bytes = 0;
    int unit = 0;
    MPI_Win_allocate_shared(sizeof *page, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &page, &holder);
    memset(page, 0, sizeof *page);
    MPI_Win_shared_query(holder, 0, &bytes, &unit, &page);
    MPI_Barrier(MPI_COMM_WORLD);
    return holder;
}

int main(int argc, char **argv)
{
    static double table[FLAVOURS][KINDS][COLUMNS];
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
    MPI_Win holder = share_page();
    open_windows();

    count_all(count_work, table);
    tap_enter_lockstep(&page->clock, rank);
    MPI_Barrier(MPI_COMM_WORLD);
    count_all(count_trips, table);
    tap_leave_lockstep();

    MPI_Allreduce(MPI_IN_PLACE, table, FLAVOURS * KINDS * COLUMNS, MPI_DOUBLE, MPI_SUM,
                  MPI_COMM_WORLD);
    if (rank == 0)
        print_table(table);
    MPI_Win_free(&windows[0]);
    MPI_Win_free(&windows[1]);
    MPI_Win_free(&holder);
    MPI_Type_free(&column);
    MPI_Group_free(&peer);
    MPI_Group_free(&world);
    return MPI_Finalize();
}
