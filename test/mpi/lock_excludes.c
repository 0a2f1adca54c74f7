/* A lock keeps conflicting ones out for as long as it is held: lock_all without MPI_MODE_NOCHECK
 * does lock; epochs with it leave the locks as they were; and a rank that unlocks itself releases
 * only its own share.
 * ranks: 3
 */
#include "case.h"

enum { TARGET = 0, HOLDER = 1, RIVAL = 2, HEAD_START_MICROSECONDS = 20000 };

/* The word is odd only inside the holder's epoch. */
static void contend(const struct window *window, enum hold held, enum hold wanted, int rival)
{
    if (me == HOLDER) {
        acquire(held, TARGET, 0, window->win);
        add_to_word(window, TARGET, 0, 1);
    }
    MPI_Barrier(WORLD);
    if (me == TARGET && held != EXCLUSIVE) {
        acquire(SHARED, TARGET, 0, window->win);
        release(SHARED, TARGET, window->win);
    }
    MPI_Barrier(WORLD);
    if (me == HOLDER) {
        usleep(HEAD_START_MICROSECONDS);
        add_to_word(window, TARGET, 0, 1);
        release(held, TARGET, window->win);
    } else if (me == rival) {
        acquire(wanted, TARGET, 0, window->win);
        long seen = add_to_word(window, TARGET, 0, 0);
        release(wanted, TARGET, window->win);
        CHECK(seen % 2 == 0, "lock kind %d got in while kind %d was held", wanted, held);
    }
    MPI_Barrier(WORLD);
}

static void run_unchecked_epochs(const struct window *window)
{
    for (enum hold hold = SHARED; hold <= ALL; hold++) {
        if (hold != EXCLUSIVE || me == RIVAL) {
            acquire(hold, TARGET, MPI_MODE_NOCHECK, window->win);
            add_to_word(window, TARGET, 1, 1);
            release(hold, TARGET, window->win);
        }
        MPI_Barrier(WORLD);
    }
    CHECK(me != TARGET || own_word(window, 1) == 2 * ranks + 1, "an unchecked epoch was lost");
    MPI_Barrier(WORLD);
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, 2 * sizeof(long));
    run_unchecked_epochs(&window);
    for (int rival = TARGET; rival <= RIVAL; rival += RIVAL - TARGET) {
        for (enum hold hold = SHARED; hold <= ALL; hold++)
            contend(&window, EXCLUSIVE, hold, rival);
        contend(&window, SHARED, EXCLUSIVE, rival);
        contend(&window, ALL, EXCLUSIVE, rival);
    }
    window_close(&window);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
