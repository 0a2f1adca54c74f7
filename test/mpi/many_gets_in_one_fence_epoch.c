/* 400000 one-word gets between two fences must all arrive, and must not raise peak memory by more
 * than 64 MiB (a user requirement, not the standard's).
 * ranks: 2
 */
#include "case.h"

#include <sys/resource.h>

enum { GETS = 400000, TABLE = 4096 };

static long peak_kib(void)
{
    struct rusage use;
    if (getrusage(RUSAGE_SELF, &use))
        give_up("getrusage failed");
    return use.ru_maxrss;
}

static void test(enum flavor flavor)
{
    static long got[GETS];
    struct window window = window_open(flavor, TABLE * sizeof(long));
    for (int i = 0; i < TABLE; i++)
        ((long *)window.memory)[i] = 3L * i + me;
    memset(got, -1, sizeof got);
    long before = peak_kib();
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window.win);
    for (int i = 0; me == 0 && i < GETS; i++)
        get_word(&window, 1, i * 31 % TABLE, &got[i]);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.win);
    for (int i = 0; me == 0 && i < GETS; i++)
        CHECK(got[i] == 3L * (i * 31 % TABLE) + 1, "get %d returned %ld", i, got[i]);
    long growth = (peak_kib() - before) / 1024;
    CHECK(growth < 64, "peak memory grew by %ld MiB", growth);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
