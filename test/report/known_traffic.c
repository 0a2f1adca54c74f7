/* Traffic whose report is known, on two ranks: each works on the other's memory.
 * The argument names the first window; without one, the program makes no window at all. */
#include "mpi/case.h"

enum { WORDS = 1 << 17, SMALL_PUTS = 1500, LARGE_PUTS = 50, COUNTS = 10, SHORT_LIVES = 3 };

static double source[WORDS], memory[WORDS];

static void exchange(const char *name)
{
    MPI_Win win;
    MPI_Win_create(memory, sizeof memory, sizeof *memory, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_name(win, name);
    source[0] = me + 1;
    MPI_Win_fence(0, win);
    for (int i = 0; i < SMALL_PUTS; i++)
        MPI_Put(source, 1, MPI_DOUBLE, 1 - me, i, 1, MPI_DOUBLE, win);
    if (me == 1)
        usleep(300000);
    MPI_Win_fence(0, win);
    CHECK(memory[SMALL_PUTS - 1] == 2 - me, "the last put left %g", memory[SMALL_PUTS - 1]);
    MPI_Win_free(&win);
}

static void count_and_stream(void)
{
    MPI_Win win;
    int64_t *base;
    const int64_t one = 1;
    int64_t seen = 0;
    MPI_Win_allocate(sizeof source + sizeof one, sizeof one, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_set_name(win, "counter");
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - me, 0, win);
    MPI_Accumulate(&one, 1, MPI_INT64_T, 1 - me, 0, 1, MPI_INT64_T, MPI_REPLACE, win);
    for (int i = 0; i < COUNTS; i++) {
        MPI_Fetch_and_op(&one, &seen, MPI_INT64_T, 1 - me, 0, MPI_SUM, win);
        MPI_Win_flush(1 - me, win);
    }
    int64_t last = 0;
    MPI_Compare_and_swap(&one, &one, &last, MPI_INT64_T, 1 - me, 0, win);
    for (int i = 0; i < LARGE_PUTS; i++) {
        MPI_Put(source, WORDS, MPI_DOUBLE, 1 - me, 1, WORDS, MPI_DOUBLE, win);
        MPI_Win_flush(1 - me, win);
    }
    MPI_Get(memory, 2, MPI_DOUBLE, 1 - me, 1, 2, MPI_DOUBLE, win);
    MPI_Win_unlock(1 - me, win);
    CHECK(seen == COUNTS && last == COUNTS + 1, "the counter reached %d", (int)last);
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    begin(2, MPI_THREAD_SINGLE);
    if (argc > 1) {
        exchange(argv[1]);
        count_and_stream();
        for (int i = 0; i < SHORT_LIVES; i++) {
            MPI_Win win;
            MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
            MPI_Win_free(&win);
        }
    }
    return end();
}
