/* A call in the wrong epoch, or in none, is MPI_ERR_RMA_SYNC and changes nothing.
 * ranks: 3
 * setting: CH3RMA_CHECKS=strict
 * also with: CH3RMA_CHECKS=auto
 */
#include "wrong.h"

enum { BYTES = 64 };

static int next, previous;

static void check_no_access(const struct window *window, int rank)
{
    struct transfer transfer = longs(window->win, rank, at(window, rank, 0), 1);
    for (enum call call = 0; call < CALLS; call++)
        CHECK_REFUSED(attempt(call, &transfer), MPI_ERR_RMA_SYNC, "%s|target %d", call_name(call),
                      rank);
}

static void check_not_locked(MPI_Win win, int rank)
{
    CHECK_REFUSED(MPI_Win_unlock(rank, win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock|target %d", rank);
    CHECK_REFUSED(MPI_Win_flush(rank, win), MPI_ERR_RMA_SYNC, "MPI_Win_flush|target %d", rank);
    CHECK_REFUSED(MPI_Win_flush_local(rank, win), MPI_ERR_RMA_SYNC, "MPI_Win_flush_local|target %d",
                  rank);
}

/* For any open access epoch but a fence's. */
static void check_no_second_epoch(struct window *window)
{
    MPI_Win win = window->win;
    CHECK_REFUSED(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock_all");
    CHECK_REFUSED(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
    CHECK_REFUSED(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_fence");
    CHECK_REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win), MPI_ERR_RMA_SYNC,
                  "MPI_Win_lock|target %d", next);
    CHECK_REFUSED(MPI_Win_free(&window->win), MPI_ERR_RMA_SYNC, "MPI_Win_free");
}

static void outside_any_epoch(const struct window *window)
{
    MPI_Win win = window->win;
    int done;
    check_no_access(window, next);
    check_no_access(window, me);
    check_not_locked(win, next);
    CHECK_REFUSED(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock_all");
    CHECK_REFUSED(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC, "MPI_Win_flush_all");
    CHECK_REFUSED(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC, "MPI_Win_flush_local_all");
    CHECK_REFUSED(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "MPI_Win_complete");
    CHECK_REFUSED(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_wait");
    CHECK_REFUSED(MPI_Win_test(win, &done), MPI_ERR_RMA_SYNC, "MPI_Win_test");
}

static void inside_lock(struct window *window)
{
    CHECK_ACCEPTED(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window->win));
    check_no_access(window, previous);
    CHECK_REFUSED(MPI_Win_unlock(previous, window->win), MPI_ERR_RMA_SYNC, "target %d", previous);
    CHECK_ACCEPTED(MPI_Win_flush(previous, window->win)); /* any passive epoch allows a flush */
    check_no_second_epoch(window);
    CHECK_REFUSED(MPI_Win_unlock_all(window->win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock_all");
    CHECK_REFUSED(MPI_Win_complete(window->win), MPI_ERR_RMA_SYNC, "MPI_Win_complete");
    CHECK_ACCEPTED(MPI_Win_unlock(next, window->win));
}

static void inside_lock_all(struct window *window)
{
    CHECK_ACCEPTED(MPI_Win_lock_all(0, window->win));
    check_no_second_epoch(window);
    CHECK_REFUSED(MPI_Win_unlock(next, window->win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock|target %d",
                  next);
    CHECK_ACCEPTED(MPI_Win_unlock_all(window->win));
}

static void inside_post_and_start(struct window *window)
{
    MPI_Group origins = group_of(1, &previous);
    MPI_Group targets = group_of(1, &next);
    CHECK_ACCEPTED(MPI_Win_post(origins, 0, window->win));
    CHECK_REFUSED(MPI_Win_post(origins, 0, window->win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    CHECK_REFUSED(MPI_Win_free(&window->win), MPI_ERR_RMA_SYNC, "MPI_Win_free");
    CHECK_ACCEPTED(MPI_Win_start(targets, 0, window->win));
    check_no_access(window, previous);
    check_not_locked(window->win, next);
    check_no_second_epoch(window);
    CHECK_ACCEPTED(MPI_Win_complete(window->win));
    CHECK_ACCEPTED(MPI_Win_wait(window->win));
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

static void after_fences(struct window *window)
{
    CHECK_ACCEPTED(MPI_Win_fence(0, window->win));
    check_not_locked(window->win, next);
    CHECK_ACCEPTED(MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win));
}

static void test(enum flavor flavor)
{
    void (*const epochs[])(struct window *) = {inside_lock, inside_lock_all, inside_post_and_start,
                                               after_fences};
    struct window window = forgiving_window(flavor, BYTES);
    outside_any_epoch(&window);
    for (int i = 0; i < LENGTH(epochs); i++) {
        epochs[i](&window);
        outside_any_epoch(&window);
        MPI_Barrier(WORLD);
    }
    check_untouched_and_usable(&window, BYTES);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    next = (me + 1) % ranks;
    previous = (me + ranks - 1) % ranks;
    for_each_flavor(test);
    return end();
}
