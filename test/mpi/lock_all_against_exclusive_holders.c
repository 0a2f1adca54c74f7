/* lock_all never deadlocks with ranks that hold several exclusive locks at once, whichever order
 * those agree on. Writers move an amount between two ranks; lock_all must see the total unchanged.
 * ranks: 4
 */
#include "case.h"

enum { ROUNDS = 25 };

static void move_amount(const struct window *window, int from, int to)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, from, 0, window->win);
    add_to_word(window, from, 0, -7);
    sched_yield();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, to, 0, window->win);
    add_to_word(window, to, 0, 7);
    MPI_Win_unlock(from, window->win);
    MPI_Win_unlock(to, window->win);
}

static void audit(const struct window *window)
{
    long total = 0;
    MPI_Win_lock_all(0, window->win);
    for (int i = 0; i < ranks; i++)
        total += add_to_word(window, (me + i) % ranks, 0, 0);
    MPI_Win_unlock_all(window->win);
    CHECK(total == 0, "lock_all saw half of a move: %ld", total);
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, sizeof(long));
    for (int descending = 0; descending < 2; descending++) {
        for (int round = 0; round < ROUNDS; round++) {
            int low = round % (ranks - 1);
            int high = low + 1 + (round / 3 + me) % (ranks - 1 - low);
            if (me % 2)
                move_amount(&window, descending ? high : low, descending ? low : high);
            else
                audit(&window);
        }
        MPI_Barrier(WORLD);
    }
    audit(&window);
    window_close(&window);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
