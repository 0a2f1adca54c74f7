/* lock_all gets in while other ranks keep taking two exclusive locks, in descending order, and are
 * never all outside at once. They stop only when it has been inside.
 * ranks: 4
 * also with: STRICT_NIC_LOSS=30
 */
#include "case.h"

enum { AUDITOR = 3, HOLD_MICROSECONDS = 3000, ROUNDS = 3 };

/* Whether the auditor has marked this round. */
static bool hold_two(const struct window *window, int high, int low, long round)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, high, 0, window->win);
    const bool audited = add_to_word(window, high, 0, 0) == round;
    add_to_word(window, high, 1, 1);
    usleep(HOLD_MICROSECONDS + 370 * me);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, low, 0, window->win);
    add_to_word(window, low, 1, -1);
    MPI_Win_unlock(low, window->win);
    MPI_Win_unlock(high, window->win);
    return audited;
}

static void audit(const struct window *window)
{
    long total = 0;
    usleep(3 * HOLD_MICROSECONDS);
    MPI_Win_lock_all(0, window->win);
    for (int rank = 0; rank < ranks; rank++) {
        total += add_to_word(window, rank, 1, 0);
        add_to_word(window, rank, 0, 1);
    }
    MPI_Win_unlock_all(window->win);
    CHECK(total == 0, "lock_all saw half of a move: %ld", total);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    struct window window = window_open(ALLOCATE, 2 * sizeof(long));
    begin_patience("lock_all starves");
    for (long round = 1; round <= ROUNDS; round++) {
        if (me == AUDITOR)
            audit(&window);
        while (me != AUDITOR && !hold_two(&window, me + 1, 0, round))
            continue;
        MPI_Barrier(WORLD);
    }
    end_patience();
    window_close(&window);
    return end();
}
