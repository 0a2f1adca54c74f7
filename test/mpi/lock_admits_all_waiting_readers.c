/* When a writer leaves, every reader that waited enters: none leaves before all are inside.
 * ranks: 4
 */
#include "case.h"

enum { QUEUE_UP_MICROSECONDS = 30000 };

static void write_while_readers_queue(const struct window *window, int target)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
    add_to_word(window, target, 0, 1);
    MPI_Barrier(WORLD);
    usleep(QUEUE_UP_MICROSECONDS);
    add_to_word(window, target, 0, 1);
    MPI_Win_unlock(target, window->win);
    MPI_Barrier(WORLD);
}

static void read_together(const struct window *window, int target)
{
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win);
    long seen = add_to_word(window, target, 0, 0);
    MPI_Barrier(WORLD);
    MPI_Win_unlock(target, window->win);
    CHECK(seen == 2, "a reader saw %ld", seen);
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, sizeof(long));
    for (int target = 0; target < ranks; target++) {
        if (me == 0)
            write_while_readers_queue(&window, target);
        else
            read_together(&window, target);
    }
    window_close(&window);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
