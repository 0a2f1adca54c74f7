/* While one rank waits for the other kind of epoch, a holder stays until a third has had many
 * epochs of the holder's kind. A target that computes takes no part in any of it.
 * ranks: 4
 */
#include "case.h"

enum { SLEEPER, HOLDER, WAITER, LATECOMER, EPOCHS = 200, HEAD_START_MICROSECONDS = 20000 };

static void visit(const struct window *window, enum hold hold, int target)
{
    acquire(hold, target, 0, window->win);
    add_to_word(window, target, 0, 1);
    release(hold, target, window->win);
}

/* It races with the agent on purpose. */
__attribute__((no_sanitize("thread"), noinline)) static void
await_outside_mpi(const volatile long *word, long value)
{
    while (*word != value)
        usleep(1000);
}

static void play(const struct window *window, enum hold held, enum hold wanted)
{
    if (me == HOLDER) {
        acquire(held, HOLDER, 0, window->win);
        tell(WAITER);
        tell(LATECOMER);
        hear(LATECOMER);
        const long visits = add_to_word(window, HOLDER, 0, 0);
        CHECK(visits == (held == ALL ? 0 : 1), "the waiter has passed the holder");
        release(held, HOLDER, window->win);
    } else if (me == WAITER) {
        hear(HOLDER);
        visit(window, wanted, HOLDER);
        visit(window, wanted, SLEEPER);
    } else if (me == LATECOMER) {
        hear(HOLDER);
        usleep(HEAD_START_MICROSECONDS);
        for (int epoch = 0; epoch < EPOCHS; epoch++)
            visit(window, held, LATECOMER);
        tell(HOLDER);
    } else {
        await_outside_mpi(window->memory, held == ALL ? 1 : 2);
    }
    MPI_Barrier(WORLD);
}

int main(void)
{
    begin(4, MPI_THREAD_SINGLE);
    struct window window = window_open(ALLOCATE, sizeof(long));
    begin_patience("a holder and the rank that it awaits are deadlocked");
    play(&window, ALL, EXCLUSIVE);
    play(&window, EXCLUSIVE, ALL);
    end_patience();
    window_close(&window);
    return end();
}
