/* Nothing waits for the target to call MPI, not even the first contact: the target only watches a
 * word of its own memory, which the origin sets after whole epochs of every kind of transfer.
 * ranks: 4
 */
#include "case.h"

enum { WORDS = 20000, FLAG = WORDS, ORIGIN = 0, LEAVE_MPI_MICROSECONDS = 20000 };

static void work_on(const struct window *window, int target)
{
    static long source[WORDS];
    static long result[WORDS];
    const long one = 1;
    MPI_Aint first = at(window, target, 0);
    for (int i = 0; i < WORDS; i++)
        source[i] = i + target;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
    MPI_Put(source, WORDS, MPI_LONG, target, first, WORDS, MPI_LONG, window->win);
    MPI_Win_unlock(target, window->win);

    MPI_Win_lock_all(0, window->win);
    MPI_Accumulate(source, WORDS, MPI_LONG, target, first, WORDS, MPI_LONG, MPI_SUM, window->win);
    MPI_Win_flush_all(window->win);
    MPI_Get(result, WORDS, MPI_LONG, target, first, WORDS, MPI_LONG, window->win);
    MPI_Win_unlock_all(window->win);
    for (int i = 0; i < WORDS; i++)
        CHECK(result[i] == 2 * source[i], "word %d of rank %d is %ld", i, target, result[i]);

    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
    put_word(window, target, FLAG, &one);
    MPI_Win_unlock(target, window->win);
}

static void watch_flag(const struct window *window)
{
    _Atomic long *flag = (_Atomic long *)window->memory + FLAG;
    for (int waited = 0; !*flag && waited < PATIENCE_SECONDS * 1000; waited++)
        usleep(1000);
    CHECK(*flag, "the origin waits for this rank to call MPI");
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, (FLAG + 1) * sizeof(long));
    if (me == ORIGIN) {
        usleep(LEAVE_MPI_MICROSECONDS);
        for (int target = ranks - 1; target > ORIGIN; target--)
            work_on(&window, target);
    } else {
        watch_flag(&window);
    }
    window_close(&window);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
