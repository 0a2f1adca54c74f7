/* Under MPI_THREAD_MULTIPLE, threads lock different targets of one window, make and use windows of
 * their own, and make wrong calls, all at once; a thread that waits keeps no other out of MPI.
 * ranks: 3
 */
#include "case.h"

enum { THREADS = 3, ROUNDS = 15 };

static MPI_Comm comms[THREADS];

/* Only the lock makes this atomic. The refused calls must leave no mutex behind. */
static void *increment_under_lock(void *argument)
{
    const struct worker *self = argument;
    const struct window *window = self->window;
    int target = self->index;
    for (int round = 0; round < ROUNDS; round++) {
        long value = -1;
        CHECK(MPI_Win_unlock(target, window->win) != MPI_SUCCESS, "unlocked without a lock");
        CHECK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win) == MPI_SUCCESS, "no lock");
        CHECK(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, window->win) != MPI_SUCCESS, "locked twice");
        get_word(window, target, 0, &value);
        CHECK(MPI_Win_flush(target, window->win) == MPI_SUCCESS, "the flush failed");
        value++;
        put_word(window, target, 0, &value);
        CHECK(MPI_Win_unlock(target, window->win) == MPI_SUCCESS, "the unlock failed");
    }
    return NULL;
}

static void *use_own_window(void *argument)
{
    const struct worker *self = argument;
    long *word;
    MPI_Win win;
    MPI_Win_allocate(sizeof *word, sizeof *word, MPI_INFO_NULL, comms[self->index], &word, &win);
    check_transport(win);
    for (long round = 0; round < 4; round++) {
        long value = 100L * self->index + round;
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
        MPI_Put(&value, 1, MPI_LONG, (me + 1) % ranks, 0, 1, MPI_LONG, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        CHECK(*word == value, "thread %d received %ld", self->index, *word);
    }
    MPI_Win_free(&win);
    return NULL;
}

static atomic_bool exposed;

/* Every rank's wait can end only through what a second thread does meanwhile. */
static void *expose_or_access(void *argument)
{
    const struct worker *self = argument;
    MPI_Win win = self->window->win;
    int peer = (me + (self->index ? 1 : ranks - 1)) % ranks;
    MPI_Group group = group_of(1, &peer);
    if (self->index == 0) {
        MPI_Win_post(group, 0, win);
        exposed = true;
        MPI_Win_wait(win);
    } else {
        long value = 50 + me;
        while (!exposed)
            usleep(1000);
        MPI_Win_start(group, 0, win);
        put_word(self->window, peer, 1, &value);
        MPI_Win_complete(win);
    }
    MPI_Group_free(&group);
    return NULL;
}

static void test(enum flavor flavor)
{
    struct window window = window_open(flavor, 2 * sizeof(long));
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_RETURN);
    run_threads(THREADS, increment_under_lock, &window);
    MPI_Win_set_errhandler(window.win, MPI_ERRORS_ARE_FATAL);
    MPI_Barrier(WORLD);
    CHECK(own_word(&window, 0) == (long)ranks * ROUNDS, "an increment was lost");
    MPI_Barrier(WORLD);
    exposed = false;
    run_threads(2, expose_or_access, &window);
    CHECK(((long *)window.memory)[1] == 50 + (me + ranks - 1) % ranks, "the put was lost");
    window_close(&window);
}

int main(void)
{
    begin(3, MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    run_threads(THREADS, use_own_window, NULL); /* first, so that the engine starts in a race */
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
    for_each_flavor(test);
    return end();
}
