/* MPI_Comm_free runs a communicator's attribute callbacks at once, although a window made on it
 * lives. The window goes on working, and its traffic never meets that of later communicators.
 * ranks: 3
 * stock: passes
 */
#include "case.h"

static int deletions;

static int count_deletion(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)value, (void)extra;
    deletions++;
    return MPI_SUCCESS;
}

/* The window's ranks are the world's in reverse. */
static void use_every_epoch(const struct window *window)
{
    const int self = ranks - 1 - me;
    const int next = (self + 1) % ranks;
    const long mine = self;
    const long *words = window->memory;
    int likeness;
    MPI_Group group;
    MPI_Group reversed = group_of(3, (int[]){2, 1, 0});
    MPI_Win_get_group(window->win, &group);
    MPI_Group_compare(group, reversed, &likeness);
    CHECK(likeness == MPI_IDENT, "the window's group has changed");

    MPI_Win_fence(0, window->win);
    put_word(window, next, 0, &mine);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    MPI_Win_post(group, 0, window->win);
    MPI_Win_start(group, 0, window->win);
    put_word(window, next, 1, &mine);
    MPI_Win_complete(window->win);
    MPI_Win_wait(window->win);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window->win);
    put_word(window, next, 2, &mine);
    settle(window->win);
    for (int i = 0; i < 3; i++)
        CHECK(words[i] == (self + ranks - 1) % ranks, "epoch %d left %ld", i, words[i]);
    MPI_Win_unlock_all(window->win);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Win_set_info(window->win, info);
    MPI_Info_free(&info);
    MPI_Group_free(&group);
    MPI_Group_free(&reversed);
}

static void test(enum flavor flavor)
{
    MPI_Comm comm;
    int key;
    deletions = 0;
    MPI_Comm_split(WORLD, 0, -me, &comm);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &key, NULL);
    MPI_Comm_set_attr(comm, key, NULL);
    struct window window = window_on(comm, flavor, 3 * sizeof(long));
    MPI_Comm_free(&comm);
    CHECK(deletions == 1, "MPI_Comm_free ran %d callbacks", deletions);

    /* This one may get the freed communicator's handle and context id. */
    int received = -1;
    MPI_Request wildcard;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &wildcard);
    struct window later = window_on(comm, flavor, sizeof(long));
    use_every_epoch(&window);
    window_close(&window);
    window_close(&later);
    MPI_Send(&me, 1, MPI_INT, (me + 1) % ranks, 0, comm);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    CHECK(received == (me + ranks - 1) % ranks, "a wildcard receive got %d", received);
    CHECK(deletions == 1, "the callback ran %d times", deletions);
    MPI_Comm_free(&comm);
    MPI_Comm_free_keyval(&key);
}

int main(void)
{
    begin(3, MPI_THREAD_SINGLE);
    for_each_flavor(test);
    return end();
}
