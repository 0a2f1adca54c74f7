/* Threads that share a lock_all epoch and flush the same target must each see their own operations
 * complete, and no flush may hang.
 * ranks: 2
 */
#include "case.h"

enum { THREADS = 3, ROUNDS = 20 };

static void *work(void *argument)
{
    const struct worker *self = argument;
    const struct window *window = self->window;
    for (long round = 1; round <= ROUNDS; round++) {
        long one = 1;
        long fetched;
        long value = 1000L * self->index + round;
        long read_back = -1;
        put_word(window, 1, self->index + 1, &value);
        MPI_Fetch_and_op(&one, &fetched, MPI_LONG, 1, at(window, 1, 0), MPI_SUM, window->win);
        if (self->index)
            MPI_Win_flush(1, window->win);
        else
            MPI_Win_flush_all(window->win);
        get_word(window, 1, self->index + 1, &read_back);
        MPI_Win_flush_local(1, window->win);
        CHECK(read_back == value, "thread %d read the stale value %ld", self->index, read_back);
    }
    return NULL;
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, (THREADS + 1) * sizeof(long));
    const long *counter = window.memory;
    MPI_Win_lock_all(0, window.win);
    if (me == 0)
        run_threads(THREADS, work, &window);
    settle(window.win);
    CHECK(me == 0 || *counter == (long)THREADS * ROUNDS, "counter is %ld", *counter);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_MULTIPLE);
    for_each_flavor(test);
    return end();
}
