/* A rank that waits for an event by atomically reading its own window must see the remote post:
 * such polling may not starve incoming operations.
 * ranks: 2
 */
#include "case.h"

enum { POSTS = 3, POLL_SECONDS = 3 };

static void post(const struct window *window)
{
    int one = 1;
    usleep(100000); /* rank 0 is polling by now */
    for (int i = 0; i < POSTS; i++) {
        MPI_Accumulate(&one, 1, MPI_INT, 0, at(window, 0, 0), 1, MPI_INT, MPI_SUM, window->win);
        MPI_Win_flush(0, window->win);
    }
}

static void poll_for_posts(const struct window *window)
{
    int seen = 0;
    double start = MPI_Wtime();
    while (seen < POSTS && MPI_Wtime() - start < POLL_SECONDS) {
        MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, at(window, 0, 0), MPI_NO_OP, window->win);
        MPI_Win_flush_local(0, window->win);
        sched_yield();
    }
    CHECK(seen == POSTS, "saw %d of %d posts after %d s", seen, POSTS, POLL_SECONDS);
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, sizeof(int));
    MPI_Win_lock_all(0, window.win);
    MPI_Barrier(WORLD);
    if (me == 1)
        post(&window);
    else
        poll_for_posts(&window);
    MPI_Win_unlock_all(window.win);
    window_close(&window);
}

int main(void)
{
    begin(2, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
