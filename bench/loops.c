/* rmabench's bulk and strided cases as a programmer would write them for a shared window: the
 * shapes are known to the compiler, and nothing is checked or locked. harness.h has the usage. */
#include "harness.h"

#include <stdatomic.h>

enum { WORDS = 1 << 17, BYTES = WORDS * 8, TILE = 8192 };
enum { COLUMN = 1024, COLUMN_STRIDE = 16, ROWS = 128, ROW = 64, ROW_STRIDE = 256 };

static void copy(double *restrict to, const double *restrict from)
{
    memcpy(to, from, BYTES);
}

static void scatter_column(double *restrict to, const double *restrict from)
{
    for (size_t k = 0; k < COLUMN; k++)
        to[k * COLUMN_STRIDE] = from[k];
}

static void gather_rows(double *restrict to, const double *restrict from)
{
    for (size_t row = 0; row < ROWS; row++)
        for (size_t k = 0; k < ROW; k++)
            to[row * ROW + k] = from[row * ROW_STRIDE + k];
}

static void add_tile(double *restrict to, const double *restrict from)
{
    for (size_t k = 0; k < TILE; k++)
        to[k] += from[k];
}

static void add_rows(double *restrict to, const double *restrict from)
{
    for (size_t row = 0; row < ROWS; row++)
        for (size_t k = 0; k < ROW; k++)
            to[row * ROW_STRIDE + k] += from[row * ROW + k];
}

static const struct loop {
    const char *name;
    void (*run)(double *restrict to, const double *restrict from);
    bool reads;
    int words; /* that it changes */
} loops[] = {
    {"put1m", copy, false, WORDS},
    {"get1m", copy, true, WORDS},
    {"put_column", scatter_column, false, COLUMN},
    {"get_rows", gather_rows, true, TILE},
    {"acc64k", add_tile, false, TILE},
    {"acc_rows", add_rows, false, TILE},
};

static const struct loop *running;
static double *destination, *source;

static double sample(long n)
{
    const double start = now();
    for (long i = 0; i < n && rank == 0; i++) {
        running->run(destination, source);
        atomic_thread_fence(memory_order_seq_cst); /* what a flush promises */
    }
    return now() - start;
}

static double time_loop(double *local, double *remote)
{
    destination = running->reads ? local : remote;
    source = running->reads ? remote : local;
    for (int k = 0; k < WORDS && rank == 0; k++) {
        destination[k] = 0;
        source[k] = k + 1;
    }
    const double ns = measure(sample, sample_ns);
    int changed = 0;
    for (int k = 0; k < WORDS && rank == 0; k++)
        changed += destination[k] != 0;
    expect(rank != 0 || changed == running->words, "as many words as the shape has");
    return ns;
}

int main(int argc, char **argv)
{
    MPI_Win window;
    MPI_Aint bytes = 0;
    int unit = 0;
    double *remote = NULL;
    MPI_Init(&argc, &argv);
    harness_start(argc, argv);
    expect(ranks == 2, "two ranks");
    double *local = private_memory(BYTES);
    MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &remote, &window);
    MPI_Win_shared_query(window, 1, &bytes, &unit, &remote);
    for (running = loops; running < loops + sizeof loops / sizeof *loops; running++)
        if (wanted("loop", running->name))
            report(time_loop(local, remote));
    MPI_Win_free(&window);
    free(local);
    return MPI_Finalize();
}
