/* Lock, put, get, accumulate, fetch-and-op and unlock must finish while the target stays outside
 * MPI. The program is valid MPI-3.1, but the deadline is a user requirement: the standard lets the
 * origin wait for the target.
 * ranks: 2
 */
#include "case.h"

/* Returns the seconds that it took. */
static double run_epoch(const struct window *window, long earlier_epochs)
{
    long seven = 7;
    long got = -1;
    long fetched = -1;
    double half = 0.5;
    double start = MPI_Wtime();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window->win);
    put_word(window, 1, 0, &seven);
    MPI_Win_flush(1, window->win);
    get_word(window, 1, 0, &got);
    MPI_Fetch_and_op(&seven, &fetched, MPI_LONG, 1, at(window, 1, 8), MPI_SUM, window->win);
    MPI_Accumulate(&half, 1, MPI_DOUBLE, 1, at(window, 1, 16), 1, MPI_DOUBLE, MPI_SUM, window->win);
    MPI_Win_unlock(1, window->win);
    CHECK(got == 7 && fetched == 7 * earlier_epochs, "got %ld and %ld", got, fetched);
    return MPI_Wtime() - start;
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, 4 * sizeof(long));
    if (me == 0)
        run_epoch(&window, 0); /* sets up connections */
    MPI_Barrier(WORLD);
    usleep(me == 1 ? 1000000 : 150000); /* the target has left the barrier first */
    if (me == 0) {
        double seconds = run_epoch(&window, 1);
        CHECK(seconds < 0.5, "the epoch waited %.2f s for the target", seconds);
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, me, 0, window.win);
    CHECK(me == 0 || ((double *)window.memory)[2] == 1.0, "accumulate lost");
    MPI_Win_unlock(me, window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
