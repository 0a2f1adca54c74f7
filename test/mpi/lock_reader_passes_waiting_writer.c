/* A shared holder may wait for a message from a later reader while a writer waits for the lock, so
 * readers cannot defer to a waiting writer for ever.
 * ranks: 4
 */
#include "case.h"

enum { TARGET = 0, HOLDER = 1, WRITER = 2, LATE_READER = 3, QUEUE_UP_MICROSECONDS = 20000 };

static void read_around(const struct window *window, enum hold hold, long wanted,
                        void (*inside)(void))
{
    acquire(hold, TARGET, 0, window->win);
    long before = add_to_word(window, TARGET, 0, 0);
    inside();
    long after = add_to_word(window, TARGET, 0, 0);
    CHECK(before == wanted && after == wanted, "read %ld and %ld, not %ld", before, after, wanted);
    release(hold, TARGET, window->win);
}

static void wait_for_late_reader(void)
{
    tell(WRITER);
    hear(LATE_READER);
}

static void answer_holder(void)
{
    tell(HOLDER);
}

static void play(const struct window *window, int round)
{
    if (me == HOLDER) {
        read_around(window, round & 1 ? ALL : SHARED, round, wait_for_late_reader);
    } else if (me == WRITER) {
        hear(HOLDER);
        tell(LATE_READER);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window->win);
        add_to_word(window, TARGET, 0, 1);
        MPI_Win_unlock(TARGET, window->win);
    } else if (me == LATE_READER) {
        hear(WRITER);
        usleep(QUEUE_UP_MICROSECONDS);
        read_around(window, round & 2 ? ALL : SHARED, round, answer_holder);
    }
    MPI_Barrier(WORLD);
}

static void test(enum flavor flavor)
{
    enum { ROUNDS = 4 }; /* each of the two readers with lock and with lock_all */
    struct window window = window_open(flavor, sizeof(long));
    for (int round = 0; round < ROUNDS; round++)
        play(&window, round);
    CHECK(me != TARGET || own_word(&window, 0) == ROUNDS, "a write was lost");
    window_close(&window);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
