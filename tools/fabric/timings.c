/* Times the first two ranks, which are on different nodes, on a window of the engine's and on one
 * of the host's own. The other ranks wait. */
#include "fabric.h"

#include <stdio.h>
#include <stdlib.h>

enum { ORIGIN, TARGET, BULK_BYTES = 1 << 20, SLICES = 200 };
enum server { ENGINE, HOST, SERVERS };

static const double BUSY_SECONDS = 0.01;

struct bench {
    MPI_Comm pair;
    MPI_Win win;
    uint64_t *buffer;
    int bytes;
};

static void put(const struct bench *bench)
{
    MPI_Put(bench->buffer, bench->bytes, MPI_BYTE, TARGET, 0, bench->bytes, MPI_BYTE, bench->win);
}

static void get(const struct bench *bench)
{
    MPI_Get(bench->buffer, bench->bytes, MPI_BYTE, TARGET, 0, bench->bytes, MPI_BYTE, bench->win);
}

static void fetch_and_add(const struct bench *bench)
{
    MPI_Fetch_and_op(bench->buffer, bench->buffer + 1, MPI_UINT64_T, TARGET, 0, MPI_SUM,
                     bench->win);
}

/* Both ranks call each of these, and the origin gets the seconds that the operations took. */
typedef void operation(const struct bench *bench);
typedef double loop(const struct bench *bench, operation *issue, int count);

static double with_flushes(const struct bench *bench, operation *issue, int count)
{
    if (job.rank != ORIGIN)
        return 0;
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, bench->win);
    const double began = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        issue(bench);
        MPI_Win_flush(TARGET, bench->win);
    }
    const double seconds = MPI_Wtime() - began;
    MPI_Win_unlock(TARGET, bench->win);
    return seconds;
}

static double with_locks(const struct bench *bench, operation *issue, int count)
{
    const double began = MPI_Wtime();
    for (int i = 0; i < count && job.rank == ORIGIN; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, bench->win);
        issue(bench);
        MPI_Win_unlock(TARGET, bench->win);
    }
    return MPI_Wtime() - began;
}

static double with_fences(const struct bench *bench, operation *issue, int count)
{
    MPI_Win_fence(MPI_MODE_NOPRECEDE, bench->win);
    const double began = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        if (job.rank == ORIGIN)
            issue(bench);
        MPI_Win_fence(i == count - 1 ? MPI_MODE_NOSUCCEED : 0, bench->win);
    }
    return MPI_Wtime() - began;
}

static void compute(double seconds)
{
    for (const double began = MPI_Wtime(); MPI_Wtime() - began < seconds;)
        continue;
}

/* The origin's short delay lets the target leave MPI first. */
static double while_target_computes(const struct bench *bench, operation *issue, int count)
{
    double seconds = 0;
    for (int i = 0; i < count; i++) {
        MPI_Barrier(bench->pair);
        compute(job.rank == ORIGIN ? BUSY_SECONDS / 10 : BUSY_SECONDS);
        seconds += with_locks(bench, issue, 1);
    }
    return seconds;
}

static const struct row {
    const char *name;
    loop *run;
    operation *issue;
    int bytes;
} rows[] = {
    {"put of 8 bytes, flush", with_flushes, put, 8},
    {"get of 8 bytes, flush", with_flushes, get, 8},
    {"fetch-and-add, flush", with_flushes, fetch_and_add, 8},
    {"lock, put, unlock", with_locks, put, 8},
    {"the same, target computing", while_target_computes, put, 8},
    {"put, fence", with_fences, put, 8},
    {"put of 1 MiB, flush", with_flushes, put, BULK_BYTES},
    {"get of 1 MiB, flush", with_flushes, get, BULK_BYTES},
};

/* Seconds for one operation, from the first batch that fills its slice of the time. The smaller
 * batches before it warm up. */
static double measure(struct bench *bench, const struct row *row)
{
    bench->bytes = row->bytes;
    for (int count = 1;; count *= 2) {
        const double began = MPI_Wtime();
        const double seconds = row->run(bench, row->issue, count);
        int enough = count > 1 && MPI_Wtime() - began > job.seconds / SLICES;
        MPI_Bcast(&enough, 1, MPI_INT, ORIGIN, bench->pair);
        if (enough)
            return seconds / count;
    }
}

/* Leaves zeros if the host cannot make a window of its own between these ranks. */
static void measure_all(struct bench *bench, enum server server, double seconds[])
{
    void *memory = NULL;
    MPI_Info info;
    MPI_Info_create(&info);
    if (server == HOST) {
        MPI_Info_set(info, "ch3rma_enable", "false");
        MPI_Comm_set_errhandler(bench->pair, MPI_ERRORS_RETURN);
    }
    const int error = MPI_Win_allocate(BULK_BYTES, 1, info, bench->pair, &memory, &bench->win);
    MPI_Info_free(&info);
    if (error != MPI_SUCCESS)
        return;
    job_watch_comm(bench->pair);
    job_watch_window(bench->win);
    for (int i = 0; i < LENGTH(rows); i++)
        seconds[i] = measure(bench, &rows[i]);
    MPI_Win_free(&bench->win);
}

static void print_figure(const struct row *row, double seconds)
{
    if (row->bytes == BULK_BYTES)
        printf("%10.0f MB/s", BULK_BYTES / seconds / 1e6);
    else
        printf("%10.2f us  ", seconds * 1e6);
}

static void print_row(const struct row *row, double engine, double host)
{
    printf("  %-30s", row->name);
    print_figure(row, engine);
    if (host > 0) {
        print_figure(row, host);
        printf("%9.2f\n", host / engine);
    } else {
        puts(" no window");
    }
}

void compare_speeds(void)
{
    double seconds[SERVERS][LENGTH(rows)] = {{0}};
    struct bench bench = {.buffer = job_allocate(BULK_BYTES)};
    MPI_Comm_split(job.comm, job.rank <= TARGET ? 0 : MPI_UNDEFINED, job.rank, &bench.pair);
    for (int server = 0; server < SERVERS; server++) {
        job_step("the timing of %s", server == ENGINE ? "ch3rma" : "the host's own RMA");
        if (job.rank <= TARGET)
            measure_all(&bench, server, seconds[server]);
        MPI_Barrier(job.comm);
    }
    if (job.rank <= TARGET)
        MPI_Comm_free(&bench.pair);
    free(bench.buffer);
    if (job.rank != ORIGIN)
        return;
    printf("\n%-32s%10s%15s%14s\n", "Speed between two ranks", "ch3rma", "host", "speed-up");
    for (int i = 0; i < LENGTH(rows); i++)
        print_row(&rows[i], seconds[ENGINE][i], seconds[HOST][i]);
}
