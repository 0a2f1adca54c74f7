/* Both ranks lock X before Y, so they cannot deadlock if locks are taken in the order of the calls.
 * A second thread that locks an unrelated window between the two calls must not change that.
 * ranks: 2
 */
#include "case.h"

enum { ORIGIN = 0, HOLDER = 1, POLLS = 100, POLL_MICROSECONDS = 1000 };

static void *bystander(void *argument)
{
    const struct worker *worker = argument;
    long value;
    MPI_Win_lock(MPI_LOCK_SHARED, HOLDER, 0, worker->window->win);
    get_word(worker->window, HOLDER, 0, &value);
    MPI_Win_unlock(HOLDER, worker->window->win);
    return NULL;
}

static void lock_both(const struct window *x, const struct window *y, struct window *unrelated)
{
    long from_x = -1;
    long from_y = -1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, HOLDER, 0, x->win);
    run_threads(1, bystander, unrelated);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, HOLDER, 0, y->win);
    get_word(y, HOLDER, 0, &from_y);
    MPI_Win_flush(HOLDER, y->win);
    tell(HOLDER);
    get_word(x, HOLDER, 0, &from_x);
    MPI_Win_unlock(HOLDER, y->win);
    MPI_Win_unlock(HOLDER, x->win);
    CHECK(from_x == 1 && from_y == 1, "X held %ld and Y %ld", from_x, from_y);
}

/* Gives the origin time to take Y out of order. */
static void go_on_to_y(const struct window *x, const struct window *y)
{
    int overtaken = 0;
    for (int i = 0; i < POLLS && !overtaken; i++) {
        usleep(POLL_MICROSECONDS);
        MPI_Iprobe(ORIGIN, 0, WORLD, &overtaken, MPI_STATUS_IGNORE);
    }
    if (overtaken)
        give_up("the origin holds Y while it waits for X");
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, HOLDER, 0, y->win);
    *(long *)x->memory = *(long *)y->memory = 1;
    MPI_Win_unlock(HOLDER, y->win);
    MPI_Win_unlock(HOLDER, x->win);
    hear(ORIGIN);
}

static void test(enum flavor flavor)
{
    struct window x = window_open(flavor, sizeof(long));
    struct window y = window_open(flavor, sizeof(long));
    struct window unrelated = window_open(flavor, sizeof(long));
    if (me == HOLDER)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, HOLDER, 0, x.win);
    MPI_Barrier(WORLD);
    begin_patience("the two ranks are deadlocked");
    if (me == ORIGIN)
        lock_both(&x, &y, &unrelated);
    else
        go_on_to_y(&x, &y);
    end_patience();
    window_close(&x);
    window_close(&y);
    window_close(&unrelated);
}

int main(void)
{
    begin(2, MPI_THREAD_MULTIPLE);
    for_each_flavor(test);
    return end();
}
