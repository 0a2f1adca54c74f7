/* A writer gets in under steady readers, with lock or lock_all, and a reader under steady writers.
 * The steady ranks hold the lock nearly all the time and stop only when the loner has been inside.
 * ranks: 4
 */
#include "case.h"

enum { TARGET = 0, HOLD_MICROSECONDS = 700, HEAD_START_MICROSECONDS = 5000 };

static long visit(const struct window *window, enum hold hold, long amount)
{
    acquire(hold, TARGET, 0, window->win);
    long visits = add_to_word(window, TARGET, 0, amount);
    usleep(HOLD_MICROSECONDS + 170 * me); /* unequal, so that the holds overlap */
    release(hold, TARGET, window->win);
    return visits;
}

static void compete(const struct window *window, int loner, enum hold lone, enum hold steady,
                    long round)
{
    MPI_Barrier(WORLD);
    if (me == loner) {
        usleep(HEAD_START_MICROSECONDS);
        visit(window, lone, 1);
        return;
    }
    double start = MPI_Wtime();
    bool admitted = false;
    while (!admitted && MPI_Wtime() - start < PATIENCE_SECONDS)
        admitted = visit(window, steady, 0) == round;
    CHECK(admitted, "rank %d starved with lock kind %d under kind %d", loner, lone, steady);
}

static void test(enum flavor flavor)
{
    static const int loners[] = {TARGET, 1, 3};
    struct window window = window_open(flavor, sizeof(long));
    long round = 0;
    for (int i = 0; i < LENGTH(loners); i++) {
        compete(&window, loners[i], EXCLUSIVE, SHARED, ++round);
        compete(&window, loners[i], EXCLUSIVE, ALL, ++round);
        for (enum hold lone = SHARED; lone <= ALL; lone++)
            compete(&window, loners[i], lone, EXCLUSIVE, ++round);
    }
    window_close(&window);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
