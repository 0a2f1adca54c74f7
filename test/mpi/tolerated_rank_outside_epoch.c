/* While a lock or a start is open to one rank, operations on another take effect too. A flush
 * completes them, and so does the call that closes the epoch. Erroneous but common.
 * ranks: 3
 * tolerated: yes
 * also with: CH3RMA_CHECKS=loose
 * stock: passes
 */
#include "tolerated.h"

enum { ORIGIN = 0, INSIDE = 1, OUTSIDE = 2, WORDS = 20000 };

static void flushed(const struct window *window)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, INSIDE, 0, window->win);
    for (int rank = ORIGIN; rank <= OUTSIDE; rank += OUTSIDE) {
        const struct transfer one = longs(window->win, rank, at(window, rank, 0), 1);
        const struct transfer many = longs(window->win, rank, at(window, rank, 0), WORDS);
        check_every_call(&one);
        check_every_call(&many);
    }
    MPI_Win_unlock(INSIDE, window->win);
}

static void closed_by_unlock(const struct window *window)
{
    const long value = 5;
    MPI_Win_lock(MPI_LOCK_SHARED, INSIDE, 0, window->win);
    put_word(window, OUTSIDE, 0, &value);
    MPI_Win_unlock(INSIDE, window->win);
}

static void closed_by_complete(const struct window *window)
{
    const long value = 6;
    long got = -1;
    MPI_Group group = group_of(1, (int[]){me == ORIGIN ? INSIDE : ORIGIN});
    if (me == ORIGIN) {
        MPI_Win_start(group, 0, window->win);
        get_word(window, OUTSIDE, 0, &got);
        put_word(window, OUTSIDE, 1, &value);
        MPI_Win_complete(window->win);
        CHECK(got == 5, "the get gave %ld", got);
    } else if (me == INSIDE) {
        MPI_Win_post(group, 0, window->win);
        MPI_Win_wait(window->win);
    }
    MPI_Group_free(&group);
}

/* The rank that was left out must not count any of this as an epoch of its own. */
static void proper_epoch(const struct window *window)
{
    const long value = 7;
    MPI_Group group = group_of(1, (int[]){me == ORIGIN ? OUTSIDE : ORIGIN});
    if (me == ORIGIN) {
        MPI_Win_start(group, 0, window->win);
        put_word(window, OUTSIDE, 2, &value);
        MPI_Win_complete(window->win);
    } else if (me == OUTSIDE) {
        MPI_Win_post(group, 0, window->win);
        MPI_Win_wait(window->win);
        const long *words = window->memory;
        CHECK(words[1] == 6 && words[2] == value, "the puts left %ld and %ld", words[1], words[2]);
    }
    MPI_Group_free(&group);
}

static void test(enum flavor flavor)
{
    struct window window = tolerant_window(flavor, WORDS * sizeof(long));
    if (me == ORIGIN) {
        flushed(&window);
        closed_by_unlock(&window);
    }
    MPI_Barrier(WORLD);
    CHECK(me != OUTSIDE || own_word(&window, 0) == 5, "the unlock did not complete the put");
    MPI_Barrier(WORLD);
    closed_by_complete(&window);
    MPI_Barrier(WORLD);
    proper_epoch(&window);
    MPI_Barrier(WORLD);
    for (int rank = 0; rank < ranks; rank++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window.win);
        add_to_word(&window, rank, 3, 1);
        MPI_Win_unlock(rank, window.win);
    }
    MPI_Barrier(WORLD);
    CHECK(own_word(&window, 3) == ranks, "the locks no longer work");
    window_close(&window);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
